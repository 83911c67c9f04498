#include "core/state_pool.h"

#include <algorithm>
#include <array>

namespace solkern {
namespace {

// With a stride of 0, a longer tensor of indices would take no memory but hours to check.
constexpr int64_t kMaxIndices = INT32_MAX;
constexpr int64_t kCheckpointUnit = 64;  // The recurrences' chunk.
constexpr int64_t kMaxBitmapSlots = int64_t{1} << 18;

// A slot that one sequence writes while another uses it would be a race.
struct SlotConflicts {
  SequenceSlots of(int64_t n) const { return {pool, n, sequences.range(n).length}; }

  // `is_written(slot)` says whether any sequence writes it.
  template <class IsWritten>
  void check_sources(IsWritten is_written) const {
    for (int64_t n = 0; n < sequences.count; ++n) {
      const SequenceSlots own = of(n);
      if (own.is_padding() || own.starts_from_zero() || !is_written(own.source())) continue;
      if (uses(n, own.source()) == 0) fail_reading(n, own.source());
    }
  }

  int64_t uses(int64_t n, int64_t slot) const {
    int64_t count = 0;
    of(n).for_each_written([&](int64_t written) { count += written == slot ? 1 : 0; });
    return count;
  }

  int64_t writer_from(int64_t n, int64_t slot) const {
    while (uses(n, slot) == 0) ++n;
    return n;
  }

  [[noreturn]] void fail_reading(int64_t reader, int64_t slot) const {
    check.fail(
        "state_indices must not start from a slot that another sequence writes, got {} for "
        "sequences {} and {}",
        slot, reader, writer_from(0, slot));
  }

  [[noreturn]] void fail_repeated(int64_t slot) const {
    const int64_t first = writer_from(0, slot);
    const int64_t second = uses(first, slot) > 1 ? first : writer_from(first + 1, slot);
    check.fail("{}{} must name each slot once, got {} at [{}] and [{}]",
               pool.options.final_indices ? "final_indices" : "state_indices",
               pool.options.checkpoint_indices ? " and checkpoint_indices" : "", slot, first,
               second);
  }

  void find_with_bitmap() const {
    std::array<uint64_t, kMaxBitmapSlots / 64> words;
    std::fill_n(words.begin(), ceil_div(pool.slots, 64), 0);
    const auto is_written = [&](int64_t slot) { return (words[slot / 64] >> slot % 64 & 1) != 0; };
    for (int64_t n = 0; n < sequences.count; ++n) {
      of(n).for_each_written([&](int64_t slot) {
        if (is_written(slot)) fail_repeated(slot);
        words[slot / 64] |= uint64_t{1} << slot % 64;
      });
    }
    check_sources(is_written);
  }

  const Checker& check;
  const StatePool& pool;
  const Sequences& sequences;
};

// For larger pools: sorts the written slots in the call's workspace.
class FindBySorting {
 public:
  FindBySorting(Arena& arena, int /*threads*/, const SlotConflicts& conflicts)
      : conflicts_(conflicts),
        sorted_(arena.take<int64_t>(conflicts.pool.indices.elements() +
                                    conflicts.pool.options.checkpoint_indices.elements())) {}

  void run() const {
    int64_t* end = sorted_;
    for (int64_t n = 0; n < conflicts_.sequences.count; ++n)
      conflicts_.of(n).for_each_written([&](int64_t slot) { *end++ = slot; });
    std::sort(sorted_, end);
    if (const int64_t* slot = std::adjacent_find(sorted_, end); slot != end)
      conflicts_.fail_repeated(*slot);
    conflicts_.check_sources([&](int64_t slot) { return std::binary_search(sorted_, end, slot); });
  }

