// A task is one panel of queries of one head. For each block of keys:
//
//   logits = K·Qᵀ·scale + mask                  [keys, queries]
//   P      = exp(logits − the block's maximum)
//   Oᵀ     = Oᵀ·correction + Vᵀ·P·weight        [head size, queries]
//
// Queries lie along the lanes, so the softmax never reduces across a vector, and a head size of 24
// needs no padding. P is relative to its own block's maximum, which lets int16 hold it however
// small the block's share is. Each product uses int16 only where a test on both of its operands
// shows that to be accurate. docs/numerics.md has the arguments.
#include "cpu/attention.h"

#include <cmath>
#include <type_traits>

#include "cpu/attention_keys.h"
#include "cpu/attention_totals.h"
#include "cpu/attention_values.h"
#include "cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class AttentionHead {
 public:
  AttentionHead(Arena& arena, const AttentionLimits& limits)
      : keys_(arena, limits),
        values_(arena, limits),
        stride_(padded(limits.head_size + kTileRows)),
        softmax_(arena.take<Softmax>(1)),
        logits_(arena.take<float>(std::max(kKeyBlock, stride_), kPanel)),
        q_(arena.take<float>(stride_, kPanel)),
        q_words_(arena.take<Word>(stride_ / 2, kPanel)),
        output_(arena.take<float>(stride_, kPanel)),
        magnitudes_(arena.take<float>(stride_, kPanel)),
        totals_(arena, kPanel, limits.head_size) {}

  const AttentionKeys& keys() const { return keys_; }

  void attend(const AttentionProblem& problem, int64_t item, int64_t head, int64_t first_query) {
    size_ = problem.q.head_size();
    const int64_t first_row = item * problem.queries + first_query;
    const int64_t queries = std::min(kPanel, problem.queries - first_query);
    const Matrix output =
        matrix_of(problem.output.row(first_row) + head * size_, problem.output.stride());
    if (keys_.load_head(problem, item, head)) values_.load_head(problem, item, head);
    has_int16_logits_ = load_queries(problem.q.row(head, first_row), queries);
    prefetch_rows(output, queries, size_);
    const AttentionTotals::Span span{.maximum = softmax_->maximum,
                                     .sum = softmax_->sum,
                                     .output = output_,
                                     .query_stride = 1,
                                     .column_stride = kPanel,
                                     .queries = queries,
                                     .columns = size_};
    totals_.attend(0, problem.keys, span, [&](int64_t begin, int64_t end) {
      const bool tries_int16 = values_.is_packed() && end - begin >= kMinPackedKeys;
      attend_span(begin, end, tries_int16);
      if (tries_int16 && !is_output_accurate(end - begin)) attend_span(begin, end, false);
      divide_by_sums();
    });
    transpose(output_, kPanel, size_, kPanel, logits_, stride_);
    store_rows(logits_, stride_, queries, size_, output);
  }

 private:
  // One number for each query. Logits are in base 2.
  struct Softmax {
    float scale[kPanel];
    float maximum[kPanel];
    float sum[kPanel];
    float correction[kPanel];
    float block_maximum[kPanel];
    float block_weight[kPanel];
    // Of the error that int16 has given an output, in the units of the packed values.
    float variance[kPanel];
  };

  HWY_NOINLINE void attend_span(int64_t begin, int64_t end, bool tries_int16) const {
    std::fill_n(softmax_->maximum, kPanel, kLowest);
    std::fill_n(softmax_->sum, kPanel, 0.0F);
    std::fill_n(softmax_->variance, kPanel, 0.0F);
    std::fill_n(output_, round_up(size_, kTileRows) * kPanel, 0.0F);
    if (tries_int16) std::fill_n(magnitudes_, round_up(size_, kTileRows) * kPanel, 0.0F);
    for (int64_t first = begin; first < end; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, end - first);
      if (has_int16_logits_) {
        find_logits<Int16>(first, count, q_words_);
      } else {
        find_logits<Float32>(first, count, q_);
      }
      find_block_maximum(count);
      if (tries_int16 && first > begin && !has_high_peak(first - begin)) {
        exponentiate<Int16>(first, count, [](Vector x) SOLKERN_INLINE_LAMBDA {
          return coarse_exp2(x, kPackedProbability);
        });
        add_values<Int16>(first, count, true);
        continue;
      }
      if (has_int16_logits_) {
        exponentiate<Float32>(first, count,
                              [](Vector x) SOLKERN_INLINE_LAMBDA { return coarse_exp2(x); });
      } else {
        exponentiate<Float32>(first, count, [](Vector x) SOLKERN_INLINE_LAMBDA { return exp2(x); });
      }
      add_values<Float32>(first, count, tries_int16);
    }
  }

  // Whether some probability in this block is far above its query's mean over the earlier keys.
  // In int16 such a block would probably fail is_output_accurate(), and waste the whole span.
  bool has_high_peak(int64_t earlier_keys) const {
    constexpr float kMaxPeakOverMean = 96.0F;
    const Softmax& softmax = *softmax_;
    const Vector share = splat(kMaxPeakOverMean / static_cast<float>(earlier_keys));
    bool is_low = true;
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const Vector peak =
          coarse_exp2(load(softmax.block_maximum + lane) - load(softmax.maximum + lane));
      is_low = is_low && hn::AllTrue(kFloat, peak <= share * load(softmax.sum + lane));
    }
    return !is_low;
  }

  // Whether each output's rounding error is small beside the sum of the magnitudes of its blocks'
  // products, which is a lower bound on Σ p·|v|. Blocks cancel each other as their number grows, so
  // the tolerance shrinks with its square root.
  bool is_output_accurate(int64_t keys) const {
    const float tolerance = int16_tolerance(DType::float32) *
                            std::sqrt(float{kMinPackedKeys} / static_cast<float>(keys));
    bool is_accurate = true;
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      // The constant stands in for squares that underflowed.
      const Vector needed =
          hn::Sqrt(load(softmax_->variance + lane) + splat(1e-28F)) * splat(1.0F / tolerance);
      for (int64_t d = 0; d < size_; ++d) {
        const Vector magnitude = load(magnitudes_ + d * kPanel + lane);
        is_accurate =
            is_accurate && hn::AllTrue(kFloat, magnitude >= needed * splat(values_.scales()[d]));
      }
    }
    return is_accurate;
  }

  // Returns whether int16 gives accurate logits. Rounding both operands gives a logit a standard
  // deviation of 1.25e-5·‖q‖·‖the longest key‖·scale. That must stay within 2⁻¹¹, since a logit's
  // error is the relative error of its probability.
  bool load_queries(const float* rows, int64_t queries) const {
    constexpr float kLargestPackedLogit = 39.0F;
    const float scale = 1.0F / std::sqrt(static_cast<float>(size_));
    if (queries < kPanel) std::fill_n(logits_, kPanel * stride_, 0.0F);
    load_rows(matrix_of(rows, size_), queries, size_, logits_, stride_);
    transpose(logits_, stride_, kPanel, size_, q_, kPanel);

    bool packed = true;
    for (int64_t lane = 0; lane < kPanel && packed; lane += kLanes) {
      const auto q = [&](int64_t d) { return load(q_ + d * kPanel + lane); };
      Vector squares = splat(1e-30F);
      for (int64_t d = 0; d < size_; ++d) squares = hn::MulAdd(q(d), q(d), squares);
      const Vector norm = hn::Sqrt(squares);
      const Vector bound = norm * splat(keys_.longest_key() * scale);
      packed = hn::AllTrue(kFloat, bound <= splat(kLargestPackedLogit));
      const Vector factor = splat(kPackedHeadNorm) / norm;
      for (int64_t d = 0; d < size_; d += 2) {
        store_right<Int16>(hn::MulAdd(q(d), factor, splat(kRoundingBias)),
                           hn::MulAdd(q(d + 1), factor, splat(kRoundingBias)), q_words_ + lane, d,
                           kPanel);
      }
      store(bound * splat(kLog2E / kPackedHeadNorm / kPackedHeadNorm), softmax_->scale + lane);
    }
    if (!packed) std::fill_n(softmax_->scale, kPanel, scale * kLog2E);
    return packed;
  }

  template <class Format>
  HWY_NOINLINE void find_logits(int64_t first, int64_t count, const Word* queries) const {
    Softmax& softmax = *softmax_;
    float* logits = logits_;
    const int64_t words = words_for<Format>(size_);
    const LeftRows keys = keys_.keys<Format>(first);
    const float* mask = keys_.mask(first);
    for (int64_t key = 0; key < count; key += kTileRows) {
      Tile<kTileRows> tile;
      tile.multiply_add<Format>(LeftRows{keys.words + key * words, words},
                                RightRows{queries, kPanel}, words);
      tile.for_each([&](int row, int64_t lane, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(Format::to_float(sum), load(softmax.scale + lane), splat(mask[key + row]));
      });
      tile.store_to(logits + key * kPanel, kPanel);
    }
  }

  HWY_NOINLINE void find_block_maximum(int64_t count) const {
    float* logits = logits_;
    if (count % 2 == 1) std::fill_n(logits + count * kPanel, kPanel, -kInfinity);
    Tile<1> maximum;
    maximum.for_each([](int, int64_t, Vector& lanes) { lanes = splat(kLowest); });
    for (int64_t key = 0; key < count; key += 2) {
      maximum.for_each([&](int, int64_t lane, Vector& lanes) SOLKERN_INLINE_LAMBDA {
        const float* at = logits + key * kPanel + lane;
        lanes = hn::Max(lanes, hn::Max(load(at), load(at + kPanel)));
      });
    }
    maximum.store_to(softmax_->block_maximum, 0);
  }

  // Replaces the logits with P, as a right operand.
  template <class Format, class Exp2>
  HWY_NOINLINE void exponentiate(int64_t first, int64_t count, Exp2 power_of_two) const {
    constexpr bool kIsInt16 = std::is_same_v<Format, Int16>;
    Softmax& softmax = *softmax_;
    float* logits = logits_;
    const float* offsets = kIsInt16 ? values_.rounding_offsets(first) : nullptr;
    Tile<1> maximum;
    maximum.for_each(
        [&](int, int64_t lane, Vector& lanes) { lanes = load(softmax.block_maximum + lane); });
    Tile<1> sum;
    for (int64_t key = 0; key < count; key += 2) {
      float pair_offsets[2] = {};  // A copy, which the stores below cannot alias.
      if constexpr (kIsInt16) std::copy_n(offsets + key, 2, pair_offsets);
      sum.for_each([&](int, int64_t lane, Vector& lanes) SOLKERN_INLINE_LAMBDA {
        const float* at = logits + key * kPanel + lane;
        const Vector a = power_of_two(load(at) - maximum.at(0, lane));
        const Vector b = power_of_two(load(at + kPanel) - maximum.at(0, lane));
        lanes = lanes + (a + b);
        if constexpr (kIsInt16) {
          store(AttentionValues::pack_probabilities(a, b, pair_offsets),
                logits + key / 2 * kPanel + lane);
        } else {
          store_right<Float32>(a, b, logits + lane, key, kPanel);
        }
      });
    }
    sum.for_each([&](int, int64_t lane, Vector& block_sum) SOLKERN_INLINE_LAMBDA {
      const Vector before = load(softmax.maximum + lane);
      const Vector after = hn::Max(before, maximum.at(0, lane));
      const Vector correction = exp2(before - after);
      const Vector weight =
          exp2(maximum.at(0, lane) - after) * splat(kIsInt16 ? 1.0F / kPackedProbability : 1.0F);
      store(after, softmax.maximum + lane);
      store(correction, softmax.correction + lane);
      store(weight, softmax.block_weight + lane);
      store(hn::MulAdd(load(softmax.sum + lane), correction, block_sum * weight),
            softmax.sum + lane);
      Vector variance = load(softmax.variance + lane) * correction * correction;
      if constexpr (kIsInt16) {
        // Stochastic rounding gives (‖p‖² + ‖v‖²) / 6, and ‖p‖² is at most p's peak times its sum.
        const Vector squares = hn::MulAdd(block_sum, splat(kPackedProbability / 6),
                                          splat(kPackedValueNorm * kPackedValueNorm / 6));
        variance = hn::MulAdd(squares * weight, weight, variance);
      }
      store(variance, softmax.variance + lane);
    });
  }

  template <class Format>
  HWY_NOINLINE void add_values(int64_t first, int64_t count, bool sums_magnitudes) const {
    const Softmax& softmax = *softmax_;
    for (int64_t d = 0; d < size_; d += kTileRows) {
      float* output = output_ + d * kPanel;
      float* magnitudes = magnitudes_ + d * kPanel;
      Tile<kTileRows> tile;
      tile.multiply_add<Format>(values_.columns<Format>(first, d), RightRows{logits_, kPanel},
                                words_for<Format>(count));
      const float* scales = values_.scales();
      tile.for_each([&](int row, int64_t lane, Vector& sum) SOLKERN_INLINE_LAMBDA {
        Vector product = Format::to_float(sum) * load(softmax.block_weight + lane);
        if constexpr (std::is_same_v<Format, Int16>) product = product * splat(scales[d + row]);
        const Vector correction = load(softmax.correction + lane);
        const int64_t at = row * kPanel + lane;
        store(hn::MulAdd(load(output + at), correction, product), output + at);
        if (!sums_magnitudes) return;
        store(hn::MulAdd(load(magnitudes + at), correction, hn::Abs(product)), magnitudes + at);
      });
    }
  }

  void divide_by_sums() const {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const Vector sum = load(softmax_->sum + lane);
      const Vector factor = hn::IfThenZeroElse(sum == zeros(), splat(1.0F) / sum);
      for (int64_t d = 0; d < size_; ++d) {
        store(load(output_ + d * kPanel + lane) * factor, output_ + d * kPanel + lane);
      }
    }
  }

  AttentionKeys keys_;
  AttentionValues values_;
  int64_t stride_;
  int64_t size_ = 0;
  bool has_int16_logits_ = false;
  Softmax* softmax_;
  float* logits_;  // Also the scratch through which queries and outputs are transposed.
  float* q_;
  Word* q_words_;
  float* output_;
  float* magnitudes_;  // Like output_, but a sum of the magnitudes of the blocks' products.
  AttentionTotals totals_;
};

