#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct MlaKernelParams {
  static constexpr int kHeads = 16;  // For one block.

  // The parts that share a sequence's tokens. If there is one, it writes the result itself.
  struct alignas(8) Span {
    int first_part;
    int parts;
  };

  // Outputs and their LSEs, as [any, H, 512] and [any, H].
  struct Results {
    View<3> output;
    View<2> lse;
    float lse_unit;  // What an LSE in base 2 is multiplied by.
  };

  View<3> q_nope;
  View<3> q_pe;
  View<3> ckv_cache;
  View<3> kpe_cache;
  View<1> kv_indptr;
  View<1> kv_indices;
  View<1> kv_lens;
  Results results;
  int64_t batch;
  int64_t pages;
  int table_size;  // Of kv_indices.
  int page_size;
  int heads;
  int head_groups;
  float scale;  // To logits in base 2.
  bool has_aligned_cache;

  // A cluster needs none of these.
  int parts = 0;
  // Two for each part: for the sequence that it continues, and for one that it leaves unfinished.
  Results partial{};
  Span* spans = nullptr;  // [B]
};

struct MlaTile {
  int tokens;
  int stages;
};
inline constexpr std::array<MlaTile, 2> kMlaTiles = {{{32, 2}, {16, 3}}};

// One block for each part and group of heads.
Kernel<MlaKernelParams> mla_attend_kernel(DType dtype, size_t tile);
// One block for each sequence and head.
Kernel<MlaKernelParams> mla_merge_kernel(DType dtype);
// Does the work of both. One cluster for each sequence and group of heads.
inline constexpr int kMlaBlocksInCluster = 8;
Kernel<MlaKernelParams> mla_cluster_kernel(DType dtype);

}  // namespace solkern::cuda
