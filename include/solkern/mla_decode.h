#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// The base of the logarithm in a log-sum-exp (LSE).
enum class LseBase { two, e };

// One query token for each sequence attends to a paged latent cache:
//   logit = sm_scale·(q_nope·ckv + q_pe·kpe);  output = softmax(logits)·ckv;  lse = log Σ
//   exp(logit).
// A sequence with no tokens gives output 0 and LSE −inf.
//
// The queries, the caches and output share one floating-point dtype. H is from 1 to 128.
struct MlaDecodeArgs {
  Tensor q_nope{};     // [B, H, 512]
  Tensor q_pe{};       // [B, H, 64]
  Tensor ckv_cache{};  // [pages, page size, 512]; for a joint cache, pass two slices of it
  Tensor kpe_cache{};  // [pages, page size, 64]
  // int32 or int64. Sequence b owns the pages kv_indices[kv_indptr[b] : kv_indptr[b + 1]].
  Tensor kv_indptr{};   // [B + 1]
  Tensor kv_indices{};  // [any]
  Tensor kv_lens{};     // Optional [B]: tokens in each sequence. If absent, its pages are full.
  std::optional<float> sm_scale{};  // Required: it depends on the model, not on these shapes.
  LseBase lse_base = LseBase::two;

  MutableTensor output{};  // [B, H, 512]
  MutableTensor lse{};     // Optional [B, H], float32
};

SOLKERN_API void mla_decode(Context& context, const MlaDecodeArgs& args, Workspace workspace = {});
SOLKERN_API size_t mla_decode_workspace_size(const Context& context, const MlaDecodeArgs& args);

// Joins the results of attention over P disjoint sets of keys into the result over all of them.
// A part whose LSE is −inf or +inf is ignored, whatever its output holds. It needs no workspace.
struct MergeAttentionArgs {
  Tensor outputs{};  // [P, B, H, D], any floating-point dtype
  Tensor lses{};     // [P, B, H], float32
  LseBase lse_base = LseBase::two;

  MutableTensor output{};  // [B, H, D], any floating-point dtype
  MutableTensor lse{};     // Optional [B, H], float32
};

SOLKERN_API void merge_attention(Context& context, const MergeAttentionArgs& args);

}  // namespace solkern
