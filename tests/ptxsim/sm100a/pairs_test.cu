// The paired float32 instructions, as CUDA's own intrinsics emit them, against the host's results.
#include <cmath>

#include "../simulator_test.h"

namespace ptxsim::test {
namespace {

__global__ void compute_in_pairs(const float2* in, float2* out) {
  out[0] = __fadd2_rn(in[0], in[1]);
  out[1] = __fmul2_rn(in[0], in[1]);
  out[2] = __ffma2_rn(in[0], in[1], in[2]);
}

using FloatPairs = SimulatorTest;

TEST_F(FloatPairs, KeepTheirHalvesApartAndRoundOnce) {
  use_device("sm_100a");
  const float2 a{1 + 0x1p-12F, -3e-20F};
  const float2 b{1 + 0x1p-13F, 7e-21F};
  const float2 c{-1, 1e-40F};
  float2* out = allocate<float2>(3);
  compute_in_pairs<<<1, 1>>>(upload(std::vector{a, b, c}), out);
  EXPECT_EQ(download(reinterpret_cast<float*>(out), 6),
            (std::vector{a.x + b.x, a.y + b.y, a.x * b.x, a.y * b.y, std::fma(a.x, b.x, c.x),
                         std::fma(a.y, b.y, c.y)}));
}

}  // namespace
}  // namespace ptxsim::test
