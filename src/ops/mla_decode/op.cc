#include <cmath>

#include "core/checker.h"
#include "core/views.h"
#include "ops/mla_decode/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "mla_decode";
constexpr int64_t kMaxHeads = 128;
constexpr int64_t kMaxQueryTokens = 16;

Extents with_last_size(Extents shape, int64_t size) {
  shape[shape.rank() - 1] = size;
  return shape;
}

// The last axis must be `largest` or half of it.
void check_last_size(const Checker& check, const char* name, const Tensor& tensor,
                     int64_t largest) {
  if (last_size(tensor) != largest && last_size(tensor) != largest / 2) {
    check.fail("{} must have a last axis of {} or {}, got shape {}", name, largest, largest / 2,
               to_string(tensor.shape()));
  }
}

void check_page_table_shapes(const Checker& check, const MlaDecodeArgs& args, int64_t batch) {
  check.optional_input("kv_lens", args.kv_lens, kIndices, {batch});
  if (args.kv_indptr || args.kv_indices.rank() != 2) {
    check.input("kv_indptr", args.kv_indptr, kIndices, {batch + 1});
    check.input("kv_indices", args.kv_indices, kIndices, {kAny});
  } else {
    check.input("kv_indices", args.kv_indices, kIndices, {batch, kAny});
    if (!args.kv_lens) check.fail("kv_lens must be given with a block table");
  }
  check.range("the length of kv_indices", args.kv_indices.elements(), 0, INT32_MAX);
}

MlaDecodeParams checked(const Checker& check, const MlaDecodeArgs& args) {
  const bool has_tokens = args.q_nope.rank() == 4;
  check.input("q_nope", args.q_nope, check.operand_dtypes(),
              has_tokens ? any_shape_like(args.q_nope) : Extents{kAny, kAny, kAny});
  check_last_size(check, "q_nope", args.q_nope, kMaxLatent);
  const DType dtype = args.q_nope.dtype();
  const Extents& shape = args.q_nope.shape();
  const int64_t heads = shape[has_tokens ? 2 : 1];
  check.range("the heads of q_nope", heads, 1, kMaxHeads);
  if (has_tokens) check.range("the tokens of q_nope", shape[1], 1, kMaxQueryTokens);
  check.input("q_pe", args.q_pe, dtype, with_last_size(shape, kAny));
  check_last_size(check, "q_pe", args.q_pe, kMaxRotary);
  const int64_t latent = last_size(args.q_nope);
  const int64_t rotary = last_size(args.q_pe);

  const DTypes cached = (dtype == DType::float32 ? kFloats : DTypes(dtype)) | DType::float8_e4m3fn;
  check.input("ckv_cache", args.ckv_cache, cached, {kAny, kAny, latent});
  const int64_t pages = args.ckv_cache.shape()[0];
  const int64_t page_size = args.ckv_cache.shape()[1];
  check.range("the page size of ckv_cache", page_size, 1, INT32_MAX);
  check.input("kpe_cache", args.kpe_cache, args.ckv_cache.dtype(), {pages, page_size, rotary});
  check_page_table_shapes(check, args, shape[0]);
  if (!args.sm_scale) check.fail("sm_scale must be given");
  if (!std::isfinite(args.cache_scale))
    check.fail("cache_scale must be finite, got {}", args.cache_scale);
  check.output("output", args.output, dtype, shape);
  check.optional_output("lse", args.lse, DType::float32,
                        Extents(std::span(shape.begin(), shape.end() - 1)));

  const auto by_token = [&](const Tensor& tensor) {
    return has_tokens ? tensor : with_axis(tensor, 1);
  };
  return {.args = args,
          .q_nope = by_token(args.q_nope),
          .q_pe = by_token(args.q_pe),
          .output = by_token(args.output),
          .lse = by_token(args.lse),
          .batch = shape[0],
          .query_tokens = has_tokens ? shape[1] : 1,
          .heads = heads,
          .latent = latent,
          .rotary = rotary,
          .pages = pages,
          .page_size = page_size,
          .sm_scale = args.sm_scale.value_or(0.0F)};
}

// A fast path for contiguous int32 indices, in a loop that vectorises, since the check runs on one
// thread in every call. False means that the slow loop must look.
bool are_all_below(const Matrix& indices, int64_t count, int64_t bound) {
  if (indices.dtype != DType::int32 || !indices.has_contiguous_rows() || bound > INT32_MAX)
    return false;
  const auto* values = reinterpret_cast<const uint32_t*>(indices.data);
  uint32_t outside = 0;
  for (int64_t i = 0; i < count; ++i) outside |= values[i] >= static_cast<uint32_t>(bound) ? 1 : 0;
  return outside == 0;
}

void check_kv_indptr(const Checker& check, const MlaDecodeArgs& args) {
  check.never_falls("kv_indptr", args.kv_indptr);
  const int64_t first = index_at(args.kv_indptr, 0);
  const int64_t last = index_at(args.kv_indptr, args.kv_indptr.elements() - 1);
  if (first < 0 || last > args.kv_indices.elements()) {
    check.fail("kv_indptr must stay within the {} entries of kv_indices, got {} to {}",
               args.kv_indices.elements(), first, last);
  }
}

// Only the pages that hold a sequence's tokens count: callers pad their page tables with anything.
void check_page_table(const Checker& check, const MlaDecodeParams& params) {
  const MlaDecodeArgs& args = params.args;
  if (args.kv_indptr) check_kv_indptr(check, args);
  for (int64_t item = 0; item < params.batch; ++item) {
    const PageList list = params.pages_of(item);
    const int64_t length = params.length_of(item);
    if (length < 0 || length > list.count * params.page_size) {
      check.fail("kv_lens[{}] must be from 0 to the {} tokens that its pages hold, got {}", item,
                 list.count * params.page_size, length);
    }
    const int64_t pages = ceil_div(length, params.page_size);
    if (are_all_below(list.entries, pages, params.pages)) continue;
    for (int64_t i = 0; i < pages; ++i) {
      const int64_t page = index_at(list.entries, i);
      if (page >= 0 && page < params.pages) continue;
      check.fail("kv_indices[{}] must be one of the cache's {} pages, got {}",
                 args.kv_indptr ? format_text("{}", index_at(args.kv_indptr, item) + i)
                                : format_text("{}, {}", item, i),
                 params.pages, page);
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
