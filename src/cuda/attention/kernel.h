#pragma once

#include "cuda/gemm/operands.h"

namespace solkern::cuda {

struct AttentionParams {
  // As a Projection writes them: strips of 8 columns. One batch item's keys have the same scale,
  // and so do its values.
  Rows q;
  Rows k;
  Rows v;
  Rows output;       // Plain rows, with the values' scale.
  View<2> key_mask;  // [B, keys]
  int queries;       // In each batch item.
  int keys;
  unsigned heads;
  unsigned query_tiles;
  int head_size;  // A multiple of 8.
  float scale;    // To logits in base 2.
};

// A smaller head size takes the next of these.
inline constexpr std::array kAttentionHeadSizes = {24, 40, 64, 80, 128};
// The keys in a tile. The 77 tokens of a text encoder fit one of 80.
inline constexpr std::array kAttentionKeys = {64, 80};

constexpr int attention_queries_in_block(int64_t head_size) { return head_size <= 64 ? 128 : 64; }

// One block for each batch item, head and tile of queries.
template <DType kType>
Kernel<AttentionParams> attention_kernel(size_t head_size_option, size_t keys_option);

}  // namespace solkern::cuda
