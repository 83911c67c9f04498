// The cache rows of one part's tokens, in order, with the later ones on their way from memory.
#pragma once

#include "cpu/simd.h"
#include "ops/mla_decode/cpu_plan.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class TokenCursor {
 public:
  TokenCursor(const MlaDecodeParams& params, const MlaPlan& plan, int64_t part)
      : p_(params),
        plan_(plan),
        ckv_(matrix_of(params.args.ckv_cache, {kRow, kColumn, 0})),
        kpe_(matrix_of(params.args.kpe_cache, {kRow, kColumn, 0})),
        part_(part),
        next_item_(plan.first_item(part)) {}

  // Returns false after the last token.
  bool next(const std::byte*& ckv, const std::byte*& kpe) {
    if (remaining_ == 0 && !enter_next_sequence()) return false;
    const int64_t page = index_at(p_.args.kv_indices, entry_);
    ckv = ckv_.address(page, offset_);
    kpe = kpe_.address(page, offset_);
    --remaining_;
    if (++offset_ == p_.page_size) {
      offset_ = 0;
      ++entry_;
    }
    return true;
  }

 private:
  bool enter_next_sequence() {
    while (remaining_ == 0 && plan_.touches(part_, next_item_)) {
      const Segment segment = plan_.segment(part_, next_item_++);
      entry_ = index_at(p_.args.kv_indptr, segment.item) + segment.begin / p_.page_size;
      offset_ = segment.begin % p_.page_size;
      remaining_ = segment.end - segment.begin;
    }
    return remaining_ > 0;
  }

  const MlaDecodeParams& p_;
  const MlaPlan& plan_;
  Matrix ckv_;  // [pages, page size] of rows
  Matrix kpe_;
  int64_t part_;
  int64_t next_item_;
  int64_t entry_ = 0;
  int64_t offset_ = 0;
  int64_t remaining_ = 0;
};

// Scattered rows miss the TLB, and a miss stalls the core even in a prefetch. So rows are fetched in
// groups, line by line across the group, which lets their misses overlap. Fetching one row after
// another takes twice as long, and prefetching only to L2 a fifth longer.
class TokenStream {
 public:

  TokenStream(const MlaDecodeParams& params, const MlaPlan& plan, int64_t part, int64_t most_lead)
      : tokens_(params, plan, part),
        ahead_(tokens_),
        most_lead_(most_lead),
        ckv_bytes_(bytes_to_fetch(params.args.ckv_cache)),
        kpe_bytes_(bytes_to_fetch(params.args.kpe_cache)) {}

  void take(const std::byte*& ckv, const std::byte*& kpe) {
    tokens_.next(ckv, kpe);
    --lead_;
  }

  // Starts one more line of each row in a group.
  HWY_INLINE void prefetch_some() {
    if (offset_ < ckv_bytes_) {
      prefetch_line(ckv_, offset_);
      offset_ += kCacheLine;
    } else if (lead_ < most_lead_) {
      start_group();
    }
  }

  // Starts whatever is lacking up to `count` tokens past those taken, or before them if negative.
  void catch_up(int64_t count) {
    while (lead_ - (offset_ < ckv_bytes_ ? kGroup : 0) < count) prefetch_some();
  }


 private:
  static constexpr int kGroup = 8;

  static int64_t bytes_to_fetch(const Tensor& cache) {
    if (cache.strides()[2] != 1) return 0;
    const int64_t size = size_of(cache.dtype());
    const int64_t offsets = reinterpret_cast<intptr_t>(cache.data()) | cache.strides()[0] * size |
                            cache.strides()[1] * size;
    return cache.shape()[2] * size + (offsets % kCacheLine != 0 ? kCacheLine : 0);
  }

  static HWY_INLINE void prefetch_line(const std::byte* const* rows, int64_t offset) {
    SOLKERN_UNROLL
    for (int i = 0; i < kGroup; ++i) prefetch(rows[i] + offset);
  }

  HWY_NOINLINE void start_group() {
    lead_ += kGroup;
    const std::byte* kpe[kGroup];
    if (!ahead_.next(ckv_[0], kpe[0])) return;
    for (int i = 1; i < kGroup; ++i) {
      if (ahead_.next(ckv_[i], kpe[i])) continue;
      ckv_[i] = ckv_[0];
      kpe[i] = kpe[0];
    }
    prefetch_line(ckv_, 0);
    for (int64_t offset = 0; offset < kpe_bytes_; offset += kCacheLine) prefetch_line(kpe, offset);
    offset_ = kCacheLine;
  }

  TokenCursor tokens_;
  TokenCursor ahead_;
  int64_t most_lead_;
  int64_t ckv_bytes_;
  int64_t kpe_bytes_;
  int64_t lead_ = 0;  // Tokens that were started and not yet taken.
  int64_t offset_ = ckv_bytes_;
  const std::byte* ckv_[kGroup] = {};
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
