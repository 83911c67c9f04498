// One thread's attention over segments of MLA's cache, a block of tokens at a time:
//
//   logits = sm_scale·(ckv·q_nopeᵀ + kpe·q_peᵀ)      [tokens, heads]
//   P      = exp(logits − running maximum)
//   output = output·correction + Pᵀ·ckv              [heads, 512]
//
// Heads lie along the lanes, so the softmax never reduces across a vector, and cache rows are the
// left operand, read where they lie. Each row is fetched from memory once, a block ahead of its
// use.
#pragma once

#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/tile.h"
#include "ops/mla_decode/cpu_plan.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Padded, so that the heads' rows fall in different cache sets.
inline constexpr int64_t kMlaOutputStride = kLatent + 16;
inline constexpr int64_t kMlaHeadTile = std::min<int64_t>(16, kPanel);

// Attention over a segment, in float32: [padded heads][kMlaOutputStride], and LSEs in base 2.
struct MlaResult {
  MlaResult(Arena& arena, int64_t heads)
      : output(arena.take<float>(round_up(heads, kMlaHeadTile), kMlaOutputStride)),
        lse(arena.take<float>(round_up(heads, kMlaHeadTile))) {}

  float* output;
  float* lse;
};

template <class Format>
class MlaAttention {
 public:
  MlaAttention(Arena& arena, const MlaDecodeParams& params)
      : p_(params),
        heads_(round_up(params.heads, kMlaHeadTile)),
        in_place_(is_operand(params.args.ckv_cache) && is_operand(params.args.kpe_cache)),
        maximum_(arena.take<float>(heads_)),
        sum_(arena.take<float>(heads_)),
        correction_(arena.take<float>(heads_)),
        logits_(arena.take<float>(kBlock, kMlaHeadTile)),
        probabilities_(arena.take<Word>(words_for<Format>(kBlock), heads_)),
        values_(arena.take<Word>(kBlock / 2, kPanel)),
        q_(arena.take<Word>(kKeyWords, heads_)),
        staged_(arena.take<Word>(in_place_ ? kMlaHeadTile : kBlock, kKeyWords)) {}

  // Both cursors run on from one segment of a part to the next. `ahead` leads, to prefetch.
  struct Cursors {
    TokenCursor tokens;
    TokenCursor ahead;
    int64_t lead = 0;
  };

  void attend(const Segment& segment, Cursors& cursors, const MlaResult& result) {
    cursors_ = &cursors;
    while (cursors.lead < kKeyRows && prefetch_token()) {
    }
    pack_queries(segment.item);
    std::fill_n(maximum_, heads_, kLowest);
    std::fill_n(sum_, heads_, 0.0F);
    for (int64_t start = segment.begin; start < segment.end; start += kBlock) {
      const int64_t tokens = std::min(kBlock, segment.end - start);
      find_rows(tokens);
      for (int64_t head = 0; head < heads_; head += kMlaHeadTile) {
        multiply_keys_by_queries(tokens, head);
        update_softmax(tokens, head);
      }
      add_values(tokens, start == segment.begin, start + tokens == segment.end, result.output);
    }
    if (segment.begin == segment.end) std::fill_n(result.output, heads_ * kMlaOutputStride, 0.0F);
    for (int64_t head = 0; head < heads_; head += kLanes) {
      store(load(maximum_ + head) + log2(load(sum_ + head)), result.lse + head);
    }
  }

 private:
  static constexpr int kHeadVectors = kMlaHeadTile / kLanes;
  // Twelve sums hide the latency of two dot products in each cycle.
  static constexpr int kKeyRows = kHeadVectors == 1 ? 12 : kTallRows;
  static constexpr int kOutputRows = 4;
  static constexpr int64_t kBlock = 48;
  static constexpr int64_t kLatentWords = words_for<Format>(kLatent);
  static constexpr int64_t kRotaryWords = words_for<Format>(kRotary);
  static constexpr int64_t kKeyWords = kLatentWords + kRotaryWords;

  static bool is_operand(const Tensor& tensor) {
    return tensor.strides()[2] == 1 && size_of(tensor.dtype()) * Format::kDepth == sizeof(Word);
  }

  bool prefetch_token() const {
    const std::byte* ckv = nullptr;
    const std::byte* kpe = nullptr;
    if (cursors_->lead >= kBlock + kKeyRows || !cursors_->ahead.next(ckv, kpe)) return false;
    ++cursors_->lead;
    prefetch_rows(cache_row(p_.args.ckv_cache, ckv), 1, kLatent);
    prefetch_rows(cache_row(p_.args.kpe_cache, kpe), 1, kRotary);
    return true;
  }

  static Matrix cache_row(const Tensor& cache, const std::byte* row) {
    return {const_cast<std::byte*>(row), cache.dtype(), 0,
            cache.strides()[2] * size_of(cache.dtype())};
  }

  // Makes [head tile][words][heads in tile]. The columns of heads that do not exist are never used.
  void pack_queries(int64_t item) const {
    const Matrix nope = matrix_of(p_.args.q_nope, {item, kRow, kColumn});
    const Matrix pe = matrix_of(p_.args.q_pe, {item, kRow, kColumn});
    for (int64_t head = 0; head < p_.heads; head += kMlaHeadTile) {
      const int64_t rows = std::min(kMlaHeadTile, p_.heads - head);
      Word* to = q_ + head * kKeyWords;
      transpose_queries(p_.args.q_nope, nope.from(head), rows, kLatent, to);
      transpose_queries(p_.args.q_pe, pe.from(head), rows, kRotary,
                        to + kLatentWords * kMlaHeadTile);
    }
  }

