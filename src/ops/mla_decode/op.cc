#include "core/checker.h"
#include "core/views.h"
#include "ops/mla_decode/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "mla_decode";
constexpr int64_t kMaxHeads = 128;

MlaDecodeParams checked(const Checker& check, const MlaDecodeArgs& args) {
  check.input("q_nope", args.q_nope, check.operand_dtypes(), {kAny, kAny, kLatent});
  const DType dtype = args.q_nope.dtype();
  const int64_t batch = args.q_nope.shape()[0];
  const int64_t heads = args.q_nope.shape()[1];
  check.range("the heads of q_nope", heads, 1, kMaxHeads);
  check.input("q_pe", args.q_pe, dtype, {batch, heads, kRotary});
  check.input("ckv_cache", args.ckv_cache, dtype, {kAny, kAny, kLatent});
  const int64_t pages = args.ckv_cache.shape()[0];
  const int64_t page_size = args.ckv_cache.shape()[1];
  check.range("the page size of ckv_cache", page_size, 1, INT32_MAX);
  check.input("kpe_cache", args.kpe_cache, dtype, {pages, page_size, kRotary});
  check.input("kv_indptr", args.kv_indptr, kIndices, {batch + 1});
  check.input("kv_indices", args.kv_indices, kIndices, {kAny});
  check.range("the length of kv_indices", args.kv_indices.elements(), 0, INT32_MAX);
  check.optional_input("kv_lens", args.kv_lens, kIndices, {batch});
  if (!args.sm_scale) check.fail("sm_scale must be given");
  check.output("output", args.output, dtype, args.q_nope.shape());
  check.optional_output("lse", args.lse, DType::float32, {batch, heads});
  return {args, batch, heads, pages, page_size, args.sm_scale.value_or(0.0F)};
}

// A fast path for contiguous int32 indices, in a loop that vectorises, since the check runs on one
// thread in every call. False means that the slow loop must look.
bool are_all_below(const Tensor& indices, int64_t begin, int64_t count, int64_t bound) {
  if (indices.dtype() != DType::int32 || indices.strides()[0] != 1 || bound > INT32_MAX)
    return false;
  const auto* values = static_cast<const uint32_t*>(indices.data());
  uint32_t outside = 0;
  for (int64_t i = begin; i < begin + count; ++i)
    outside |= values[i] >= static_cast<uint32_t>(bound) ? 1 : 0;
  return outside == 0;
}

// Only the pages that hold a sequence's tokens count: callers pad their page tables with anything.
void check_page_table(const Checker& check, const MlaDecodeParams& params) {
  const MlaDecodeArgs& args = params.args;
  check.never_falls("kv_indptr", args.kv_indptr);
  const int64_t first = index_at(args.kv_indptr, 0);
  const int64_t last = index_at(args.kv_indptr, params.batch);
  if (first < 0 || last > args.kv_indices.elements()) {
    check.fail("kv_indptr must stay within the {} entries of kv_indices, got {} to {}",
               args.kv_indices.elements(), first, last);
  }
  for (int64_t item = 0; item < params.batch; ++item) {
    const int64_t begin = index_at(args.kv_indptr, item);
    int64_t pages = index_at(args.kv_indptr, item + 1) - begin;
    if (args.kv_lens) {
      const int64_t length = index_at(args.kv_lens, item);
      if (length < 0 || length > pages * params.page_size) {
        check.fail("kv_lens[{}] must be from 0 to the {} tokens that its pages hold, got {}", item,
                   pages * params.page_size, length);
      }
      pages = ceil_div(length, params.page_size);
    }
    if (are_all_below(args.kv_indices, begin, pages, params.pages)) continue;
    for (int64_t i = begin; i < begin + pages; ++i) {
      const int64_t page = index_at(args.kv_indices, i);
      if (page < 0 || page >= params.pages) {
        check.fail("kv_indices[{}] must be one of the cache's {} pages, got {}", i, params.pages,
                   page);
      }
    }
  }
}

size_t execute(const Call& call, const MlaDecodeArgs& args) {
  const Checker check(kOp, call.context());
  const MlaDecodeParams params = checked(check, args);
  if (call.is_on_cuda()) return run_on_cuda(call, params);
  if (call.runs()) check_page_table(check, params);
  return dispatch(call.isa(), [&]<Isa kIsa>() { return mla_decode_cpu<kIsa>(call, params); });
}

}  // namespace

void mla_decode(Context& context, const MlaDecodeArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t mla_decode_workspace_size(const Context& context, const MlaDecodeArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
