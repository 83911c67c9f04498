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

// Whether the query tokens and the heads can be stepped through as one axis.
bool has_even_rows(const Tensor& tensor) {
  const Extents& shape = tensor.shape();
  return shape[1] == 1 || tensor.strides()[1] == shape[2] * tensor.strides()[2];
}

// Without the axis of the query tokens, whose heads follow one another.
template <int kRank>
View<kRank> by_rows(const Tensor& tensor) {
  View<kRank> view;
  if (!tensor) return view;
  view.data = const_cast<void*>(tensor.data());
  view.dtype = tensor.dtype();
  view.strides[0] = tensor.strides()[0];
  std::copy(tensor.strides().begin() + 2, tensor.strides().end(), view.strides + 1);
  return view;
}

View<3> staged_queries(LaunchPlan& plan, const Tensor& queries, int64_t size) {
  if (has_even_rows(queries)) return by_rows<3>(staged(plan, queries, size));
  const MutableTensor own = plan.take(queries.dtype(), padded_shape(queries, size));
  copy(plan, queries, own);
  return by_rows<3>(own);
}

// The tensor itself, or workspace of this shape if the kernels cannot write the tensor in place.
Tensor target_for(LaunchPlan& plan, const Tensor& tensor, const Extents& shape, bool is_aligned) {
  const bool is_usable =
      !tensor || (is_aligned && tensor.shape() == shape && has_even_rows(tensor));
  return is_usable ? tensor : plan.take(tensor.dtype(), shape);
}

void copy_back(const LaunchPlan& plan, const Tensor& target, const Tensor& tensor) {
  if (target.data() == tensor.data()) return;
  copy(plan, target,
       {const_cast<void*>(tensor.data()), tensor.dtype(), tensor.shape(), tensor.strides(),
        tensor.device()});
}

void launch(LaunchPlan& plan, const MlaDecodeParams& params) {
  if (params.batch == 0) return;
  const MlaDecodeArgs& args = params.args;
  const Tensor output =
      target_for(plan, params.output, padded_shape(params.output, mla::kLatentSize),
                 has_aligned_rows(params.output));
  const Tensor lse = target_for(plan, params.lse, params.lse.shape(), true);
  const bool is_fast = has_fast_pages(args.ckv_cache) && has_fast_pages(args.kpe_cache);
  const auto table_size = static_cast<int>(last_size(args.kv_indices));
  mla::kernels.launch(
      plan, {.q_nope = staged_queries(plan, params.q_nope, mla::kLatentSize),
             .q_pe = staged_queries(plan, params.q_pe, mla::kRotarySize),
             .ckv_cache = args.ckv_cache,
             .kpe_cache = args.kpe_cache,
             .kv_indptr = args.kv_indptr,
             .kv_indices = args.kv_indptr ? with_axis(args.kv_indices, 0) : args.kv_indices,
             .kv_lens = args.kv_lens,
             .results = {by_rows<3>(output), by_rows<2>(lse),
                         args.lse_base == LseBase::two ? 1 : 1 / kLog2E},
             .batch = params.batch,
             .pages = params.pages,
             .fast_pages = is_fast ? static_cast<uint32_t>(params.pages) : 0,
             .table_size = table_size,
             .pages_in_row = args.kv_indptr ? 0 : table_size,
             .latent_size = static_cast<int>(params.latent),
             .rotary_size = static_cast<int>(params.rotary),
             .page_size = Divisor(params.page_size),
             .heads = static_cast<int>(params.rows()),
             .head_groups = Divisor(ceil_div(params.rows(), mla::kHeads)),
             .heads_in_token = Divisor(params.heads),
             .query_tokens = static_cast<int>(params.query_tokens),
             .scale = kLog2E * params.sm_scale * args.cache_scale,
             .cache_scale = args.cache_scale});
  copy_back(plan, output, params.output);
  copy_back(plan, lse, params.lse);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const MlaDecodeParams& params) {
  const CallShape call_shape{
      .dtype = params.args.ckv_cache.dtype(),
      .sizes = {{{"batch", params.batch},
                 {"heads", params.rows()},
                 {"tokens", params.args.kv_indices.elements() * params.page_size},
                 {"page_size", params.page_size}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
