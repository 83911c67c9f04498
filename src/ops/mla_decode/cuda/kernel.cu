// Each block attends to an equal share of all sequences' tokens. A second kernel joins the
// sequences that several blocks shared.
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/mla_decode/cuda/attend.cuh"

namespace solkern::cuda {
namespace {

using namespace mla;

// Between them the parts bring the page table into L2, while they wait for kv_indptr.
SOLKERN_DEVICE void prefetch_page_table(const Params& p, int part) {
  constexpr int kEntriesInLine = 16;
  const int64_t entry = kEntriesInLine * (part + int64_t{p.parts} * thread_index());
  if (entry < p.table_size) prefetch(p.kv_indices, entry);
}

template <DType kType, int kTokens, int kStages>
__global__ void __launch_bounds__(kMlaThreads, 3) mla_attend(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const int part = blockIdx.x / p.head_groups;
  const int first_head = blockIdx.x % p.head_groups * kHeads;
  prefetch_page_table(p, part);
  Share<kTokens>(p, part).for_each_piece([&](const Piece& piece) {
    if (part == piece.span.first_part && first_head == 0 && thread_index() == 0) {
      p.spans[piece.item] = piece.span;
    }
    Attention<kType, kTokens, kStages> attention(p, first_head);
    attention.attend(piece);
    const bool is_whole = piece.span.parts == 1;
    const Destination to{is_whole ? p.results : p.partial,
                         is_whole ? piece.item : partial_slot(piece.span, part), first_head,
                         p.heads - first_head};
    to.store_lse(attention.normalise(piece.sequence.is_valid));
    store_rows<kType>(attention.output(), to.own_columns(), to.stride(), to.heads);
  });
}

// A warp takes 64 columns. Each eight of its lanes sum every fourth part, so the order is fixed.
constexpr int kMergeThreads = kLatentSize / 64 * kWarpSize;

template <DType kType>
__global__ void __launch_bounds__(kMergeThreads) mla_merge(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const unsigned item = blockIdx.x / p.heads;
  const unsigned head = blockIdx.x % p.heads;
  const Params::Span span = p.spans[item];
  if (span.parts == 1) return;

  const int column = 64 * warp_index() + lane_index() % 8 * kVector;
  float largest = kLowest;
  float total = 0;
  Run<kVector> sum = Run<kVector>::all(0);
#pragma unroll 4
  for (int i = lane_index() / 8; i < span.parts; i += 4) {
    const int slot = partial_slot(span, span.first_part + i);
    const float lse = *address_of<float>(p.partial.lse, slot, head);
    const auto output = Run<kVector>::load(p.partial.output.data, kType,
                                           offset_of(p.partial.output, slot, head) + column);
    const float before = largest;
    largest = fmaxf(largest, lse);
    const float kept = exp2(before - largest);
    const float weight = exp2(lse - largest);
    total = kept * total + weight;
    sum = map([&](float old, float added) { return kept * old + weight * added; }, sum, output);
  }
  const float overall = maximum_over_lanes<8>(largest);
  const float weight = exp2(largest - overall);
  total = sum_over_lanes<8>(weight * total);
  const float share = weight * normaliser(total);
  sum = map([&](float own) { return sum_over_lanes<8>(share * own); }, sum);

  const Params::Results& to = p.results;
  if (lane_index() < 8) sum.store(to.output.data, kType, offset_of(to.output, item, head) + column);
  if (thread_index() == 0 && to.lse.data != nullptr) {
    *address_of<float>(to.lse, item, head) = to.lse_unit * (overall + log2(total));
  }
}

}  // namespace

Kernel<Params> mla_attend_kernel(DType dtype, size_t tile) {
  return for_16_bit_type(dtype, [&]<DType kType>() {
    return for_index<kMlaTiles.size()>(tile, []<size_t kIndex>() {
      constexpr MlaTile kTile = kMlaTiles[kIndex];
      return Kernel<Params>{mla_attend<kType, kTile.tokens, kTile.stages>, kMlaThreads,
                            sizeof(Shared<kTile.tokens, kTile.stages>)};
    });
  });
}

Kernel<Params> mla_merge_kernel(DType dtype) {
  return for_16_bit_type(dtype, []<DType kType>() {
    return Kernel<Params>{mla_merge<kType>, kMergeThreads};
  });
}

}  // namespace solkern::cuda
