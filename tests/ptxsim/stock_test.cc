// Code that we did not write gives right answers: the evidence that we read PTX rightly.
#include <bit>
#include <numeric>
#include <random>

#include "simulator_test.h"
#include "stock_kernels.h"

namespace ptxsim::test {
namespace {

struct Variant {
  const char* name;
  bool (*run)(const Gemm&);
  bool is_bfloat16;
  bool is_k_fastest;
  const char* architecture = "sm_80";
  int a_bytes = 2;
  int cluster_rows = 256;  // Each cluster reads all of b.
};

constexpr std::array kVariants = {Variant{"float16_tn", gemm_float16_tn, false, true},
                                  Variant{"float16_nt", gemm_float16_nt, false, false},
                                  Variant{"bfloat16_tn", gemm_bfloat16_tn, true, true},
                                  Variant{"bfloat16_nt", gemm_bfloat16_nt, true, false}};

constexpr std::array kNewerVariants = {
    Variant{"hopper_float16_tn", hopper_float16_tn, false, true, "sm_90a"},
    Variant{"hopper_bfloat16_nt", hopper_bfloat16_nt, true, false, "sm_90a"},
    Variant{"blackwell_float16_tn", blackwell_float16_tn, false, true, "sm_100a"},
    Variant{"blackwell_bfloat16_nt", blackwell_bfloat16_nt, true, false, "sm_100a", 2, 128},
    Variant{"hopper_int8_tn", hopper_int8_tn, false, true, "sm_90a", 1},
    Variant{"blackwell_int8_tn", blackwell_int8_tn, false, true, "sm_100a", 1, 128}};

// Small integers are exact in both types, and so are their sums, so results must match exactly.
std::vector<float> small_integers(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(static_cast<int>(random() % 31) - 15);
  return values;
}

uint16_t narrow(float value, bool to_bfloat16) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (to_bfloat16 || value == 0) return bits >> 16;
  return (bits >> 16 & 0x8000) | ((bits & 0x7FFFFFFF) - ((127 - 15) << 23)) >> 13;
}

class StockGemm : public SimulatorTest, public testing::WithParamInterface<Variant> {
 protected:
  // `values` is [outer][k].
  static const uint16_t* upload_operand(const std::vector<float>& values, size_t outer, size_t k) {
    std::vector<uint16_t> laid_out(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      laid_out[GetParam().is_k_fastest ? i : i % k * outer + i / k] =
          narrow(values[i], GetParam().is_bfloat16);
    }
    return upload(laid_out);
  }

