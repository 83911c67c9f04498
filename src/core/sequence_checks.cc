#include "core/sequence_checks.h"

#include <algorithm>
#include <array>

#include "core/views.h"

namespace solkern {
namespace {

// With a stride of 0, a longer tensor of indices would take no memory but hours to check.
constexpr int64_t kMaxIndices = INT32_MAX;
constexpr int64_t kMaxBitmapSlots = int64_t{1} << 18;

// Two sequences in one slot would race to write it.
struct RepeatedSlots {
  const Checker& check;
  const Tensor& indices;

  [[noreturn]] void fail(int64_t slot) const {
    int64_t first = 0;
    while (index_at(indices, first) != slot) ++first;
    int64_t second = first + 1;
    while (index_at(indices, second) != slot) ++second;
    check.fail("state_indices must name each slot once, got {} at [{}] and [{}]", slot, first,
               second);
  }

  void find_with_bitmap(int64_t slots) const {
    std::array<uint64_t, kMaxBitmapSlots / 64> taken;
    std::fill_n(taken.begin(), ceil_div(slots, 64), 0);
    for (int64_t n = 0; n < indices.elements(); ++n) {
      const int64_t slot = index_at(indices, n);
      if (slot < 0) continue;
      const uint64_t bit = uint64_t{1} << slot % 64;
      if ((taken[slot / 64] & bit) != 0) fail(slot);
      taken[slot / 64] |= bit;
    }
  }
};

// For larger pools: sorts a copy of the indices in the call's workspace.
class FindBySorting {
 public:
  FindBySorting(Arena& arena, int /*threads*/, const RepeatedSlots& repeated)
      : repeated_(repeated), sorted_(arena.take<int64_t>(repeated.indices.elements())) {}

  void run() const {
    int64_t* end = sorted_;
    for (int64_t n = 0; n < repeated_.indices.elements(); ++n) {
      if (const int64_t slot = index_at(repeated_.indices, n); slot >= 0) *end++ = slot;
    }
    std::sort(sorted_, end);
    if (const int64_t* slot = std::adjacent_find(sorted_, end); slot != end) repeated_.fail(*slot);
  }

 private:
  const RepeatedSlots& repeated_;
  int64_t* sorted_;
};

}  // namespace

int64_t count_sequences(const Checker& check, const char* first, int64_t batch,
                        const Tensor& cu_seqlens) {
  if (!cu_seqlens) return batch;
  check.input("cu_seqlens", cu_seqlens, kIndices, {kAny});
  if (batch != 1) check.fail("{} must have a batch of 1 with cu_seqlens, got {}", first, batch);
  if (cu_seqlens.elements() == 0) check.fail("cu_seqlens must have an entry, got none");
  check.range("the length of cu_seqlens", cu_seqlens.elements(), 1, kMaxIndices);
  return cu_seqlens.elements() - 1;
}

void check_boundaries(const Checker& check, const char* first, int64_t tokens,
                      const Tensor& cu_seqlens) {
  const int64_t start = index_at(cu_seqlens, 0);
  const int64_t end = index_at(cu_seqlens, cu_seqlens.elements() - 1);
  if (start != 0 || end != tokens) {
    check.fail("cu_seqlens must run from 0 to the {} tokens of {}, got {} to {}", tokens, first,
               start, end);
  }
  check.never_falls("cu_seqlens", cu_seqlens);
}

size_t check_slots(const Call& call, const Checker& check, const Tensor& state_indices,
                   int64_t slots, bool are_written) {
  check.range("the length of state_indices", state_indices.elements(), 0, kMaxIndices);
  for (int64_t n = 0; n < state_indices.elements() && call.runs(); ++n) {
    const int64_t slot = index_at(state_indices, n);
    if (slot >= slots) {
      check.fail("state_indices[{}] must be below the {} slots of the state, got {}", n, slots,
                 slot);
    }
  }
  if (!are_written) return 0;
  const RepeatedSlots repeated{check, state_indices};
  if (slots > kMaxBitmapSlots) return call.launch<FindBySorting>(repeated);
  if (call.runs()) repeated.find_with_bitmap(slots);
  return 0;
}

}  // namespace solkern