 private:
  const SlotConflicts& conflicts_;
  int64_t* sorted_;
};

void check_drafts(const Checker& check, const StatePool& pool, int64_t n, int64_t length) {
  if (length > pool.most_drafts()) {
    check.fail(
        "sequence {} must have at most the {} tokens that state_indices has slots for, got {}", n,
        pool.most_drafts(), length);
  }
  if (!pool.options.num_accepted_tokens || length == 0) return;
  const int64_t accepted = index_at(pool.options.num_accepted_tokens, n);
  if (accepted < 1 || accepted > pool.most_drafts()) {
    check.fail("num_accepted_tokens[{}] must be from 1 to {}, got {}", n, pool.most_drafts(),
               accepted);
  }
}

void check_checkpoints(const Checker& check, const StatePool& pool, int64_t sequences) {
  const PoolOptions& options = pool.options;
  if (!options.checkpoint_indices && options.checkpoint_every == 0) return;
  check.input("checkpoint_indices", options.checkpoint_indices, kIndices, {sequences, kAny});
  check.range("the size of checkpoint_indices", options.checkpoint_indices.elements(), 0,
              kMaxIndices);
  check.multiple("checkpoint_every", options.checkpoint_every, "a chunk", kCheckpointUnit);
  check.range("checkpoint_every", options.checkpoint_every, kCheckpointUnit, INT32_MAX);
  if (pool.indices.rank() != 1 || !pool.is_written)
    check.fail(
        "checkpoint_indices must come with final_state and one state index for each sequence");
}

}  // namespace

StatePool StatePool::checked(const Checker& check, int64_t sequences, const Tensor& state_indices,
                             const PoolOptions& options, const Tensor& initial_state,
                             const Tensor& final_state) {
  StatePool pool{state_indices, options, sequences, static_cast<bool>(initial_state),
                 static_cast<bool>(final_state)};
  if (state_indices) {
    check.input("state_indices", state_indices, kIndices,
                pool.speculates() ? Extents{sequences, kAny} : Extents{sequences});
    check.range("the length of state_indices", state_indices.elements(), 0, kMaxIndices);
    const Tensor& states = initial_state ? initial_state : final_state;
    if (!states) check.fail("state_indices must come with initial_state or final_state");
    pool.slots = states.rank() > 0 ? states.shape()[0] : kAny;
  }
  if (pool.speculates())
    check.range("the columns of state_indices", pool.most_drafts(), 1, INT32_MAX);
  if (options.num_accepted_tokens && !pool.speculates())
    check.fail("num_accepted_tokens must come with state_indices of [sequences, tokens]");
  if (options.final_indices && !(state_indices && final_state))
    check.fail("final_indices must come with state_indices and final_state");
  check.optional_input("has_initial_state", options.has_initial_state, DType::boolean, {sequences});
  check.optional_input("num_accepted_tokens", options.num_accepted_tokens, kIndices, {sequences});
  check.optional_input("final_indices", options.final_indices, kIndices, state_indices.shape());
  check_checkpoints(check, pool, sequences);
  return pool;
}

size_t StatePool::check_indices(const Call& call, const Checker& check,
                                const Sequences& sequences) const {
  if (!indices) return 0;
  const SlotConflicts conflicts{check, *this, sequences};
  for (int64_t n = 0; n < sequences.count && call.runs(); ++n) {
    if (speculates()) check_drafts(check, *this, n, sequences.range(n).length);
    const auto check_slot = [&](const char* name, int64_t slot) {
      if (slot < slots) return;
      check.fail("{}[{}] must be below the {} slots of the state, got {}", name, n, slots, slot);
    };
    const SequenceSlots own = conflicts.of(n);
    check_slot("state_indices", own.source());
    const char* name = options.final_indices ? "final_indices" : "state_indices";
    own.for_each_written([&](int64_t slot) {
      check_slot(slot == own.last() || speculates() ? name : "checkpoint_indices", slot);
    });
  }
  if (!is_written) return 0;
  if (slots > kMaxBitmapSlots) return call.launch<FindBySorting>(conflicts);
  if (call.runs()) conflicts.find_with_bitmap();
  return 0;
}

SequenceSlots::SequenceSlots(const StatePool& pool, int64_t n, int64_t length)
    : pool_(pool), n_(n), length_(length), source_(n) {
  const PoolOptions& options = pool.options;
  if (pool.speculates() && length == 0) {
    source_ = -1;  // It has nothing to read or to store.
  } else if (pool.indices) {
    const Tensor& accepted = options.num_accepted_tokens;
    source_ = slot_in(pool.indices, accepted ? index_at(accepted, n) - 1 : 0);
  }
  if (options.checkpoint_indices)
    checkpoints_ =
        std::min(length / options.checkpoint_every, options.checkpoint_indices.shape()[1]);
  const Tensor& has_state = options.has_initial_state;
  starts_from_zero_ = !pool.is_read || (has_state && index_at(has_state, n) == 0);
}

int64_t SequenceSlots::last() const {
  if (!pool_.is_written) return -1;
  return pool_.indices ? slot_in(pool_.targets(), pool_.speculates() ? length_ - 1 : 0) : n_;
}

int64_t SequenceSlots::after(int64_t tokens) const {
  if (tokens == length_) return last();
  return pool_.speculates() && pool_.is_written ? slot_in(pool_.targets(), tokens - 1) : -1;
}

int64_t SequenceSlots::checkpoint(int64_t tokens) const {
  if (checkpoints_ == 0) return -1;
  const int64_t every = pool_.options.checkpoint_every;
  const bool is_due = tokens > 0 && tokens % every == 0 && tokens / every <= checkpoints_;
  return is_due ? slot_in(pool_.options.checkpoint_indices, tokens / every - 1) : -1;
}

int64_t SequenceSlots::slot_in(const Tensor& indices, int64_t column) const {
  const int64_t slot = indices.rank() == 2 ? index_at(indices, n_, column) : index_at(indices, n_);
  return slot == pool_.options.pad_slot_id ? -1 : slot;
}

}  // namespace solkern
