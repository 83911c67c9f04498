#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "stock_kernels.h"

namespace ptxsim::test {

cudaError_t sum(void* scratch, size_t& scratch_size, const float* values, float* total, int count) {
  return cub::DeviceReduce::Sum(scratch, scratch_size, values, total, count);
}

cudaError_t inclusive_scan(void* scratch, size_t& scratch_size, const int32_t* values,
                           int32_t* sums, int count) {
  return cub::DeviceScan::InclusiveSum(scratch, scratch_size, values, sums, count);
}

}  // namespace ptxsim::test
