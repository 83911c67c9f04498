#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// The base of the logarithm in a log-sum-exp (LSE).
enum class LseBase { two, e };

// Each sequence's query token attends to a paged latent cache:
//   logit = sm_scale·(q_nope·ckv + q_pe·kpe)
//   output = softmax(logits)·ckv;  lse = log Σ exp(logit)
//
// For S query tokens, which are already in the cache, the queries, output and lse have an axis S
// after B. Token i sees the first length − S + 1 + i keys. One that sees none gives 0 and −inf.
//
// The queries and output share one floating-point dtype. The caches have that dtype or
// float8_e4m3fn, or on the CPU any of 16 bits if the queries are float32. H is from 1 to 128, and S
// from 1 to 16. The latent size is 512 or 256, and the rotary size 64 or 32.
struct MlaDecodeArgs {
  Tensor q_nope{};     // [B, H, latent]
  Tensor q_pe{};       // [B, H, rotary]
  Tensor ckv_cache{};  // [pages, page size, latent]; for a joint cache, pass two slices of it
  Tensor kpe_cache{};  // [pages, page size, rotary]
  // int32 or int64. Sequence b owns the pages kv_indices[kv_indptr[b] : kv_indptr[b + 1]]. Without
  // kv_indptr, kv_indices is a block table, whose row b starts with the pages of sequence b.
  Tensor kv_indptr{};   // Optional [B + 1]
  Tensor kv_indices{};  // [any], or [B, most pages]
  Tensor kv_lens{};     // Optional [B]: tokens in each sequence. If absent, its pages are full.
                        // A block table needs it.
  std::optional<float> sm_scale{};  // Required: it depends on the model, not on these shapes.
  LseBase lse_base = LseBase::two;

  MutableTensor output{};  // [B, H, latent]
  MutableTensor lse{};     // Optional [B, H], float32
  float cache_scale = 1;   // Both caches' values are multiplied by it.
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
