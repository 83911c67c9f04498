#pragma once

#include <cstdint>

#include "solkern/tensor.h"

namespace solkern {

// How N sequences use the slots of a pool of states. The delta rule, Mamba-2 and the causal
// convolution each take this beside their `state_indices`, which is one of:
//
//   [N]     Sequence n starts from slot [n], and its last state goes there.
//   [N, S]  Speculation. Sequence n has at most S tokens. It starts from slot [n, accepted − 1],
//           and its state after token t goes to slot [n, t].
//
// A sequence that would start from a negative slot is padding: its output is 0 and no slot is
// touched. A state that would go to a negative slot is not stored. A slot that one sequence writes
// must not be written again, nor read by another sequence. Indices are int32 or int64.
struct PoolOptions {
  // Optional [N], boolean. Where false, the sequence starts from zero, whatever its slot holds.
  Tensor has_initial_state{};
  // Optional [N], from 1 to S, for speculation. It is 1 if absent.
  Tensor num_accepted_tokens{};
  // Optional, shaped like state_indices: where states go, if not to the slots of state_indices.
  Tensor final_indices{};
  // For prefix caching. The state after (m + 1)·checkpoint_every tokens, which is a multiple of 64,
  // also goes to slot checkpoint_indices[n, m].
  int64_t checkpoint_every = 0;
  Tensor checkpoint_indices{};  // Optional [N, M]
  int64_t pad_slot_id = -1;     // A slot that counts as negative.
};

}  // namespace solkern
