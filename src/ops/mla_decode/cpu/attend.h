// One thread's attention over segments of MLA's cache, a block of tokens at a time:
//
//   logits = sm_scale·(ckv·q_nopeᵀ + kpe·q_peᵀ)      [tokens, heads]
//   P      = exp(logits − running maximum)
//   output = output·correction + Pᵀ·ckv              [heads, latent]
//
// Heads lie along the lanes, so the softmax never reduces across a vector, and cache rows are the
// left operand, read where they lie. Each row is fetched from memory once, ahead of its use. With
// several query tokens, each token's heads count as further heads.
#pragma once

#include <array>
#include <cstring>
#include <numeric>

#include "cpu/attention_totals.h"
#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/tile.h"
#include "ops/mla_decode/cpu/float8.h"
#include "ops/mla_decode/cpu/tokens.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Padded, so that the heads' rows fall in different cache sets.
inline constexpr int64_t kMlaOutputStride = kMaxLatent + 16;

// Attention over a segment, in float32: [padded heads][kMlaOutputStride], and LSEs in base 2.
struct MlaResult {
  MlaResult(Arena& arena, int64_t heads)
      : output(arena.take<float>(round_up(heads, kLanes), kMlaOutputStride)),
        lse(arena.take<float>(round_up(heads, kLanes))) {}

  float* output;
  float* lse;
};

// `Rows` is the format in which cache rows are read.
template <class Rows>
class MlaAttention {
  static constexpr bool kWidensRows = std::is_same_v<Rows, WidenedBfloat16>;
  using Format = std::conditional_t<kWidensRows, Float32, Rows>;

 public:
  MlaAttention(Arena& arena, const MlaDecodeParams& params)
      : p_(params),
        heads_(round_up(params.rows(), kLanes)),
        is_float8_(params.args.ckv_cache.dtype() == DType::float8_e4m3fn),
        widens_twice_((is_float8_ || params.args.ckv_cache.dtype() == DType::float16) &&
                      kRegisters == 16 && params.args.ckv_cache.strides()[2] == 1),
        value_scale_(params.args.cache_scale * (is_float8_ ? kFloat8Unit : 1)),
        in_place_(kWidensRows ||
                  (is_operand(params.args.ckv_cache) && is_operand(params.args.kpe_cache))),
        maximum_(arena.take<float>(heads_)),
        sum_(arena.take<float>(heads_)),
        correction_(arena.take<float>(heads_)),
        inverse_sum_(arena.take<float>(heads_)),
        later_tokens_(arena.take<float>(heads_)),
        logits_(arena.take<float>(kBlock, heads_)),
        probabilities_(arena.take<Word>(words_for<Format>(kBlock), heads_)),
        q_(arena.take<Word>(kKeyWords, heads_)),
        staged_(arena.take<Word>(
            in_place_ || widens_twice_ ? std::max<int64_t>(kLanes, kKeyRows) : kBlock, kKeyWords)),
        totals_(arena, params.rows(), params.latent) {}

  void attend(const Segment& segment, TokenPrefetcher& prefetcher, const MlaResult& result) {
    prefetcher_ = &prefetcher;
    prefetcher.catch_up();
    pack_queries(segment.item);
    length_ = p_.length_of(segment.item);
    for (int64_t head = 0; head < heads_ && p_.query_tokens > 1; ++head) {
      const int64_t token = head / p_.heads;
      later_tokens_[head] = static_cast<float>(p_.query_tokens - 1 - token);
    }
    const AttentionTotals::Span span{.maximum = maximum_,
                                     .sum = sum_,
                                     .output = result.output,
                                     .query_stride = kMlaOutputStride,
                                     .column_stride = 1,
                                     .queries = p_.rows(),
                                     .columns = p_.latent};
    totals_.attend(segment.begin, segment.end, span,
                   [&](int64_t begin, int64_t end) { attend_span(begin, end, result.output); });
    if (segment.begin == segment.end) std::fill_n(result.output, heads_ * kMlaOutputStride, 0.0F);
    for (int64_t head = 0; head < heads_; head += kLanes) {
      store(load(maximum_ + head) + log2(load(sum_ + head)), result.lse + head);
    }
  }

