#include "cuda/runtime/pool_views.h"

#include "core/state_pool.h"

namespace solkern::cuda {

PoolViews::PoolViews(const StatePool& pool)
    : sources(pool.indices),
      targets(pool.targets()),
      checkpoints(pool.options.checkpoint_indices),
      accepted(pool.options.num_accepted_tokens),
      has_state(pool.options.has_initial_state),
      slots(pool.slots),
      pad_slot(pool.options.pad_slot_id),
      most_drafts(pool.speculates() ? static_cast<int>(pool.most_drafts()) : 0),
      checkpoint_every(static_cast<unsigned>(pool.options.checkpoint_every)),
      most_checkpoints(
          checkpoint_every > 0 ? static_cast<int>(last_size(pool.options.checkpoint_indices)) : 0),
      has_other_targets(pool.is_written && (pool.speculates() || pool.options.final_indices)),
      is_read(pool.is_read),
      is_written(pool.is_written) {}

}  // namespace solkern::cuda
