#include "timing/bound.h"

#include <algorithm>

#include "problems/generate.h"
#include "problems/gpu.h"

// Weak, since a program for a real GPU links no simulator, and never calls these.
// NOLINTBEGIN(readability-redundant-declaration)
namespace ptxsim {
[[gnu::weak]] void start_bound(std::optional<int64_t> sampled_blocks);
[[gnu::weak]] Bound take_bound();
}  // namespace ptxsim
// NOLINTEND(readability-redundant-declaration)

namespace solkern::eval {

std::optional<ptxsim::Bound> call_with_bound(const Context& context, FunctionRef<void()> call) {
  if (!is_simulated(context)) {
    call();
    return std::nullopt;
  }
  ptxsim::start_bound();
  call();
  return ptxsim::take_bound();
}

ptxsim::Bound estimate_bound(Context& context, const Problem& problem, const Case& which,
                             uint64_t seed, int64_t sampled_blocks) {
  Tensors tensors = generate(problem, sizes_of(problem, which), seed);
  const std::unique_ptr<Placement> placement = place(context, tensors);
  const BoundCall call = bind_to_fresh_outputs(problem, *placement);
  const Workspace workspace = placement->workspace(call.workspace_size(context));
  ptxsim::start_bound(sampled_blocks);
  call.run(context, workspace);
  return ptxsim::take_bound();
}

bool is_estimate(const ptxsim::Bound& bound) {
  return std::any_of(bound.launches.begin(), bound.launches.end(),
                     [](const ptxsim::LaunchBound& one) { return one.blocks_run < one.blocks; });
}

}  // namespace solkern::eval
