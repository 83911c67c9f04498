#include <cstdlib>

#include "cuda/runtime/staging.h"
#include "ops/mla_decode/cuda/kernels.h"
#include "ops/mla_decode/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

bool has_fast_pages(const Tensor& cache) {
  constexpr int64_t kMostStride = INT32_MAX / 2;
  return has_aligned_rows(cache) && cache.shape()[0] <= INT32_MAX &&
         std::abs(cache.strides()[0]) <= kMostStride && std::abs(cache.strides()[1]) <= kMostStride;
}

void launch(LaunchPlan& plan, const MlaDecodeParams& params) {
  if (params.batch == 0) return;
  const MlaDecodeArgs& args = params.args;
  const StagedOutput output(plan, args.output);
  const bool is_fast = has_fast_pages(args.ckv_cache) && has_fast_pages(args.kpe_cache);
  mla::kernels.launch(
      plan, {.q_nope = staged(plan, args.q_nope),
             .q_pe = staged(plan, args.q_pe),
             .ckv_cache = args.ckv_cache,
             .kpe_cache = args.kpe_cache,
             .kv_indptr = args.kv_indptr,
             .kv_indices = args.kv_indices,
             .kv_lens = args.kv_lens,
             .results = {output.view(), args.lse, args.lse_base == LseBase::two ? 1 : 1 / kLog2E},
             .batch = params.batch,
             .pages = params.pages,
             .fast_pages = is_fast ? static_cast<uint32_t>(params.pages) : 0,
             .table_size = static_cast<int>(args.kv_indices.elements()),
             .page_size = Divisor(params.page_size),
             .heads = static_cast<int>(params.heads),
             .head_groups = Divisor(ceil_div(params.heads, mla::kHeads)),
             .scale = kLog2E * params.sm_scale});
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const MlaDecodeParams& params) {
  const CallShape call_shape{
      .dtype = params.args.q_nope.dtype(),
      .sizes = {{{"batch", params.batch},
                 {"heads", params.heads},
                 {"tokens", params.args.kv_indices.elements() * params.page_size},
                 {"page_size", params.page_size}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