 private:
  static constexpr int kKeyRows = kRegisters == 32 ? 8 : kTileRows;
  static constexpr int kOutputRows = std::min<int>(kRegisters / 4, kLanes);
  static constexpr int64_t kBlock = TokenPrefetcher::kMaxTaken;
  static constexpr int64_t kLatentWords = words_for<Format>(kMaxLatent);
  static constexpr int64_t kRotaryWords = words_for<Format>(kMaxRotary);
  static constexpr int64_t kKeyWords = kLatentWords + kRotaryWords;

  // One block of tokens, and its place in the span.
  struct TokenBlock {
    int64_t tokens;
    bool is_first;
    bool is_last;
  };

  void attend_span(int64_t begin, int64_t end, float* output) {
    std::fill_n(maximum_, heads_, kLowest);
    std::fill_n(sum_, heads_, 0.0F);
    for (int64_t start = begin; start < end; start += kBlock) {
      const int64_t tokens = std::min(kBlock, end - start);
      prefetcher_->take(tokens, ckv_, kpe_);
      if (widens_twice_) std::copy_n(ckv_, tokens, narrow_rows_);
      for (int64_t token = 0; token < tokens; token += kKeyRows) {
        prepare_rows(token, tokens);
        for (int64_t head = 0; head < heads_; head += kLanes) multiply_keys_by_queries(token, head);
      }
      hide_later_tokens(start, tokens);
      for (int64_t head = 0; head < heads_; head += kLanes) update_softmax(tokens, head);
      add_values({tokens, start == begin, start + tokens == end}, output);
    }
  }

  static bool is_operand(const Tensor& tensor) {
    return tensor.strides()[tensor.rank() - 1] == 1 &&
           size_of(tensor.dtype()) * Format::kDepth == sizeof(Word);
  }

  // Adds left · right to the tile, and prefetches after every 16 steps to keep an even pace.
  // `phase` shifts that by 8 steps, so that products too short for 16 prefetch in turns.
  template <class AnyTile, class Left, class Right>
  HWY_INLINE void multiply_add(AnyTile& tile, const Left& left, const Right& right, uint64_t steps,
                               uint64_t phase = 0) const {
    constexpr int kUnrolled = 8;
    uint64_t step = 0;
    for (; step + kUnrolled <= steps; step += kUnrolled) {
      if ((step / kUnrolled + phase) % 2 == 0) prefetcher_->prefetch_some();
      SOLKERN_UNROLL
      for (int i = 0; i < kUnrolled; ++i) tile.template step<Format>(left, right, step + i);
    }
    for (uint64_t i = 0; i < steps % kUnrolled; ++i) {
      tile.template step<Format>(left, right, step + i);
    }
  }

  static Matrix cache_row(const Tensor& cache, const std::byte* row) {
    return {const_cast<std::byte*>(row), cache.dtype(), 0,
            cache.strides()[2] * size_of(cache.dtype())};
  }

  // Lays the queries out as [group of kLanes heads][pair of words][head in the group][2]. Columns
  // past the last head are never used.
  void pack_queries(int64_t item) const {
    for (int64_t head = 0; head < p_.rows(); head += kLanes) {
      Word* to = q_ + head * kKeyWords;
      transpose_queries(p_.q_nope, item, head, to);
      transpose_queries(p_.q_pe, item, head, to + kLatentWords * kLanes);
    }
  }

