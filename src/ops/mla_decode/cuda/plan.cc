#include "cuda/runtime/staging.h"
#include "ops/mla_decode/cuda/kernel.h"
#include "ops/mla_decode/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = MlaKernelParams;

const Setting kMlaTileSetting("mla_tile", {"32x2", "16x3"});
const Setting kMlaBlocksSetting("mla_blocks", {"1", "2", "3"});
const Setting kMlaMergeSetting("mla_merge", {"launch", "cluster"});

// The larger tile, if two blocks with it fit on a multiprocessor or not even two smaller ones do.
size_t choose_tile(const LaunchPlan& plan, DType dtype) {
  const auto fit = [&](size_t tile) {
    return plan.device().blocks_that_fit(mla_attend_kernel(dtype, tile).shared_bytes);
  };
  return plan.choose(kMlaTileSetting, fit(0) < 2 && fit(1) >= 2 ? 1 : 0);
}

constexpr int64_t kTokensWorthAMerge = 128;

// The lengths are on the card, so all that is known here is what the page table could hold.
int64_t most_tokens(const MlaDecodeParams& params) {
  return params.args.kv_indices.elements() * params.page_size;
}

// It saves a launch, but one sequence may have all the tokens, and only its own cluster for them.
bool merges_in_cluster(const LaunchPlan& plan, const MlaDecodeParams& params, int64_t head_groups) {
  const int64_t blocks = params.batch * head_groups * kMlaBlocksInCluster;
  if (plan.device().code_capability < 90 || blocks > 2 * plan.device().multiprocessors)
    return false;
  const bool is_short = most_tokens(params) <= kMlaBlocksInCluster * kTokensWorthAMerge;
  const bool is_one_tile = params.batch == 1 && most_tokens(params) <= kMlaTiles[0].tokens;
  return plan.choose(kMlaMergeSetting, is_short && !is_one_tile ? 1 : 0) == 1;
}

int64_t choose_parts(const LaunchPlan& plan, const MlaDecodeParams& params, int64_t tile_tokens,
                     int64_t blocks_that_fit, int64_t head_groups) {
  if (params.batch == 1 && most_tokens(params) <= kTokensWorthAMerge) return 1;

  // A second block hides the first one's waits, but each block reads queries and writes results.
  const int64_t units = ceil_div(most_tokens(params), tile_tokens) + params.batch;
  const int64_t multiprocessors = plan.device().multiprocessors;
  const bool has_enough_for_two = blocks_that_fit > 1 && units * head_groups > 4 * multiprocessors;
  const size_t option =
      plan.choose(kMlaBlocksSetting, has_enough_for_two ? 1 : 0, (1U << blocks_that_fit) - 1);
  const int64_t blocks = static_cast<int64_t>(option + 1) * multiprocessors;
  return std::clamp<int64_t>(blocks / head_groups, 1, units);
}

void launch_in_parts(LaunchPlan& plan, const MlaDecodeParams& params, Params kernel_params) {
  const DType dtype = params.args.q_nope.dtype();
  const size_t tile = choose_tile(plan, dtype);
  const Kernel<Params> attend = mla_attend_kernel(dtype, tile);
  const int64_t parts =
      choose_parts(plan, params, kMlaTiles.at(tile).tokens,
                   plan.device().blocks_that_fit(attend.shared_bytes), kernel_params.head_groups);
  kernel_params.parts = static_cast<int>(parts);
  kernel_params.partial = {plan.take(dtype, {2 * parts, params.heads, kLatent}),
                           plan.take(DType::float32, {2 * parts, params.heads}), 1};
  kernel_params.spans = plan.take<Params::Span>(params.batch);
  plan.launch(attend, parts * kernel_params.head_groups, kernel_params);
  if (parts > 1) plan.launch(mla_merge_kernel(dtype), params.batch * params.heads, kernel_params);
}

void launch(LaunchPlan& plan, const MlaDecodeParams& params) {
  if (params.batch == 0) return;
  const MlaDecodeArgs& args = params.args;
  const int64_t head_groups = ceil_div(params.heads, Params::kHeads);
  const StagedOutput output(plan, args.output);
  const Params kernel_params{
      .q_nope = staged(plan, args.q_nope),
      .q_pe = staged(plan, args.q_pe),
      .ckv_cache = args.ckv_cache,
      .kpe_cache = args.kpe_cache,
      .kv_indptr = args.kv_indptr,
      .kv_indices = args.kv_indices,
      .kv_lens = args.kv_lens,
      .results = {output.view(), args.lse, args.lse_base == LseBase::two ? 1 : 1 / kLog2E},
      .batch = params.batch,
      .pages = params.pages,
      .table_size = static_cast<int>(args.kv_indices.elements()),
      .page_size = static_cast<int>(params.page_size),
      .heads = static_cast<int>(params.heads),
      .head_groups = static_cast<int>(head_groups),
      .scale = kLog2E * params.sm_scale,
      .has_aligned_cache = has_aligned_rows(args.ckv_cache) && has_aligned_rows(args.kpe_cache)};
  if (merges_in_cluster(plan, params, head_groups)) {
    plan.launch(mla_cluster_kernel(args.q_nope.dtype()),
                params.batch * head_groups * kMlaBlocksInCluster, kernel_params);
  } else {
    launch_in_parts(plan, params, kernel_params);
  }
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const MlaDecodeParams& params) {
  const CallShape call_shape{.dtype = params.args.q_nope.dtype(),
                             .sizes = {{{"batch", params.batch},
                                        {"heads", params.heads},
                                        {"tokens", most_tokens(params)},
                                        {"page_size", params.page_size}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
