// What MLA's kernels share on the host: their parameters, their set, and the launch that merges.
#pragma once

#include "core/arithmetic.h"
#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"

namespace solkern::cuda::mla {

inline constexpr int kLatentSize = 512;
inline constexpr int kRotarySize = 64;
inline constexpr int kHeads = 16;  // A band. They fill a tensor core's tile.
// A block is one team of these warps, or two teams that share its tiles of tokens.
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpSize;

struct Results {
  View<3> output;  // [B, H, 512]
  View<2> lse;     // [B, H]
  float lse_unit;  // What an LSE in base 2 is multiplied by.
};

// The parts, or blocks for each group of heads, that share one sequence's tokens.
struct alignas(8) Span {
  int first_part;
  int parts;
};

// The results of parts, in float32: a merge of 16-bit ones would be wrong where they cancel.
struct PartialResults {
  float* outputs;  // [H, slots, 512]. Within each 16 columns, a lane's four lie side by side.
  float* lses;     // [H, slots], in base 2.
  int slots;
};

// With several query tokens, each token's heads count as further heads. Queries and outputs are
// padded to the largest latent and rotary sizes.
struct Params {
  // The lengths are on the device, so the host knows only what the page table could hold.
  int64_t most_tokens() const {
    return (pages_in_row > 0 ? batch : 1) * table_size * page_size.value();
  }

  View<3> q_nope;
  View<3> q_pe;
  View<3> ckv_cache;
  View<3> kpe_cache;
  View<1> kv_indptr;
  View<2> kv_indices;  // A row for each sequence. With kv_indptr, all rows are the same.
  View<1> kv_lens;
  Results results;
  int64_t batch;
  int64_t pages;
  // The pages that cp.async can copy with 32-bit indices and strides: all of them, or none.
  uint32_t fast_pages;
  int table_size;    // Of a row of kv_indices.
  int pages_in_row;  // The same in a block table, and otherwise 0.
  int latent_size;   // Of the cache.
  int rotary_size;
  Divisor page_size;
  int heads;
  Divisor head_groups;  // The blocks that take the same tokens.
  Divisor heads_in_token;
  int query_tokens;
  float scale;  // To logits in base 2.
  float cache_scale;

  // Each kernel's launch fills in those that it uses.
  Divisor parts{};
  PartialResults partial{};
  Span* spans = nullptr;    // [B]
  void* carries = nullptr;  // For each warp, the sums over its earlier segments of tokens.
};

constexpr bool is_float8(const Params& p) { return p.ckv_cache.dtype == DType::float8_e4m3fn; }

// An exported solution lacks the last kernel, but its tuning table may name it.
inline KernelSet<Params> kernels("mla_merge", Bits::may_differ,
                                 {"launch", "cluster", "warpgroups"});

// The kernels' costs are guesses in microseconds, as if one sequence had all the tokens.
inline constexpr double kCostOfTile = 0.6;  // For one block and 32 tokens.
inline constexpr double kCostOfMerge = 2.5;

// Sets `parts`, and takes the workspace that the merge reads.
void divide_into_parts(LaunchPlan& plan, Params& params, int64_t parts, bool has_spans = true);

// Joins the partial results. Part i leaves its result in slot i, and without `spans` they all
// belong to the one sequence. With `spans`, part i may also start a sequence that later parts
// finish, and that result is in slot i + parts.
void launch_merge(LaunchPlan& plan, const Params& params);

}  // namespace solkern::cuda::mla
