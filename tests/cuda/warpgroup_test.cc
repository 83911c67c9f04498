// The tile helpers of wgmma and tcgen05, on small integers, whose products are exact.
#include <bit>
#include <random>

#include "cuda/runtime/api.h"
#include "cuda/runtime/tensor_map.h"
#include "cuda/warpgroup/gpus.h"
#include "every_product.h"
#include "problems/gpu.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

class CudaWarpgroups : public testing::Test {
 protected:
  static constexpr int64_t kRows = EveryProduct::kRows;
  static constexpr int64_t kWide = EveryProduct::kWide;
  static constexpr int64_t kNarrow = EveryProduct::kNarrow;
  static constexpr int64_t kGroups = EveryProduct::kGroups;

  void SetUp() override {
    if (has_cuda()) context_ = Context::cuda();
    if (!has_cuda() || !has_warpgroups(eval::gpu_of(*context_)->device))
      GTEST_SKIP() << "it needs an H100 or a B200, real or simulated";
  }

  // Mostly zeros, so that every result fits bfloat16's eight bits.
  std::vector<float> small_integers(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::array{-1.0F, 0.0F, 0.0F, 1.0F}[random_() % 4];
    return values;
  }

  void* allocate_bytes(size_t bytes) {
    return memory_.emplace_back(allocate(eval::gpu_of(*context_)->device, bytes)).get();
  }

  static std::vector<uint16_t> as_bfloat16(const std::vector<float>& values) {
    std::vector<uint16_t> halves;
    halves.reserve(values.size());
    for (const float value : values) halves.push_back(std::bit_cast<uint32_t>(value) >> 16);
    return halves;
  }

  cuda::TensorMap upload(const std::vector<float>& values, int64_t columns) {
    void* data = allocate_bytes(2 * values.size());
    cudaMemcpy(data, as_bfloat16(values).data(), 2 * values.size(), cudaMemcpyHostToDevice);
    return cuda::MappedTensor(data, columns, {{std::ssize(values) / columns, columns, kRows}},
                              columns == kNarrow ? 32 : 64)
        .encode();
  }

  template <class T>
  static std::vector<T> download(const void* data, size_t count) {
    std::vector<T> values(count);
    cuda::check(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost), "run");
    return values;
  }

  static float dot(const float* a, const float* b, int64_t count, int64_t a_stride = 1,
                   int64_t b_stride = 1) {
    float sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += a[i * a_stride] * b[i * b_stride];
    return sum;
  }

 private:
  std::optional<Context> context_;
  std::vector<cuda::DeviceMemory> memory_;
  std::mt19937 random_{1};
};

// Five items take the ring of stages, and that of batches, round more than twice.
TEST_F(CudaWarpgroups, EveryFormOfProductIsExact) {
  constexpr int kItems = 5;
  const cuda::DeviceGuard guard(0);  // The driver encodes maps only in a context.
  const std::vector<float> q = small_integers(kGroups * kRows * kWide);
  const std::vector<float> k = small_integers(kItems * kRows * kWide);
  const std::vector<float> n = small_integers(kRows * kNarrow);
  std::vector<float> scores(kGroups * kRows * kRows);
  std::vector<float> wide(q.size());
  std::vector<float> narrow(kGroups * kNarrow * kRows);
  for (int64_t item = 0; item < kItems; ++item) {
    const float* keys = &k[item * kRows * kWide];
    for (int64_t i = 0; i < std::ssize(scores); ++i)
      scores[i] = dot(&q[i / kRows * kWide], keys + i % kRows * kWide, kWide);
    for (int64_t i = 0; i < std::ssize(wide); ++i)
      wide[i] = -(wide[i] + dot(&scores[i / kWide * kRows], keys + i % kWide, kRows, 1, kWide));
  }
  for (int64_t i = 0; i < std::ssize(narrow); ++i) {
    const int64_t row = i % kRows;
    const int64_t column = i / kRows % kNarrow;
    const float* own_scores = &scores[i / (kNarrow * kRows) * kRows * kRows];
    narrow[i] = dot(own_scores + row, &n[column], kRows, kRows, kNarrow) +
                dot(&n[row * kNarrow], &n[column * kNarrow], kNarrow);
  }

  void* narrow_data = allocate_bytes(2 * narrow.size());
  EveryProduct params{
      upload(q, kWide),
      upload(k, kWide),
      upload(n, kNarrow),
      cuda::MappedTensor(narrow_data, kRows, {{kGroups * kNarrow, kRows, kNarrow}}).encode(),
      static_cast<float*>(allocate_bytes(sizeof(float) * wide.size())),
      kItems};
  const auto& kernel = EveryProduct::kernel;
  const auto* function = reinterpret_cast<const void*>(kernel.function);
  cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes);
  void* argument = &params;
  cuda::check(
      cudaLaunchKernel(function, 1, kernel.threads, &argument, kernel.shared_bytes, nullptr),
      "launch");
  EXPECT_EQ(download<float>(params.wide, wide.size()), wide);
  EXPECT_EQ(download<uint16_t>(narrow_data, narrow.size()), as_bfloat16(narrow));
}

}  // namespace
}  // namespace solkern::test
