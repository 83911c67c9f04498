#pragma once

#include "call.h"
#include "solkern/state_pool.h"

namespace solkern::python {

// Python's _core.PoolOptions.
struct TorchPoolOptions {
  PoolOptions view(Call& call) const {
    return {.has_initial_state = call.view(has_initial_state),
            .num_accepted_tokens = call.view(num_accepted_tokens),
            .final_indices = call.view(final_indices),
            .checkpoint_every = checkpoint_every,
            .checkpoint_indices = call.view(checkpoint_indices),
            .pad_slot_id = pad_slot_id};
  }

  TorchTensor has_initial_state;
  TorchTensor num_accepted_tokens;
  TorchTensor final_indices;
  int64_t checkpoint_every;
  TorchTensor checkpoint_indices;
  int64_t pad_slot_id;
};

}  // namespace solkern::python