  // Compares every `row_step`th row.
  static void expect_right(int m, int n, int k, int row_step = 1) {
    const std::vector<float> a = small_integers(size_t{1} * m * k, 1);
    const std::vector<float> b = small_integers(size_t{1} * n * k, 2);
    const std::vector<float> c = small_integers(size_t{1} * m * n, 3);
    const bool by_k = GetParam().is_k_fastest;
    const void* left = upload_operand(a, m, k);
    if (GetParam().a_bytes == 1) left = upload(std::vector<int8_t>(a.begin(), a.end()));
    const Gemm gemm{m,
                    n,
                    k,
                    left,
                    by_k ? k : m,
                    upload_operand(b, n, k),
                    by_k ? k : n,
                    upload(c),
                    allocate<float>(c.size())};
    ASSERT_TRUE(GetParam().run(gemm));
    const std::vector<float> d = download(gemm.d, c.size());
    for (int64_t i = 0; i < m; i += row_step) {
      for (int64_t j = 0; j < n; ++j) {
        const float* row = &a[i * k];
        ASSERT_EQ(d[i * n + j], std::inner_product(row, row + k, &b[j * k], c[i * n + j]))
            << i << ", " << j;
      }
    }
  }
};

TEST_P(StockGemm, IsRightOnWholeTilesAndCountsTheirWork) {
  expect_right(256, 128, 192);
  const Launch launch = take_launches().at(0);
  EXPECT_EQ(launch.blocks, 2);
  EXPECT_EQ(launch.counts.tensor_core_flops, 2 * 256 * 128 * 192);
  EXPECT_EQ(launch.counts.global_bytes_read, 2 * 256 * 192 * 2 + 256 * 128 * 4);
  EXPECT_EQ(launch.counts.global_bytes_written, 256 * 128 * 4);
  EXPECT_EQ(launch.counts.sector_efficiency(), 1);
  EXPECT_EQ(launch.counts.bank_conflicts, 0) << "CUTLASS's layouts are known to have none";
}

TEST_P(StockGemm, IsRightOnRaggedEdgesInAnyOrderOfWarps) {
  for (int seed = 1; seed <= 3; ++seed) {
    use_device(seed == 2 ? "sm_86" : "sm_80", seed);
    expect_right(GetParam().is_k_fastest ? 131 : 136, 200, GetParam().is_k_fastest ? 104 : 99);
    expect_right(8, 8, 8);
  }
}

// Its time in ctest's output is the simulator's benchmark.
TEST_P(StockGemm, IsRightAt1024Cubed) { expect_right(1024, 1024, 1024, 61); }

INSTANTIATE_TEST_SUITE_P(Cutlass, StockGemm, testing::ValuesIn(kVariants),
                         [](const auto& test) { return std::string(test.param.name); });

class NewerStockGemm : public StockGemm {};

TEST_P(NewerStockGemm, IsRightOnWholeTilesAndCountsTheirWork) {
  use_device(GetParam().architecture);
  expect_right(256, 128, 192);
  const Launch launch = take_launches().at(0);
  EXPECT_EQ(launch.counts.tensor_core_flops, 2 * 256 * 128 * 192);
  EXPECT_EQ(
      launch.counts.global_bytes_read,
      (256 * GetParam().a_bytes + 256 / GetParam().cluster_rows * 128 * 2) * 192 + 256 * 128 * 4);
  EXPECT_EQ(launch.counts.global_bytes_written, 256 * 128 * 4);
}

// With few multiprocessors each block takes several tiles, and its ring of stages wraps many times.
TEST_P(NewerStockGemm, IsRightOnRaggedEdgesAndManyTilesInAnyOrder) {
  for (int seed = 1; seed <= 3; ++seed) {
    use_device(GetParam().architecture, seed, 2 * seed);
    expect_right(GetParam().is_k_fastest ? 531 : 536, 328, GetParam().is_k_fastest ? 624 : 611, 7);
    expect_right(8, 8, 16 / GetParam().a_bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(Cutlass, NewerStockGemm, testing::ValuesIn(kNewerVariants),
                         [](const auto& test) { return std::string(test.param.name); });

class StockCub : public SimulatorTest {
 protected:
  template <class T, class Algorithm>
  static std::vector<T> run(Algorithm algorithm, const std::vector<T>& values, size_t results) {
    const T* input = upload(values);
    T* output = allocate<T>(results);
    const auto count = static_cast<int>(values.size());
    size_t size = 0;
    EXPECT_EQ(algorithm(nullptr, size, input, output, count), cudaSuccess);
    EXPECT_EQ(algorithm(allocate<char>(size), size, input, output, count), cudaSuccess);
    return download(output, results);
  }
};

TEST_F(StockCub, Reduces) {
  for (const size_t count : {1, 1000, 300001}) {
    const std::vector<float> values = small_integers(count, 4);
    EXPECT_EQ(run(sum, values, 1)[0], std::reduce(values.begin(), values.end())) << count;
  }
}

// Its blocks spin on their predecessors' results.
TEST_F(StockCub, Scans) {
  for (const size_t count : {1, 1000, 300001}) {
    const std::vector<float> floats = small_integers(count, 5);
    const std::vector<int32_t> values(floats.begin(), floats.end());
    std::vector<int32_t> expected(count);
    std::partial_sum(values.begin(), values.end(), expected.begin());
    EXPECT_TRUE(run(inclusive_scan, values, count) == expected) << count;
  }
}

}  // namespace
}  // namespace ptxsim::test