  void transpose_queries(const Tensor& queries, int64_t item, int64_t first, Word* to) const {
    constexpr int64_t kPairBytes = sizeof(double);
    const int64_t rows = std::min(kLanes, p_.rows() - first);
    const int64_t depth = last_size(queries);
    const auto from_row = [&](int64_t row) {
      return matrix_of(queries, {item, row / p_.heads, kRow, kColumn}).from(row % p_.heads);
    };
    Matrix words = from_row(first);
    const bool is_in_one_token = first % p_.heads + kLanes <= p_.heads;
    if (kWidensRows || !is_operand(queries) || !is_in_one_token ||
        words.row_bytes % kPairBytes != 0) {
      for (int64_t row = 0; row < rows; ++row)
        pack_left<Format>(from_row(first + row), 1, depth, staged_ + row * kKeyWords, 0);
      words = matrix_of(staged_, kKeyWords);
    }
    for (int64_t row = 0; row < rows && kWidensRows; ++row) {
      for (int64_t i = 0; i < depth; i += kLanes) {  // Into word_pairs's order: 0, 2, 1, 3.
        Word* at = staged_ + row * kKeyWords + i;
        store(hn::Per4LaneBlockShuffle<3, 1, 2, 0>(load(at)), at);
      }
    }
    transpose(reinterpret_cast<const double*>(words.data), words.row_bytes / kPairBytes, rows,
              words_for<Format>(depth) / 2, reinterpret_cast<double*>(to), kLanes);
  }

  // Points ckv_ and kpe_ at one tile's rows as left operands, converting the rows if need be. Going
  // a tile at a time gives the prefetches of later rows time to finish.
  void prepare_rows(int64_t first, int64_t tokens) {
    prefetcher_->catch_up(tokens - first);
    for (int64_t token = first; token < first + kKeyRows; ++token) {
      if (token >= tokens) {  // Repeat the last token, so that no other memory is read.
        ckv_[token] = ckv_[tokens - 1];
        kpe_[token] = kpe_[tokens - 1];
        continue;
      }
      // By now the rows have left L1, and the hardware cannot guess where the next ones start.
      prefetch(kpe_[token]);
      prefetch(kpe_[token] + kCacheLine);
      prefetch(ckv_[std::min(token + kKeyRows, tokens - 1)]);
      if (in_place_) continue;
      Word* row = staged_ + (widens_twice_ ? token - first : token) * kKeyWords;
      pack_row(cache_row(p_.args.ckv_cache, ckv_[token]), p_.latent, row);
      pack_row(cache_row(p_.args.kpe_cache, kpe_[token]), p_.rotary, row + kLatentWords);
      ckv_[token] = reinterpret_cast<const std::byte*>(row);
      kpe_[token] = reinterpret_cast<const std::byte*>(row + kLatentWords);
    }
  }

  HWY_INLINE void pack_row(const Matrix& row, int64_t count, Word* to) const {
    is_float8_ ? pack_float8<Format>(row, count, to) : pack_left<Format>(row, 1, count, to, 0);
  }

  // A left operand that broadcasts two words of a cache row at once, so that each load serves two
  // products. A head's logit is then the sum of two neighbouring lanes.
  //
  // A shift competes with the products for a port, and a mask does not. So past a row's first
  // words, a widened word's first element is masked out of a load that starts one element earlier.
  template <bool kIsPastStart>
  static HWY_INLINE auto word_pairs(const std::byte* const* rows, int64_t first_pair) {
    std::array<const std::byte*, kKeyRows> held;
    SOLKERN_UNROLL
    for (int row = 0; row < kKeyRows; ++row)
      held[row] = rows[row] + first_pair * sizeof(Word) * (kWidensRows ? 1 : 2);
    return [held](int row, int64_t pair) SOLKERN_INLINE_LAMBDA {
      const int64_t is_second = pair & 1;
      int64_t offset = kWidensRows ? 4 * (pair - is_second) : 8 * pair;
      if (kWidensRows && kIsPastStart) offset -= 2 * (1 - is_second);
      double bits;  // The cache need not be aligned to it.
      std::memcpy(&bits, held[row] + offset, sizeof(bits));
      const Vector words = hn::BitCast(kFloat, hn::Set(hn::ScalableTag<double>(), bits));
      return kWidensRows ? WidenedBfloat16::element(words, kIsPastStart || is_second != 0) : words;
    };
  }

  HWY_INLINE void add_logits(Tile<kKeyRows, 2>& tile, const std::byte* const* keys,
                             const Word* queries, int64_t depth) const {
    constexpr int64_t kFirst = kWidensRows ? 8 : 0;
    tile.template multiply_add<Format>(word_pairs<false>(keys, 0), RightRows{queries, 2 * kLanes},
                                       kFirst);
    multiply_add(tile, word_pairs<true>(keys, kFirst),
                 RightRows{queries + kFirst * 2 * kLanes, 2 * kLanes},
                 words_for<Format>(depth) / 2 - kFirst);
  }

