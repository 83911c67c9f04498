#pragma once

#include <cmath>

#include "core/function_ref.h"
#include "cpu/convert.h"
#include "cpu/math.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// One head's attention over some of the keys.
struct PartialAttention {
  Matrix output;  // One row.
  float lse;

  // FlashMLA marks an empty part with +inf.
  bool is_empty() const { return std::isinf(lse); }
};

// Writes Σ output·2^(lse·bits − total) over the parts, in their order, and returns the total LSE.
// `bits` is log₂ of the LSEs' base. Sums are float64, so that a large part cannot absorb any number
// of small ones.
inline float merge_partial_attention(int64_t parts, FunctionRef<PartialAttention(int64_t)> part,
                                     float bits, int64_t columns, const Matrix& output) {
  float largest = kLowest;
  prefetch_rows(output, 1, columns);
  for (int64_t i = 0; i < parts; ++i) {
    const PartialAttention partial = part(i);
    prefetch_rows(partial.output, 1, columns);
    if (!partial.is_empty()) largest = std::max(largest, partial.lse);
  }
  const auto weight = [&](const PartialAttention& partial) {
    return partial.is_empty() ? 0.0F : hn::GetLane(exp2(splat((partial.lse - largest) * bits)));
  };
  double total = 0;
  for (int64_t i = 0; i < parts; ++i) total += weight(part(i));

  constexpr int64_t kPiece = 512;
  constexpr hn::Repartition<double, FloatTag> kDouble;
  constexpr hn::Half<FloatTag> kHalf;
  HWY_ALIGN float row[kPiece];
  HWY_ALIGN double sum[kPiece];
  for (int64_t column = 0; column < columns; column += kPiece) {
    const int64_t count = std::min(kPiece, columns - column);
    const int64_t lanes = round_up(count, kLanes);
    std::fill_n(sum, lanes, 0.0);
    for (int64_t i = 0; i < parts; ++i) {
      const PartialAttention partial = part(i);
      if (partial.is_empty()) continue;
      const auto share = hn::Set(kDouble, weight(partial) / total);
      load_row(partial.output.from(0, column), count, row);
      for (int64_t at = 0; at < lanes; at += kLanes / 2) {
        const auto values = hn::PromoteTo(kDouble, hn::Load(kHalf, row + at));
        hn::Store(hn::MulAdd(share, values, hn::Load(kDouble, sum + at)), kDouble, sum + at);
      }
    }
    for (int64_t at = 0; at < lanes; at += kLanes / 2) {
      hn::Store(hn::DemoteTo(kHalf, hn::Load(kDouble, sum + at)), kHalf, row + at);
    }
    store_row(row, count, output.from(0, column));
  }
  return largest + hn::GetLane(log2(splat(static_cast<float>(total)))) / bits;
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
