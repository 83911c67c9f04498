// One sequence's slots in a pool of states. solkern/state_pool.h has the rules.
#pragma once

#include "cuda/runtime/pool_views.h"
#include "cuda/tile/raw_elements.cuh"

namespace solkern::cuda {

// The whole warp calls each function, for the same sequence. A slot that is not to be touched is
// negative.
class SequenceSlots {
 public:
  SequenceSlots() = default;

  // Loads what a plain pool needs and does not use it yet, so that the caller's own loads can share
  // that trip to memory. `settle` must follow.
  SOLKERN_DEVICE SequenceSlots(const PoolViews& pool, int64_t n)
      : first_(RawIndex::load_if(pool.sources.data != nullptr, pool.sources, n)),
        accepted_(RawIndex::load_if(pool.accepted.data != nullptr, pool.accepted, n)),
        has_state_(pool.has_state.data == nullptr || *address_of<uint8_t>(pool.has_state, n) != 0) {
  }

  // Checks every index that the sequence would use, so that a bad one leaves the pool untouched.
  SOLKERN_DEVICE void settle(const PoolViews& pool, int64_t n, int64_t length) {
    source_ = pool.sources.data != nullptr ? without_padding(pool, first_.value()) : n;
    if (pool.most_drafts > 0) {
      const int64_t accepted = pool.accepted.data != nullptr ? accepted_.value() : 1;
      if (length == 0) {
        source_ = kPadding;
      } else if (length > pool.most_drafts || accepted < 1 || accepted > pool.most_drafts) {
        source_ = kInvalid;
      } else if (accepted > 1) {
        source_ = slot_in(pool, pool.sources, n, accepted - 1);
      }
    }
    if (source_ < 0) return;
    bool is_bad = source_ >= pool.slots;
    if (pool.has_other_targets)
      is_bad |= has_bad_slot(pool, pool.targets, n, pool.most_drafts > 0 ? length : 1, 1);
    if (pool.most_checkpoints > 0) {
      const int64_t tokens = min(length, int64_t{pool.most_checkpoints} * pool.checkpoint_every);
      is_bad |= has_bad_slot(pool, pool.checkpoints, n, tokens, pool.checkpoint_every);
    }
    if (is_bad) source_ = kInvalid;
  }

  // Otherwise the sequence's output is `filler`, and it touches no state.
  SOLKERN_DEVICE bool is_computed() const { return source_ >= 0; }
  SOLKERN_DEVICE float filler() const { return source_ == kPadding ? 0 : kNaN; }

  SOLKERN_DEVICE int64_t source() const { return source_; }
  SOLKERN_DEVICE bool reads(const PoolViews& pool) const { return pool.is_read && has_state_; }

  // Where the state goes after `tokens` of the sequence's `length`.
  SOLKERN_DEVICE int64_t after(const PoolViews& pool, int64_t n, int64_t tokens,
                               int64_t length) const {
    if (!pool.is_written || (tokens < length && pool.most_drafts == 0)) return kPadding;
    return pool.has_other_targets ? slot_in(pool, pool.targets, n, tokens - 1) : source_;
  }

  // The same after the last token of a computed sequence that is not drafts. It reads the index
  // again, so that a scan need not keep the slot in registers.
  static SOLKERN_DEVICE int64_t last(const PoolViews& pool, int64_t n) {
    if (!pool.is_written) return kPadding;
    return pool.targets.data != nullptr ? slot_in(pool, pool.targets, n, 0) : n;
  }

  // Where it goes besides, after `chunks` whole chunks of 64 tokens.
  static SOLKERN_DEVICE int64_t checkpoint(const PoolViews& pool, int64_t n, unsigned chunks) {
    if (pool.most_checkpoints == 0) return kPadding;
    const unsigned every = pool.checkpoint_every / 64;
    const bool is_due = chunks % every == 0 && chunks / every <= pool.most_checkpoints;
    return is_due ? slot_in(pool, pool.checkpoints, n, chunks / every - 1) : kPadding;
  }

 private:
  static constexpr int64_t kPadding = -1;
  static constexpr int64_t kInvalid = -2;

  static SOLKERN_DEVICE int64_t without_padding(const PoolViews& pool, int64_t slot) {
    return slot < 0 || slot == pool.pad_slot ? kPadding : slot;
  }

  static SOLKERN_DEVICE int64_t slot_in(const PoolViews& pool, const View<2>& indices, int64_t n,
                                        int64_t column) {
    return without_padding(pool, RawIndex::load(indices, n, column).value());
  }

  // Among the row's entries, of which one serves each `every` tokens.
  static SOLKERN_DEVICE bool has_bad_slot(const PoolViews& pool, const View<2>& indices, int64_t n,
                                          int64_t tokens, int64_t every) {
    bool is_bad = false;
#pragma unroll 1
    for (int64_t column = lane_index(); (column + 1) * every <= tokens; column += kWarpSize) {
      is_bad |= slot_in(pool, indices, n, column) >= pool.slots;
    }
    return __any_sync(kAllLanes, is_bad) != 0;
  }

  RawIndex first_;
  RawIndex accepted_;
  int64_t source_;
  bool has_state_;
};

}  // namespace solkern::cuda
