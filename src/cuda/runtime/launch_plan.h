#pragma once

#include <cstdint>

#include "core/arena.h"
#include "core/function_ref.h"
#include "cuda/runtime/call_shape.h"
#include "cuda/runtime/device_info.h"
#include "cuda/runtime/kernel.h"
#include "cuda/runtime/setting.h"

namespace solkern {
class Call;
}

namespace solkern::cuda {

struct Gpu;

// An op's CUDA side is a function of a LaunchPlan, which takes workspace and launches kernels. It
// is gone through twice: first only to measure the workspace and check the launches, and then for
// real.
class LaunchPlan {
 public:
  static constexpr int64_t kAlignment = 256;

  // Returns the workspace's size.
  static size_t run(const Call& call, const CallShape& shape, FunctionRef<void(LaunchPlan&)> body);

  const DeviceInfo& device() const;
  // The index of the option to use: `preferred`, unless one of `usable` is forced or in the table.
  size_t choose(const Setting& setting, size_t preferred, Options usable = Options().set()) const;
  [[noreturn]] void fail_without_kernel(const Setting& kernels) const;

  template <class T>
  T* take(int64_t rows, int64_t columns = 1) {
    return arena_.take<T>(rows, columns);
  }
  MutableTensor take(DType dtype, const Extents& shape);
  // Later launches may overwrite what was taken since the mark.
  int64_t mark() const { return arena_.mark(); }
  void reuse_from(int64_t mark) { arena_.reuse_from(mark); }

  // Not while the workspace is measured.
  bool launches() const { return launches_; }
  // Whether a launch may be placed while the one before it runs.
  bool chains_launches() const;

  // Does nothing if there are no blocks.
  template <class Params>
  void launch(const Kernel<Params>& kernel, int64_t blocks, const Params& params) const {
    launch(reinterpret_cast<const void*>(kernel.function), blocks, kernel.threads,
           kernel.shared_bytes, kernel.blocks_in_cluster, &params);
  }

 private:
  LaunchPlan(const Call& call, std::byte* workspace, bool launches);

  void launch(const void* function, int64_t blocks, int threads, int shared_bytes,
              int blocks_in_cluster, const void* params) const;

  const char* op_;
  Gpu& gpu_;
  Arena arena_;
  bool launches_;
  mutable bool follows_kernel_ = false;
};

}  // namespace solkern::cuda
