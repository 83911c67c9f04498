// A task is one panel of queries of one head. For each block of keys:
//
//   logits = K·Qᵀ·scale + mask                  [keys, queries]
//   P      = exp(logits − the block's maximum)
//   Oᵀ     = Oᵀ·correction + Vᵀ·P·weight        [head size, queries]
//
// Queries lie along the lanes, so the softmax never reduces across a vector, and a head size of 24
// needs no padding. P is relative to its own block's maximum, which lets int16 hold it however
// small the block's share is. Each product falls back to float32 where int16 would be inaccurate.
#include "cpu/attention.h"

#include <cmath>
#include <type_traits>

#include "cpu/attention_keys.h"
#include "cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class AttentionHead {
 public:
  AttentionHead(Arena& arena, const AttentionLimits& limits)
      : keys_(arena, limits),
        stride_(padded(limits.head_size + kTallRows)),
        softmax_(arena.take<Softmax>(1)),
        logits_(arena.take<float>(std::max(kKeyBlock, stride_), kPanel)),
        q_(arena.take<float>(stride_, kPanel)),
        q_words_(arena.take<Word>(stride_ / 2, kPanel)),
        output_(arena.take<float>(stride_, kPanel)) {}

  const AttentionKeys& keys() const { return keys_; }

  void attend(const AttentionProblem& problem, int64_t item, int64_t head, int64_t first_query) {
    size_ = problem.q.head_size();
    const int64_t first_row = item * problem.queries + first_query;
    const int64_t queries = std::min(kPanel, problem.queries - first_query);
    const Matrix output =
        matrix_of(problem.output.row(first_row) + head * size_, problem.output.stride());
    keys_.load_head(problem, item, head);
    const bool packed_logits = load_queries(problem.q.row(head, first_row), queries);
    prefetch_rows(output, queries, size_);
    std::fill_n(softmax_->maximum, kPanel, kLowest);
    std::fill_n(softmax_->sum, kPanel, 0.0F);
    std::fill_n(output_, round_up(size_, kTallRows) * kPanel, 0.0F);
    for (int64_t first = 0; first < problem.keys; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, problem.keys - first);
      if (packed_logits) {
        find_logits<Int16>(first, count, q_words_);
      } else {
        find_logits<Float32>(first, count, q_);
      }
      if (keys_.has_packed_values(first)) {
        exponentiate<Int16>(count);
        add_values<Int16>(first, count);
      } else {
        exponentiate<Float32>(count);
        add_values<Float32>(first, count);
      }
    }
    store_output(output, queries);
  }

 private:
  // One number for each query. Logits are in base 2.
  struct Softmax {
    float scale[kPanel];
    float maximum[kPanel];
    float sum[kPanel];
    float correction[kPanel];
    float block_weight[kPanel];
  };

  // Returns whether int16 gives accurate logits. Their error is about 1.3e-5 of this bound on them.
  bool load_queries(const float* rows, int64_t queries) const {
    constexpr float kLargestPackedLogit = 40.0F;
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
        store_across<Int16>(hn::MulAdd(q(d), factor, splat(kRoundingBias)),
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
    for (int64_t key = 0; key < count; key += kTallRows) {
      Tile<kTallRows> tile;
      tile.multiply_add<Format>(LeftRows{keys.words + key * words, words},
                                RightRows{queries, kPanel}, words);
      tile.for_each([&](int row, int64_t lane, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(Format::to_float(sum), load(softmax.scale + lane), splat(mask[key + row]));
      });
      tile.store_to(logits + key * kPanel, kPanel);
    }
  }

  // Replaces the logits with P, as a right operand.
  template <class Format>
  HWY_NOINLINE void exponentiate(int64_t count) const {
    constexpr bool kPacked = std::is_same_v<Format, Int16>;
    Softmax& softmax = *softmax_;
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
    Tile<1> sum;
    for (int64_t key = 0; key < count; key += 2) {
      sum.for_each([&](int, int64_t lane, Vector& lanes) SOLKERN_INLINE_LAMBDA {
        const auto probability = [&](int64_t row) SOLKERN_INLINE_LAMBDA {
          const Vector x = load(logits + row * kPanel + lane) - maximum.at(0, lane);
          return kPacked ? coarse_exp2(x, kPackedProbability) : exp2(x);
        };
        const Vector a = probability(key);
        const Vector b = probability(key + 1);
        lanes = lanes + (a + b);
        const Vector bias = splat(kRoundingBias);
        store_across<Format>(kPacked ? a + bias : a, kPacked ? b + bias : b, logits + lane, key,
                             kPanel);
      });
    }
    sum.for_each([&](int, int64_t lane, Vector& block_sum) SOLKERN_INLINE_LAMBDA {
      const Vector before = load(softmax.maximum + lane);
      const Vector after = hn::Max(before, maximum.at(0, lane));
      const Vector correction = exp2(before - after);
      const Vector weight =
          exp2(maximum.at(0, lane) - after) * splat(kPacked ? 1.0F / kPackedProbability : 1.0F);
      store(after, softmax.maximum + lane);
      store(correction, softmax.correction + lane);
      store(weight, softmax.block_weight + lane);
      store(hn::MulAdd(load(softmax.sum + lane), correction, block_sum * weight),
            softmax.sum + lane);
    });
  }

  template <class Format>
  HWY_NOINLINE void add_values(int64_t first, int64_t count) const {
    const Softmax& softmax = *softmax_;
    for (int64_t d = 0; d < size_; d += kTallRows) {
      float* output = output_ + d * kPanel;
      Tile<kTallRows> tile;
      tile.multiply_add<Format>(keys_.values<Format>(first, d), RightRows{logits_, kPanel},
                                words_for<Format>(count));
      tile.for_each([&](int row, int64_t lane, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = Format::to_float(sum) * load(softmax.block_weight + lane);
        if constexpr (std::is_same_v<Format, Int16>) {
          sum = sum * splat(keys_.value_scales(first)[d + row]);
        }
        sum = hn::MulAdd(load(output + row * kPanel + lane), load(softmax.correction + lane), sum);
      });
      tile.store_to(output, kPanel);
    }
  }

  void store_output(const Matrix& to, int64_t queries) const {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const Vector sum = load(softmax_->sum + lane);
      const Vector factor = hn::IfThenZeroElse(sum == zeros(), splat(1.0F) / sum);
      for (int64_t d = 0; d < size_; ++d) {
        store(load(output_ + d * kPanel + lane) * factor, output_ + d * kPanel + lane);
      }
    }
    transpose(output_, kPanel, size_, kPanel, logits_, stride_);
    store_rows(logits_, stride_, queries, size_, to);
  }

  AttentionKeys keys_;
  int64_t stride_;
  int64_t size_ = 0;
  Softmax* softmax_;
  float* logits_;  // Also the rows of queries and of outputs, on their way through a transpose.
  float* q_;
  Word* q_words_;
  float* output_;
};

AttentionEngine::AttentionEngine(Arena& arena, int threads, const AttentionLimits& limits)
    : threads_(threads), heads_(arena, threads, limits) {}

void AttentionEngine::attend(const AttentionProblem& problem) const {
  const int64_t panels = ceil_div(problem.queries, kPanel);
  const int64_t heads = problem.q.heads();
  for (int thread = 0; thread < threads_; ++thread) heads_[thread].keys().forget();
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
  engine.multiply(input, {&layer}, [&](const Sums& sums) {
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
