// Argument checks for the ops that carry a state along each sequence.
#pragma once

#include "core/checker.h"

namespace solkern {

// `first` names the tensor whose batch this is. cu_seqlens is optional.
int64_t count_sequences(const Checker& check, const char* first, int64_t batch,
                        const Tensor& cu_seqlens);

// These two read the indices, so they must be in host memory.
void check_boundaries(const Checker& check, const char* first, int64_t tokens,
                      const Tensor& cu_seqlens);
void check_slots(const Checker& check, const Tensor& state_indices, int64_t slots,
                 bool are_written);

}  // namespace solkern
