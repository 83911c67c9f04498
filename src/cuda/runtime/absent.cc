// Stands in for gpu.cc in a build without CUDA.
#include "core/fail.h"
#include "cuda/runtime/gpu.h"

namespace solkern::cuda {

std::shared_ptr<Gpu> open_gpu(int index, void* /*stream*/) {
  fail_system(
      "cannot use cuda:{}: this build of solkern has no CUDA back end; build it again with nvcc on "
      "the PATH and SOLKERN_GPUS=all in the environment",
      index);
}

void trim_pool(const Gpu& /*gpu*/) {}

}  // namespace solkern::cuda
