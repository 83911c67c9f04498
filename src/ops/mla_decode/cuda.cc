#include "cuda/staging.h"
#include "ops/mla_decode/cuda_kernel.h"
#include "ops/mla_decode/params.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = MlaKernelParams;

// The larger tile, if two blocks with it fit on a multiprocessor or not even two smaller ones do.
size_t choose_tile(const Pass& pass, DType dtype) {
  const auto fit = [&](size_t tile) {
    return pass.card().blocks_that_fit(mla_attend_kernel(dtype, tile).shared_bytes);
  };
  return pass.tuning().choose(Knob::mla_tile, fit(0) < 2 && fit(1) >= 2 ? 1 : 0);
}

constexpr int64_t kTokensWorthAMerge = 128;

// The lengths are on the card, so all that is known here is what the page table could hold.
int64_t most_tokens(const MlaDecodeParams& params) {
  return params.args.kv_indices.elements() * params.page_size;
}

// It saves a launch, but one sequence may have all the tokens, and only its own cluster for them.
bool merges_in_cluster(const Pass& pass, const MlaDecodeParams& params, int64_t head_groups) {
  const int64_t blocks = params.batch * head_groups * kMlaBlocksInCluster;
  if (pass.card().code_capability < 90 || blocks > 2 * pass.card().multiprocessors) return false;
  const bool is_short = most_tokens(params) <= kMlaBlocksInCluster * kTokensWorthAMerge;
  const bool is_one_tile = params.batch == 1 && most_tokens(params) <= kMlaTiles[0].tokens;
  return pass.tuning().choose(Knob::mla_merge, is_short && !is_one_tile ? 1 : 0) == 1;
}

int64_t choose_parts(const Pass& pass, const MlaDecodeParams& params, int64_t tile_tokens,
                     int64_t blocks_that_fit, int64_t head_groups) {
  if (params.batch == 1 && most_tokens(params) <= kTokensWorthAMerge) return 1;

  // A second block hides the first one's waits, but each block reads queries and writes results.
  const int64_t units = ceil_div(most_tokens(params), tile_tokens) + params.batch;
  const int64_t multiprocessors = pass.card().multiprocessors;
  const bool has_enough_for_two = blocks_that_fit > 1 && units * head_groups > 4 * multiprocessors;
  const size_t option = pass.tuning().choose(Knob::mla_blocks, has_enough_for_two ? 1 : 0,
                                             (1U << blocks_that_fit) - 1);
  const int64_t blocks = static_cast<int64_t>(option + 1) * multiprocessors;
  return std::clamp<int64_t>(blocks / head_groups, 1, units);
}

void launch_in_parts(Pass& pass, const MlaDecodeParams& params, Params kernel_params) {
  const DType dtype = params.args.q_nope.dtype();
  const size_t tile = choose_tile(pass, dtype);
  const Kernel<Params> attend = mla_attend_kernel(dtype, tile);
  const int64_t parts =
      choose_parts(pass, params, kMlaTiles.at(tile).tokens,
                   pass.card().blocks_that_fit(attend.shared_bytes), kernel_params.head_groups);
  kernel_params.parts = static_cast<int>(parts);
  kernel_params.partial = {pass.take(dtype, {2 * parts, params.heads, kLatent}),
                           pass.take(DType::float32, {2 * parts, params.heads}), 1};
  kernel_params.spans = pass.take<Params::Span>(params.batch);
  pass.launch(attend, parts * kernel_params.head_groups, kernel_params);
  if (parts > 1) pass.launch(mla_merge_kernel(dtype), params.batch * params.heads, kernel_params);
}

void launch(Pass& pass, const MlaDecodeParams& params) {
  if (params.batch == 0) return;
  const MlaDecodeArgs& args = params.args;
  const int64_t head_groups = ceil_div(params.heads, Params::kHeads);
  const StagedOutput output(pass, args.output);
  const Params kernel_params{
      .q_nope = staged(pass, args.q_nope),
      .q_pe = staged(pass, args.q_pe),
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
  if (merges_in_cluster(pass, params, head_groups)) {
    pass.launch(mla_cluster_kernel(args.q_nope.dtype()),
                params.batch * head_groups * kMlaBlocksInCluster, kernel_params);
  } else {
    launch_in_parts(pass, params, kernel_params);
  }
  output.finish(pass);
}

}  // namespace

size_t mla_decode_cuda(const Call& call, const MlaDecodeParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
