#include <bit>

#include "cuda/staging.h"
#include "ops/ssd_diagonal/cuda_kernel.h"
#include "ops/ssd_diagonal/params.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = SsdDiagonalKernelParams;

// Each block of a group computes C·Bᵀ again, so a group is divided only to fill the card.
int64_t choose_panels_in_block(const Pass& pass, int64_t groups, int64_t panels_in_group) {
  size_t option = std::countr_zero(unsigned{Params::kMostPanels});
  while (option > 0 &&
         10 * groups * ceil_div(panels_in_group, 1 << option) < 9 * pass.card().multiprocessors) {
    --option;
  }
  return 1 << pass.tuning().choose(Knob::ssd_panels, option);
}

void launch(Pass& pass, const SsdDiagonalParams& params) {
  const SsdDiagonalArgs& args = params.args;
  const int64_t heads_in_group = params.heads / params.groups;
  const int64_t panels_in_head = ceil_div(params.head_size, Params::kPanel);
  const int64_t row_spans = ceil_div(params.length, Params::kMostRows);
  const int64_t tasks = params.batch * params.chunks * params.groups * row_spans;
  const int64_t panels_in_block =
      choose_panels_in_block(pass, tasks, heads_in_group * panels_in_head);
  const int64_t blocks_in_group = ceil_div(heads_in_group * panels_in_head, panels_in_block);

  const StagedOutput output(pass, args.output, Params::kPanel);
  pass.launch(ssd_diagonal_kernel(args.x.dtype(), params.length), tasks * blocks_in_group,
              {.x = staged(pass, args.x, Params::kPanel),
               .a = args.a,
               .b = staged(pass, args.b, Params::kPanel),
               .c = staged(pass, args.c, Params::kPanel),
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
  output.finish(pass);
}

}  // namespace

size_t ssd_diagonal_cuda(const Call& call, const SsdDiagonalParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
