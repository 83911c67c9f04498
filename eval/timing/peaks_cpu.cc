#include "cpu/paired_int16.h"
#include "timing/peaks.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

// Values that the compiler cannot know or discard.
Vector opaque() {
  volatile float zero = 0;
  return splat(zero);
}

void keep(Vector vector) { [[maybe_unused]] volatile float sink = sum_of_lanes(vector); }

template <int kRows, class Step>
double repeat(double depth, Step step) {
  constexpr int kSteps = 4096;
  Tile<kRows> tile;
  tile.for_each([](int, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA { sum = opaque(); });
  const Vector factor = opaque();
#pragma GCC unroll 2
  for (int i = 0; i < kSteps; ++i) step(tile, factor);
  Vector total = zeros();
  tile.for_each([&](int, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA { total = total + sum; });
  keep(total);
  return 2.0 * depth * kRows * kPanel * kSteps;
}

template <class Format>
double multiply() {
  return repeat<kTileRows>(Format::kDepth, [](auto& tile, Vector factor) SOLKERN_INLINE_LAMBDA {
    tile.for_each([=](int, int64_t, Vector& sum)
                      SOLKERN_INLINE_LAMBDA { Format::multiply_add(sum, factor, sum); });
  });
}

double multiply_in_pairs() {
  return repeat<kPairedRows>(
      2 * Int16::kDepth, [](auto& tile, Vector factor) SOLKERN_INLINE_LAMBDA {
        const auto operand = [=](int64_t, int64_t) SOLKERN_INLINE_LAMBDA { return factor; };
        paired_step(tile, operand, operand, 0);
      });
}

// Several streams keep more requests in flight than one.
void read(const float* values, int64_t count) {
  constexpr int kStreams = 4;
  constexpr int64_t kLine = kCacheLine / sizeof(float);
  const int64_t length = count / kStreams;
  Tile<kStreams, 1> sums;
  for (int64_t i = 0; i < length; i += kLine) {
    sums.for_each([&](int stream, int64_t, Vector& sum)
                      SOLKERN_INLINE_LAMBDA { sum = sum + load(values + stream * length + i); });
  }
  sums.for_each([](int, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA { keep(sum); });
}

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern::eval {

template <>
double multiply_at_peak<Isa::SOLKERN_ISA>(Arithmetic arithmetic) {
  using namespace cpu::HWY_NAMESPACE;
  if (arithmetic == Arithmetic::bfloat16) return multiply<Bfloat16>();
  if (arithmetic == Arithmetic::float32) return multiply<Float32>();
  return kPairsInt16 ? multiply_in_pairs() : multiply<Int16>();
}

template <>
void read_at_peak<Isa::SOLKERN_ISA>(const std::byte* memory, int64_t bytes) {
  cpu::HWY_NAMESPACE::read(reinterpret_cast<const float*>(memory), bytes / 4);
}

}  // namespace solkern::eval
