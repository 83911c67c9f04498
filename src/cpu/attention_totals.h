// Attention over any number of keys, with an error that does not grow with their number.
//
// A float32 running sum drops every term below 2⁻²⁴ of itself, and beside an attention sink all the
// other keys may be such terms. So kernels keep float32 sums over one span of keys only, and the
// spans' results are added up in float64.
#pragma once

#include <cmath>

#include "cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class AttentionTotals {
 public:
  // Where a kernel leaves its result for a span. Each query has its largest logit in base 2, the
  // sum of 2^(logit − maximum), and its output already divided by that sum.
  struct Span {
    float* maximum;
    float* sum;
    float* output;
    int64_t query_stride;
    int64_t column_stride;
    int64_t queries;
    int64_t columns;
  };

  AttentionTotals(Arena& arena, int64_t max_queries, int64_t max_columns)
      : maximum_(arena.take<double>(max_queries)),
        sum_(arena.take<double>(max_queries)),
        output_(arena.take<double>(max_queries, max_columns)) {}

  // Calls attend_span(begin, end) on each span in order, and leaves the whole result in `span`.
  template <class AttendSpan>
  HWY_INLINE void attend(int64_t begin, int64_t end, const Span& span,
                         AttendSpan attend_span) const {
    const bool has_many = end - begin > kSpanKeys;
    if (has_many) clear(span);
    do {
      attend_span(begin, std::min(begin + kSpanKeys, end));
      if (has_many) add(span);
      begin += kSpanKeys;
    } while (begin < end);
    if (has_many) write(span);
  }

 private:
  // At most 128 of a kernel's blocks of keys, so the sums lose at most 128·2⁻²⁴ = 8e-6.
  static constexpr int64_t kSpanKeys = int64_t{128} * 48;

  void clear(const Span& span) const {
    std::fill_n(maximum_, span.queries, kLowest);
    std::fill_n(sum_, span.queries, 0.0);
    std::fill_n(output_, span.queries * span.columns, 0.0);
  }

  void add(const Span& span) const {
    for (int64_t query = 0; query < span.queries; ++query) {
      if (span.sum[query] == 0.0F) continue;  // All the span's keys are masked.
      const double maximum = std::max<double>(maximum_[query], span.maximum[query]);
      const double correction = std::exp2(maximum_[query] - maximum);
      const double weight = std::exp2(span.maximum[query] - maximum) * span.sum[query];
      maximum_[query] = maximum;
      sum_[query] = sum_[query] * correction + weight;
      const float* from = span.output + query * span.query_stride;
      double* to = output_ + query * span.columns;
      for (int64_t i = 0; i < span.columns; ++i) {
        to[i] = to[i] * correction + weight * from[i * span.column_stride];
      }
    }
  }

  void write(const Span& span) const {
    for (int64_t query = 0; query < span.queries; ++query) {
      span.maximum[query] = static_cast<float>(maximum_[query]);
      span.sum[query] = static_cast<float>(sum_[query]);
      const double factor = sum_[query] == 0 ? 0 : 1 / sum_[query];
      const double* from = output_ + query * span.columns;
      float* to = span.output + query * span.query_stride;
      for (int64_t i = 0; i < span.columns; ++i) {
        to[i * span.column_stride] = static_cast<float>(from[i] * factor);
      }
    }
  }

  double* maximum_;
  double* sum_;
  double* output_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
