#include "core/sequence_checks.h"

#include "core/views.h"

namespace solkern {

int64_t count_sequences(const Checker& check, const char* first, int64_t batch,
                        const Tensor& cu_seqlens) {
  if (!cu_seqlens) return batch;
  check.input("cu_seqlens", cu_seqlens, kIndices, {kAny});
  if (batch != 1) check.fail("{} must have a batch of 1 with cu_seqlens, got {}", first, batch);
  if (cu_seqlens.elements() == 0) check.fail("cu_seqlens must have an entry, got none");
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

// Two sequences in one slot would race to write it. Comparing all pairs needs no memory, and costs
// far less than the sequences' updates of their states.
void check_slots(const Checker& check, const Tensor& state_indices, int64_t slots,
                 bool are_written) {
  for (int64_t n = 0; n < state_indices.elements(); ++n) {
    const int64_t slot = index_at(state_indices, n);
    if (slot >= slots) {
      check.fail("state_indices[{}] must be below the {} slots of the state, got {}", n, slots,
                 slot);
    }
    if (slot < 0 || !are_written) continue;
    for (int64_t earlier = 0; earlier < n; ++earlier) {
      if (index_at(state_indices, earlier) == slot) {
        check.fail("state_indices must name each slot once, got {} at [{}] and [{}]", slot, earlier,
                   n);
      }
    }
  }
}

}  // namespace solkern