  void transpose_queries(const Tensor& tensor, const Matrix& from, int64_t rows, int64_t depth,
                         Word* to) const {
    constexpr int64_t kWordBytes = sizeof(Word);
    const int64_t words = words_for<Format>(depth);
    if (is_operand(tensor) && rows == kMlaHeadTile && from.row_bytes % kWordBytes == 0) {
      transpose(reinterpret_cast<const Word*>(from.data), from.row_bytes / kWordBytes, rows, words,
                to, kMlaHeadTile);
    } else {
      pack_left<Format>(from, rows, depth, staged_, kKeyWords);
      transpose(staged_, kKeyWords, rows, words, to, kMlaHeadTile);
    }
  }

  void find_rows(int64_t tokens) {
    for (int64_t token = 0; token < tokens; ++token) {
      const std::byte* ckv = nullptr;
      const std::byte* kpe = nullptr;
      cursors_->tokens.next(ckv, kpe);
      --cursors_->lead;
      if (in_place_) {
        ckv_[token] = reinterpret_cast<const Word*>(ckv);
        kpe_[token] = reinterpret_cast<const Word*>(kpe);
      } else {
        Word* row = staged_ + token * kKeyWords;
        pack_left<Format>(cache_row(p_.args.ckv_cache, ckv), 1, kLatent, row, 0);
        pack_left<Format>(cache_row(p_.args.kpe_cache, kpe), 1, kRotary, row + kLatentWords, 0);
        ckv_[token] = row;
        kpe_[token] = row + kLatentWords;
      }
    }
    // Tiles are filled up with the last token, so that no other memory is read.
    for (int64_t token = tokens; token < round_up(tokens, kKeyRows); ++token) {
      ckv_[token] = ckv_[tokens - 1];
      kpe_[token] = kpe_[tokens - 1];
    }
  }

  void multiply_keys_by_queries(int64_t tokens, int64_t head) const {
    const Word* q = q_ + head * kKeyWords;
    for (int64_t token = 0; token < tokens; token += kKeyRows) {
      for (int i = 0; i < kKeyRows / 2; ++i) prefetch_token();
      Tile<kKeyRows, kHeadVectors> tile;
      tile.template multiply_add<Format>(gather_rows<kKeyRows>(ckv_ + token),
                                         RightRows{q, kMlaHeadTile}, kLatentWords);
      tile.template multiply_add<Format>(gather_rows<kKeyRows>(kpe_ + token),
                                         RightRows{q + kLatentWords * kMlaHeadTile, kMlaHeadTile},
                                         kRotaryWords);
      tile.store_to(logits_ + token * kMlaHeadTile, kMlaHeadTile);
    }
  }

  void update_softmax(int64_t tokens, int64_t first_head) const {
    const Vector scale = splat(p_.sm_scale * kLog2E);
    for (int64_t lane = 0; lane < kMlaHeadTile; lane += kLanes) {
      const int64_t head = first_head + lane;
      const auto logit = [&](int64_t token) { return load(logits_ + token * kMlaHeadTile + lane); };
      const Vector before = load(maximum_ + head);
      Vector maximum = before;
      for (int64_t token = 0; token < tokens; ++token) {
        maximum = hn::Max(maximum, logit(token) * scale);
      }
      const Vector correction = exp2(before - maximum);
      Vector sum = load(sum_ + head) * correction;
      for (int64_t token = 0; token < tokens; token += 2) {
        const Vector first = exp2(logit(token) * scale - maximum);
        const Vector second =
            token + 1 < tokens ? exp2(logit(token + 1) * scale - maximum) : zeros();
        sum = sum + (first + second);
        store_across<Format>(first, second, probabilities_ + head, token, heads_);
      }
      store(maximum, maximum_ + head);
      store(sum, sum_ + head);
      store(correction, correction_ + head);
    }
  }

  // The last block also divides by the sums.
  void add_values(int64_t tokens, bool is_first, bool is_last, float* output) const {
    const int64_t words = words_for<Format>(tokens);
    for (int64_t column = 0; column < kLatent; column += kPanel) {
      const auto values = value_panel(tokens, column);
      for (int64_t head = 0; head < p_.heads; head += kOutputRows) {
        prefetch_token();
        float* sums = output + head * kMlaOutputStride + column;
        Tile<kOutputRows> tile;
        tile.template multiply_add<Format>(LeftColumns{probabilities_ + head, heads_}, values,
                                           words);
        if (!is_first) {
          tile.for_each([&](int row, int64_t at, Vector& sum) SOLKERN_INLINE_LAMBDA {
            sum = hn::MulAdd(splat(correction_[head + row]),
                             load(sums + row * kMlaOutputStride + at), sum);
          });
        }
        if (is_last) {
          tile.for_each([&](int row, int64_t, Vector& sum)
                            SOLKERN_INLINE_LAMBDA { sum = sum * splat(1.0F / sum_[head + row]); });
        }
        tile.store_to(sums, kMlaOutputStride);
      }
    }
  }

  auto value_panel(int64_t tokens, int64_t column) const {
    if constexpr (Format::kDepth == 1) {
      return [this, column](int64_t token) { return ckv_[token] + column; };
    } else {
      for (int64_t token = 0; token < tokens; token += 2) {
        interleave_rows(ckv_[token] + column / 2, ckv_[token + 1] + column / 2, kPanel,
                        values_ + token / 2 * kPanel);
      }
      return RightRows{values_, kPanel};
    }
  }

  const MlaDecodeParams& p_;
  int64_t heads_;
  bool in_place_;
  float* maximum_;
  float* sum_;
  float* correction_;
  float* logits_;
  Word* probabilities_;
  Word* values_;
  Word* q_;
  Word* staged_;  // Rows that cannot be read in place.
  Cursors* cursors_ = nullptr;
  const Word* ckv_[kBlock];
  const Word* kpe_[kBlock];
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