AttentionEngine::AttentionEngine(Arena& arena, int threads, const AttentionLimits& limits)
    : threads_(threads), heads_(arena, threads, limits) {}

void AttentionEngine::attend(const AttentionProblem& problem) const {
  const int64_t panels = ceil_div(problem.queries, kPanel);
  const int64_t heads = problem.q.heads();
  for (int thread = 0; thread < threads_; ++thread) heads_[thread].keys().invalidate();
  parallel_for(threads_, problem.items * heads * panels, [&](int thread, int64_t task) {
    heads_[thread].attend(problem, task / panels / heads, task / panels % heads,
                          task % panels * kPanel);
  });
}

void HeadRows::project(const LinearEngine& engine, const Activations& input, const Linear& layer,
                       int64_t heads) {
  heads_ = heads;
  head_size_ = output_width(layer) / heads;
  tokens_ = input.rows();
  engine.multiply(input, {&layer}, [&](const OutputTile& sums) {
    for (int64_t done = 0; done < sums.columns;) {
      const int64_t head = (sums.first_column + done) / head_size_;
      const int64_t d = (sums.first_column + done) % head_size_;
      const int64_t count = std::min(head_size_ - d, sums.columns - done);
      store_rows(sums.row(0) + done, sums.stride, sums.rows, count,
                 matrix_of(row(head, sums.first_row) + d, head_size_));
      done += count;
    }
  });
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
