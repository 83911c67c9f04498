// output = softmax(scale·(q_nope·ckvᵀ + q_pe·kpeᵀ))·ckv, for one query token in each sequence.
//
// A block takes 16 heads, which fill one tensor-core tile, and an equal share of all sequences'
// tokens. Each token is gathered once, and is both key and value. A warp owns a quarter of the
// columns: it sums the logits over them, trades those sums with the other warps, and keeps its
// quarter of the output in registers. A second kernel joins the sequences that several blocks
// shared.
#include "cuda/softmax.cuh"
#include "cuda/store.cuh"
#include "ops/mla_decode/cuda_gather.cuh"

namespace solkern::cuda {
namespace {

using Params = MlaKernelParams;
constexpr int kHeads = Params::kHeads;
constexpr int kWarps = kMlaThreads / kWarpSize;
constexpr int kOwnLatent = kLatentSize / kWarps;
constexpr int kOwnRotary = kRotarySize / kWarps;
using Heads = RowValues<kHeads>;

template <int kTokens, int kStages>
struct Shared {
  LatentRows<kHeads> queries;
  LatentRows<kTokens> tokens[kStages];
  Parked<Sums<kHeads, kTokens>> partial_logits[kWarps];
};

template <DType kType, int kTokens, int kStages>
class Attention {
 public:
  SOLKERN_DEVICE Attention(const Params& p, int first_head) : p_(p), first_head_(first_head) {}

  SOLKERN_DEVICE void attend(const Piece& piece) {
    start_copies(piece);
    int stage = 0;
    for (int tile = piece.first_tile; tile < piece.end_tile; ++tile) {
      const Gather<kTokens> later(p_, piece, tile + kStages);
      wait_for_copies<kStages - 1>();
      __syncthreads();
      add_tile(shared().tokens[stage], piece.sequence.tokens - tile * kTokens);
      __syncthreads();
      later.start(p_, shared().tokens[stage]);
      stage = stage + 1 < kStages ? stage + 1 : 0;
    }
  }

  SOLKERN_DEVICE void store(const Params::Results& to, int64_t index, bool is_valid) {
    const Heads totals = Heads::make(
        [&](int slot) { return is_valid ? sum_over_lanes<1, 4>(totals_[slot]) : kNaN; });
    output_.scale_rows(Heads::make([&](int slot) { return normaliser(totals[slot]); }));
    store_rows<kType>(
        output_, address_of<uint16_t>(to.output, index, first_head_) + kOwnLatent * warp_index(),
        to.output.strides[1], p_.heads - first_head_);
    if (to.lse.data == nullptr || warp_index() != 0 || lane_column() != 0) return;
    SOLKERN_UNROLL
    for (int slot = 0; slot < Heads::kCount; ++slot) {
      const int head = first_head_ + Heads::row(slot);
      if (head >= p_.heads) break;
      *address_of<float>(to.lse, index, head) = to.lse_unit * (maximum_[slot] + log2(totals[slot]));
    }
  }

 private:
  static SOLKERN_DEVICE Shared<kTokens, kStages>& shared() {
    return shared_memory<Shared<kTokens, kStages>>();
  }

  SOLKERN_DEVICE void start_copies(const Piece& piece) const {
    if (piece.first_tile == piece.end_tile) return;
    Gather<kTokens> first[kStages];
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage)
      first[stage] = {p_, piece, piece.first_tile + stage};
    const auto rows_of = [&](const View<3>& q) {
      return GlobalRows{address_of<uint16_t>(q, piece.item, first_head_), q.strides[1],
                        p_.heads - first_head_};
    };
    shared().queries.latent.template fetch<kMlaThreads>(rows_of(p_.q_nope));
    shared().queries.rotary.template fetch<kMlaThreads>(rows_of(p_.q_pe));
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage) first[stage].start(p_, shared().tokens[stage]);
  }

  SOLKERN_DEVICE Sums<kHeads, kTokens> compute_logits(const LatentRows<kTokens>& tokens) const {
    const LatentRows<kHeads>& queries = shared().queries;
    const int latent = kOwnLatent * warp_index();
    const int rotary = kOwnRotary * warp_index();
    Sums<kHeads, kTokens> own;
    add_product<kType, kOwnLatent>(own, from(queries.latent, 0, latent),
                                   from(tokens.latent, 0, latent));
    add_product<kType, kOwnRotary>(own, from(queries.rotary, 0, rotary),
                                   from(tokens.rotary, 0, rotary));
    shared().partial_logits[warp_index()].store(own);
    __syncthreads();
    Sums<kHeads, kTokens> logits = shared().partial_logits[0].load();
    SOLKERN_UNROLL
    for (int warp = 1; warp < kWarps; ++warp) logits += shared().partial_logits[warp].load();
    return logits;
  }

  SOLKERN_DEVICE void add_tile(const LatentRows<kTokens>& tokens, int count) {
    Sums<kHeads, kTokens> weights = compute_logits(tokens);
    weights.for_each([&](float& logit, Place at) {
      logit = at.column < count ? __fmul_rn(p_.scale, logit) : -kInfinity;
    });
    const Heads factors = maximum_.exponentiate(weights, Heads::all(1));
    totals_ = Heads::make([&](int slot) { return totals_[slot] * factors[slot]; });
    weights.for_each([&](float weight, Place at) { totals_[at.slot] += weight; });
    output_.scale_rows(factors);
    add_product<kType, kTokens>(output_, rounded<kType>(weights),
                                transposed(tokens.latent, 0, kOwnLatent * warp_index()));
  }

  const Params& p_;
  int first_head_;
  RunningMaximum<kHeads> maximum_;
  Heads totals_ = Heads::all(0);  // Over this lane's columns.
  Sums<kHeads, kOwnLatent> output_;
};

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
    attention.store(is_whole ? p.results : p.partial,
                    is_whole ? piece.item : partial_slot(piece.span, part),
                    piece.sequence.is_valid);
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
