// Widens e4m3 numbers, exactly, with instructions that every supported GPU has.
#pragma once

#include "cuda/ptx/pair_arithmetic.cuh"

namespace solkern::cuda {

// `bytes` has one number in the high byte of each half. Its exponent and mantissa move down to the
// wider type's places, subnormal numbers included, and a multiplication mends the exponent's bias.
template <DType kType>
SOLKERN_DEVICE uint32_t widen_float8_pair(uint32_t bytes) {
  constexpr bool kIsFloat16 = kType == DType::float16;
  constexpr int kShift = kIsFloat16 ? 1 : 4;
  constexpr uint32_t kBoth = 0x10001;
  constexpr uint32_t kBias = (kIsFloat16 ? 0x5C00 : 0x7B80) * kBoth;  // 2^8 or 2^120
  const uint32_t magnitudes = (bytes & 0x7F00 * kBoth) >> kShift;
  // Only NaN, which is all ones, carries out of the magnitude. The rest of its exponent is then
  // set.
  const uint32_t carries = (magnitudes + (0x100 * kBoth >> kShift)) & 0x8000 * kBoth >> kShift;
  const uint32_t moved = (bytes & 0x8000 * kBoth) | magnitudes | carries * ((1 << kShift) - 1);
  return fma_pairs<kType>(moved, kBias, 0x8000 * kBoth);
}

// Eight neighbours.
template <DType kType>
SOLKERN_DEVICE uint4 widen_float8(uint32_t first, uint32_t second) {
  const auto pair = [](uint32_t word, int half) {
    return widen_float8_pair<kType>(__byte_perm(word, 0, half == 0 ? 0x1404 : 0x3424));
  };
  return {pair(first, 0), pair(first, 1), pair(second, 0), pair(second, 1)};
}

}  // namespace solkern::cuda
