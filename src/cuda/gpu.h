// A context's hold on a card. Only the .cc files beside this one name the CUDA runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "cuda/tuning.h"

namespace solkern::cuda {

struct Card {
  int index;
  std::string name;
  std::string architecture;  // "sm_90"
  int code_capability;       // 90, or 80 if the build has nothing newer for it.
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

// Memory on a card, which is freed with the last copy.
using DeviceMemory = std::shared_ptr<std::byte>;

struct Gpu {
  Card card;
  void* stream;
  std::shared_ptr<void> pool;  // For the workspace of calls that supply none.
  Tuning tuning{};
};

// Each throws an ErrorKind::system error that names the cause.
std::shared_ptr<Gpu> open_gpu(int index, void* stream);
DeviceMemory allocate(const Card& card, size_t bytes);

}  // namespace solkern::cuda