  HWY_NOINLINE void multiply_keys_by_queries(int64_t token, int64_t head) const {
    Tile<kKeyRows, 2> tile;
    add_logits(tile, ckv_ + token, q_ + head * kKeyWords, p_.latent);
    add_logits(tile, kpe_ + token, q_ + head * kKeyWords + kLatentWords * kLanes, p_.rotary);
    SOLKERN_UNROLL
    for (int row = 0; row < kKeyRows; ++row) {
      const Vector low = tile.at(row, 0);
      const Vector high = tile.at(row, kLanes);
      const Vector logits = hn::ConcatEven(kFloat, high, low) + hn::ConcatOdd(kFloat, high, low);
      store(logits * splat(p_.sm_scale * kLog2E * value_scale_),
            logits_ + head * kBlock + (token + row) * kLanes);
    }
  }

  // A query does not see the keys of the query tokens after its own.
  void hide_later_tokens(int64_t start, int64_t tokens) const {
    for (int64_t token = std::max<int64_t>(length_ - p_.query_tokens + 1 - start, 0);
         token < tokens; ++token) {
      const Vector keys_after = splat(static_cast<float>(length_ - 1 - start - token));
      for (int64_t head = 0; head < heads_; head += kLanes) {
        float* logits = logits_ + head * kBlock + token * kLanes;
        const auto is_hidden = keys_after < load(later_tokens_ + head);
        store(hn::IfThenElse(is_hidden, splat(-kInfinity), load(logits)), logits);
      }
    }
  }

  void update_softmax(int64_t tokens, int64_t head) const {
    float* logits = logits_ + head * kBlock;
    const auto logit = [&](int64_t token) { return load(logits + token * kLanes); };
    if (tokens % 2 == 1) store(splat(-kInfinity), logits + tokens * kLanes);
    const Vector before = load(maximum_ + head);
    Vector maximum = before;
    for (int64_t token = 0; token < tokens; token += 2) {
      maximum = hn::Max(maximum, hn::Max(logit(token), logit(token + 1)));
    }
    const Vector correction = exp2(before - maximum);
    Vector sum = zeros();
    for (int64_t token = 0; token < tokens; token += 2) {
      const Vector first = exp2(logit(token) - maximum);
      const Vector second = exp2(logit(token + 1) - maximum);
      sum = sum + (first + second);
      store_right<Format>(first, second, probabilities_ + head, token, heads_);
    }
    sum = hn::MulAdd(load(sum_ + head), correction, sum);
    store(maximum, maximum_ + head);
    store(sum, sum_ + head);
    store(hn::IfThenZeroElse(sum == zeros(), splat(value_scale_) / sum), inverse_sum_ + head);
    store(correction, correction_ + head);
  }

  HWY_NOINLINE void add_values(TokenBlock block, float* output) const {
    for (int64_t column = 0; column < p_.latent; column += 2 * kLanes) {
      const auto values = [rows = ckv_,
                           first = column * sizeof(Word) / (kWidensRows ? 2 : Format::kDepth)](
                              int64_t word, int64_t at) SOLKERN_INLINE_LAMBDA {
        if constexpr (kWidensRows) {  // The even columns, and then the odd ones.
          return WidenedBfloat16::element(load(reinterpret_cast<const float*>(rows[word] + first)),
                                          at != 0);
        } else if constexpr (Format::kDepth == 1) {
          return load(reinterpret_cast<const float*>(rows[word] + first) + at);
        } else {
          return interleave_rows(rows[2 * word] + first, rows[2 * word + 1] + first, at);
        }
      };
      if constexpr (kRegisters == 16) {
        WidenedFloat8 widened{};
        const auto float8_values = [&, rows = narrow_rows_](int64_t word, int64_t at)
                                       SOLKERN_INLINE_LAMBDA {
                                         if (at == 0)
                                           widened = WidenedFloat8::load(rows[word] + column);
                                         return at == 0 ? widened.first : widened.second;
                                       };
        const auto float16_values = [column, rows = narrow_rows_](
                                        int64_t word, int64_t at) SOLKERN_INLINE_LAMBDA {
          return load(reinterpret_cast<const hwy::float16_t*>(rows[word]) + column + at);
        };
        if (kWidensRows || !widens_twice_) {
          add_strip_through_copy(block, values, output + column);
        } else if (is_float8_) {
          add_strip_through_copy(block, float8_values, output + column);
        } else {
          add_strip_through_copy(block, float16_values, output + column);
        }
      } else {
        for (int64_t head = 0; head < p_.rows(); head += kOutputRows) {
          add_tile<kOutputRows>(block, head, values, output + column);
        }
      }
    }
  }

