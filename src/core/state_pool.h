// Which slots of a pool each sequence reads and writes. solkern/state_pool.h has the rules.
#pragma once

#include "core/call.h"
#include "core/checker.h"
#include "core/sequences.h"
#include "solkern/state_pool.h"

namespace solkern {

// A call's pool. Without state_indices, sequence n has slot n.
struct StatePool {
  // Checks shapes and dtypes. Either state may be absent, and the op checks their other axes.
  static StatePool checked(const Checker& check, int64_t sequences, const Tensor& state_indices,
                           const PoolOptions& options, const Tensor& initial_state,
                           const Tensor& final_state);

  bool speculates() const { return indices.rank() == 2; }
  int64_t most_drafts() const { return indices.shape()[1]; }
  const Tensor& targets() const { return options.final_indices ? options.final_indices : indices; }

  // Reads the indices, so they must be in host memory, unless the call only measures. Returns the
  // size of the workspace that the check takes, which is 0 for a pool of up to 2^18 slots.
  size_t check_indices(const Call& call, const Checker& check, const Sequences& sequences) const;

  const Tensor& indices;
  const PoolOptions& options;
  int64_t slots;
  bool is_read;
  bool is_written;
};

// One sequence's slots, on the CPU. Every slot that is not to be touched is negative.
class SequenceSlots {
 public:
  SequenceSlots(const StatePool& pool, int64_t n, int64_t length);

  bool is_padding() const { return source_ < 0; }
  // The slot that it starts from, whether or not it is read.
  int64_t source() const { return source_; }
  bool starts_from_zero() const { return starts_from_zero_; }

  // Where the state goes after the last token.
  int64_t last() const;
  // Where it goes after `tokens` of them: that slot, or one of a draft token.
  int64_t after(int64_t tokens) const;
  // Where it goes besides, after `tokens` of them.
  int64_t checkpoint(int64_t tokens) const;

  template <class Visitor>
  void for_each_written(Visitor visit) const {
    const auto if_stored = [&](int64_t slot) {
      if (slot >= 0) visit(slot);
    };
    if (is_padding()) return;
    for (int64_t tokens = 1; tokens < length_ && pool_.speculates(); ++tokens)
      if_stored(after(tokens));
    if_stored(last());
    for (int64_t m = 0; m < checkpoints_; ++m)
      if_stored(checkpoint((m + 1) * pool_.options.checkpoint_every));
  }

 private:
  int64_t slot_in(const Tensor& indices, int64_t column) const;

  const StatePool& pool_;
  int64_t n_;
  int64_t length_;
  int64_t source_;
  int64_t checkpoints_ = 0;
  bool starts_from_zero_;
};

}  // namespace solkern
