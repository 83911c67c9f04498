#pragma once

#include <cstdint>
#include <string>

namespace solkern::cuda {

// What a plan needs to know about a GPU.
struct DeviceInfo {
  int index;
  std::string name;
  std::string architecture;  // "sm_90"
  int code_capability;       // What the loaded kernels were compiled for, which may be older.
  int64_t multiprocessors;
  int64_t shared_in_block;
  int64_t shared_in_multiprocessor;
  int64_t l2_bytes;

  // How many blocks with this much shared memory fit on a multiprocessor. 0 if it is too much.
  int64_t blocks_that_fit(int64_t shared_bytes) const {
    constexpr int64_t kReservedForBlock = 1024;
    return shared_bytes > shared_in_block
               ? 0
               : shared_in_multiprocessor / (shared_bytes + kReservedForBlock);
  }
};

}  // namespace solkern::cuda
