#include <bit>

#include "cuda/runtime/staging.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_diagonal/cuda/kernel.h"
#include "ops/ssd_diagonal/params.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = SsdDiagonalKernelParams;

const Setting kSsdPanelsSetting("ssd_panels", {"1", "2", "4", "8"}, Bits::same);

// Each block of a group computes C·Bᵀ again, so a group is divided only to fill the card.
int64_t choose_panels_in_block(const LaunchPlan& plan, int64_t groups, int64_t panels_in_group) {
  size_t option = std::countr_zero(unsigned{Params::kMostPanels});
  while (option > 0 &&
         10 * groups * ceil_div(panels_in_group, 1 << option) < 9 * plan.device().multiprocessors) {
    --option;
  }
  return 1 << plan.choose(kSsdPanelsSetting, option);
}

void launch(LaunchPlan& plan, const SsdDiagonalParams& params) {
  const SsdDiagonalArgs& args = params.args;
  const int64_t heads_in_group = params.heads / params.groups;
  const int64_t panels_in_head = ceil_div(params.head_size, Params::kPanel);
  const int64_t row_spans = ceil_div(params.length, Params::kMostRows);
  const int64_t tasks = params.batch * params.chunks * params.groups * row_spans;
  const int64_t panels_in_block =
      choose_panels_in_block(plan, tasks, heads_in_group * panels_in_head);
  const int64_t blocks_in_group = ceil_div(heads_in_group * panels_in_head, panels_in_block);

  const StagedOutput output(plan, args.output, Params::kPanel);
  plan.launch(ssd_diagonal_kernel(args.x.dtype(), params.length), tasks * blocks_in_group,
              {.x = staged(plan, args.x, Params::kPanel),
               .a = args.a,
               .b = staged(plan, args.b, Params::kPanel),
               .c = staged(plan, args.c, Params::kPanel),
               .output = output.view(),
               .chunks = static_cast<unsigned>(params.chunks),
               .groups = static_cast<unsigned>(params.groups),
               .blocks_in_group = static_cast<unsigned>(blocks_in_group),
               .row_spans = static_cast<unsigned>(row_spans),
               .length = static_cast<int>(params.length),
               .heads_in_group = static_cast<int>(heads_in_group),
               .panels_in_head = static_cast<int>(panels_in_head),
               .panels_in_block = static_cast<int>(panels_in_block),
               .state_panels = static_cast<int>(ceil_div(params.state_size, Params::kPanel))});
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const SsdDiagonalParams& params) {
  const CallShape call_shape{.dtype = params.args.x.dtype(),
                             .sizes = {{{"chunks", params.batch * params.chunks},
                                        {"length", params.length},
                                        {"heads", params.heads},
                                        {"groups", params.groups},
                                        {"head_size", params.head_size},
                                        {"state_size", params.state_size}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
