// Gives the cache rows of one split's tokens in order, and prefetches the rows that come next.
//
// Scattered rows miss the TLB, and a miss stalls the core even in a prefetch. So a batch of rows is
// looked up and touched at once, which lets their misses overlap. The rows' other cache lines are
// prefetched at an even pace, one line of each of kGroup rows at a time. Fetching one whole row
// after another takes twice as long.
#pragma once

#include "cpu/simd.h"
#include "ops/mla_decode/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class TokenPrefetcher {
 public:
  TokenPrefetcher(const MlaDecodeParams& params, const MlaPlan& plan, int64_t split)
      : p_(params),
        plan_(plan),
        split_(split),
        next_item_(plan.first_item(split)),
        ckv_bytes_(bytes_to_fetch(params.args.ckv_cache)),
        kpe_bytes_(bytes_to_fetch(params.args.kpe_cache)) {}

  // Writes the addresses of the next `count` tokens' rows. `count` is at most kMaxTaken.
  void take(int64_t count, const std::byte** ckv, const std::byte** kpe) {
    while (found_ < taken_ + count) find_batch();
    for (int64_t i = 0; i < count; ++i) {
      ckv[i] = ckv_[(taken_ + i) & kRingMask];
      kpe[i] = kpe_[(taken_ + i) & kRingMask];
    }
    taken_ += count;
  }
  static constexpr int64_t kMaxTaken = kRegisters == 16 ? 48 : 96;

  // Prefetches one more cache line of each row in a group. Call it every hundred cycles or so.
  HWY_INLINE void prefetch_some() {
    if (offset_ < ckv_bytes_) {
      prefetch_line(ckv_, offset_);
      offset_ += kCacheLine;
    } else if (started_ < taken_ + kMaxLead) {
      start_group();
    }
  }

  // Prefetches until it is kMinLead tokens ahead of the reader, who has yet to read the last
  // `unread` of the tokens that were taken.
  void catch_up(int64_t unread = 0) {
    while (started_ - (offset_ < ckv_bytes_ ? kGroup : 0) < taken_ - unread + kMinLead) {
      prefetch_some();
    }
  }

 private:
  static constexpr int kGroup = 8;
  static constexpr int64_t kBatch = 32;
  static constexpr int64_t kMinLead = 16;
  static constexpr int64_t kMaxLead = 32;
  static constexpr int64_t kRingMask = 255;
  static_assert(kMaxTaken + kMaxLead + kGroup + kBatch <= kRingMask && kBatch % kGroup == 0);

  static int64_t bytes_to_fetch(const Tensor& cache) {
    if (cache.strides()[2] != 1) return 0;
    const int64_t size = size_of(cache.dtype());
    const int64_t offsets = reinterpret_cast<intptr_t>(cache.data()) | cache.strides()[0] * size |
                            cache.strides()[1] * size;
    return cache.shape()[2] * size + (offsets % kCacheLine != 0 ? kCacheLine : 0);
  }

  HWY_INLINE void prefetch_line(const std::byte* const* ring, int64_t offset) const {
    const std::byte* const* rows = ring + ((started_ - kGroup) & kRingMask);
    SOLKERN_UNROLL
    for (int i = 0; i < kGroup; ++i) prefetch(rows[i] + offset);
  }

  HWY_NOINLINE void start_group() {
    started_ += kGroup;
    if (found_ < started_) find_batch();
    if (started_ - kGroup >= last_) return;
    for (int64_t offset = kCacheLine; offset < kpe_bytes_; offset += kCacheLine) {
      prefetch_line(kpe_, offset);
    }
    offset_ = kCacheLine;
  }

  // Past the split's last token, the ring is filled with the caches' first rows.
  HWY_NOINLINE void find_batch() {
    const Matrix ckv = matrix_of(p_.args.ckv_cache, {kRow, kColumn, 0});  // [pages, page size]
    const Matrix kpe = matrix_of(p_.args.kpe_cache, {kRow, kColumn, 0});
    const int64_t first = found_;
    found_ += kBatch;
    for (int64_t token = first; token < found_; ++token) {
      const bool exists = token < last_ || enter_next_sequence();
      const int64_t page = exists ? index_at(entries_, entry_) : 0;
      ckv_[token & kRingMask] = ckv.address(page, in_page_);
      kpe_[token & kRingMask] = kpe.address(page, in_page_);
      if (++in_page_ == p_.page_size) {
        in_page_ = 0;
        ++entry_;
      }
    }
    for (int64_t token = first; token < std::min(found_, last_); ++token) {
      prefetch(ckv_[token & kRingMask]);
      prefetch(kpe_[token & kRingMask]);
    }
    if (entries_.data != nullptr) prefetch_rows(entries_.from(0, entry_), 1, kBatch);
  }

  bool enter_next_sequence() {
    while (plan_.touches(split_, next_item_)) {
      const Segment segment = plan_.segment(split_, next_item_++);
      entries_ = p_.pages_of(segment.item).entries;
      entry_ = segment.begin / p_.page_size;
      in_page_ = segment.begin % p_.page_size;
      last_ += segment.end - segment.begin;
      if (segment.end > segment.begin) return true;
    }
    return false;
  }

  const MlaDecodeParams& p_;
  const MlaPlan& plan_;
  int64_t split_;
  int64_t next_item_;
  int64_t ckv_bytes_;
  int64_t kpe_bytes_;
  Matrix entries_;  // The current sequence's, in kv_indices.
  int64_t entry_ = 0;
  int64_t in_page_ = 0;
  // Counts of the split's tokens.
  int64_t taken_ = 0;
  int64_t started_ = 0;          // Whose prefetching has begun.
  int64_t found_ = 0;            // Whose addresses are in the ring.
  int64_t last_ = 0;             // In all the sequences entered so far.
  int64_t offset_ = ckv_bytes_;  // Of the next line in the last started group.
  const std::byte* ckv_[kRingMask + 1];
  const std::byte* kpe_[kRingMask + 1];
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
