#pragma once

#include "core/function_ref.h"
#include "cpu/convert.h"
#include "cpu/math.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// One head's attention over some of the keys.
struct PartialAttention {
  Matrix output;  // One row.
  float lse;
};

// Writes Σ output·2^(lse·bits − total) over the parts, in their order, and returns the total LSE.
// `bits` is log₂ of the LSEs' base.
inline float merge_partial_attention(int64_t parts, FunctionRef<PartialAttention(int64_t)> part,
                                     float bits, int64_t columns, const Matrix& output) {
  float largest = kLowest;
  prefetch_rows(output, 1, columns);
  for (int64_t i = 0; i < parts; ++i) {
    const PartialAttention partial = part(i);
    prefetch_rows(partial.output, 1, columns);
    largest = std::max(largest, partial.lse);
  }
  const auto weight = [&](float lse) { return exp2(splat((lse - largest) * bits)); };
  Vector total = zeros();
  for (int64_t i = 0; i < parts; ++i) total = total + weight(part(i).lse);

  constexpr int64_t kPiece = 512;
  HWY_ALIGN float row[kPiece];
  HWY_ALIGN float sum[kPiece];
  for (int64_t column = 0; column < columns; column += kPiece) {
    const int64_t count = std::min(kPiece, columns - column);
    std::fill_n(sum, padded(count), 0.0F);
    for (int64_t i = 0; i < parts; ++i) {
      const PartialAttention partial = part(i);
      if (partial.lse == -kInfinity) continue;
      const Vector share = weight(partial.lse) / total;
      load_row(partial.output.from(0, column), count, row);
      for (int64_t at = 0; at < count; at += kLanes) {
        store(hn::MulAdd(share, load(row + at), load(sum + at)), sum + at);
      }
    }
    store_row(sum, count, output.from(0, column));
  }
  return largest + hn::GetLane(log2(total)) / bits;
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