  // The same columns of all cache rows fall in a few of L1's sets and evict each other. So the
  // first tile of heads copies them to a compact array, which the other tiles read.
  template <class Values>
  HWY_INLINE void add_strip_through_copy(TokenBlock block, const Values& values,
                                         float* output) const {
    HWY_ALIGN Word copy[kBlock * 2 * kLanes];
    const auto copying = [&](int64_t word, int64_t at) SOLKERN_INLINE_LAMBDA {
      const Vector value = values(word, at);
      store(value, copy + word * 2 * kLanes + at);
      return value;
    };
    const RightRows copied{copy, 2 * kLanes};
    add_tile<kOutputRows>(block, 0, copying, output);
    int64_t head = kOutputRows;
    const int64_t tiles_end = heads_ - (heads_ - head) % std::lcm(kTileRows, kOutputRows);
    for (; head < tiles_end; head += kTileRows) add_tile<kTileRows>(block, head, copied, output);
    for (; head < p_.rows(); head += kOutputRows)
      add_tile<kOutputRows>(block, head, copied, output);
  }

  // A span's last block also divides the output by the softmax's sums.
  template <int kRows, class Values>
  HWY_INLINE void add_tile(TokenBlock block, int64_t head, const Values& values,
                           float* output) const {
    float* sums = output + head * kMlaOutputStride;
    Tile<kRows, 2> tile;
    const LeftColumns p{probabilities_ + head, heads_};
    multiply_add(tile, p, values, words_for<Format>(block.tokens), head / kOutputRows);
    if (!block.is_first) {
      tile.for_each([&](int row, int64_t at, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(splat(correction_[head + row]), load(sums + row * kMlaOutputStride + at),
                         sum);
      });
    }
    if (block.is_last) {
      tile.for_each([&](int row, int64_t, Vector& sum)
                        SOLKERN_INLINE_LAMBDA { sum = sum * splat(inverse_sum_[head + row]); });
      if constexpr (kWidensRows) {
        SOLKERN_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Vector even = tile.at(row, 0);
          tile.at(row, 0) = hn::InterleaveWholeLower(kFloat, even, tile.at(row, kLanes));
          tile.at(row, kLanes) = hn::InterleaveWholeUpper(kFloat, even, tile.at(row, kLanes));
        }
      }
    }
    tile.store_to(sums, kMlaOutputStride);
  }

  const MlaDecodeParams& p_;
  int64_t heads_;
  bool is_float8_;
  // With 16 registers the values go through a copy anyway. Widening e4m3 or float16 rows once more
  // there is cheaper than keeping a block of them as floats, which would overflow L1.
  bool widens_twice_;
  float value_scale_;  // From the rows as they are read to the cache's true values.
  bool in_place_;
  float* maximum_;
  float* sum_;
  float* correction_;
  float* inverse_sum_;   // Times value_scale_.
  float* later_tokens_;  // For each head, the query tokens after its own.
  float* logits_;
  Word* probabilities_;
  Word* q_;
  Word* staged_;  // Rows that cannot be read in place.
  AttentionTotals totals_;
  int64_t length_ = 0;  // Of the whole sequence.
  TokenPrefetcher* prefetcher_ = nullptr;
  const std::byte* ckv_[kBlock];
  const std::byte* kpe_[kBlock];
  const std::byte* narrow_rows_[kBlock];
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
