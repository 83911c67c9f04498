#include "problems/device_choice.h"

#include <omp.h>

#include "problems/gpu.h"

namespace solkern::eval {

Context DeviceChoice::open() const {
  if (threads > 0) omp_set_num_threads(threads);
  if (!is_cuda) return Context::cpu({.threads = threads});
  Context context = Context::cuda(0, nullptr, {tuning_table});
  gpu_of(context)->tuning.force(config);
  return context;
}

}  // namespace solkern::eval
