// Argument checks for the ops that carry a state along each sequence.
#pragma once

#include "core/call.h"
#include "core/checker.h"

namespace solkern {

// `first` names the tensor whose batch this is. cu_seqlens is optional.
int64_t count_sequences(const Checker& check, const char* first, int64_t batch,
                        const Tensor& cu_seqlens);

// Reads the indices, so they must be in host memory.
void check_boundaries(const Checker& check, const char* first, int64_t tokens,
                      const Tensor& cu_seqlens);

// Checks that each index is below `slots` and, if the states are written, that none repeats. The
// indices must be in host memory. Returns the size of the workspace that the check takes, which is
// 0 for a pool of up to 2^18 slots. A call that only measures reads no index.
size_t check_slots(const Call& call, const Checker& check, const Tensor& state_indices,
                   int64_t slots, bool are_written);

}  // namespace solkern
