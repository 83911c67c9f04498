#include "core/sequences.h"

namespace solkern {

Sequences Sequences::checked(const Checker& check, const char* first, int64_t batch, int64_t tokens,
                             const Tensor& cu_seqlens) {
  if (!cu_seqlens) return {{}, batch, tokens};
  check.input("cu_seqlens", cu_seqlens, kIndices, {kAny});
  if (batch != 1) check.fail("{} must have a batch of 1 with cu_seqlens, got {}", first, batch);
  if (cu_seqlens.elements() == 0) check.fail("cu_seqlens must have an entry, got none");
  // With a stride of 0, a longer tensor would take no memory but hours to check.
  check.range("the length of cu_seqlens", cu_seqlens.elements(), 1, INT32_MAX);
  return {cu_seqlens, cu_seqlens.elements() - 1, tokens};
}

void Sequences::check_boundaries(const Checker& check, const char* first) const {
  if (!cu_seqlens) return;
  if (const int64_t start = index_at(cu_seqlens, 0); start != 0 || end() > tokens) {
    check.fail("cu_seqlens must run from 0 to at most the {} tokens of {}, got {} to {}", tokens,
               first, start, end());
  }
  check.never_falls("cu_seqlens", cu_seqlens);
}

}  // namespace solkern
