// output = softmax(scale·Q·Kᵀ + mask)·V, for any number of keys.
//
// A block takes one head and a tile of queries, and tiles of keys and values stream through a ring
// in shared memory. A warp keeps its queries, its scores and its output in registers.
//
// Any shift gives the same softmax as long as no weight overflows. So a tile first tries the shifts
// of the tile before, and then needs no maximum and no rescaling of the output. If a weight does
// overflow, the warp computes the tile again with shifts from its true maxima.
#include "cuda/attention/head.cuh"
#include "cuda/tile/carry.cuh"

namespace solkern::cuda {
namespace {

constexpr int kKeys = 64;

template <DType kType, int kSize>
class StreamedKeys {
  using Head = AttentionHead<kType, kSize, kKeys>;
  using Queries = typename Head::Queries;
  using Weights = typename Head::Weights;
  using KeysAndValues = typename Head::KeysAndValues;
  static constexpr int kStages = kSize <= 40 ? 3 : 2;

 public:
  static constexpr int kQueries = kAttentionWarps * Head::kRows;
  static constexpr int kBlocksOnMultiprocessor = Head::kBlocksOnMultiprocessor;

  struct Shared {
    KeysAndValues tiles[kStages];
    typename Head::OutputRows staging;
  };

  // What a warp's earlier segments of keys came to.
  struct Carried {
    Carry<Head::kRows, kSize> output;
    Queries shifts[kWarpSize];
    Queries totals[kWarpSize];
  };

  // Half the threads copy a key each, and the others its value.
  SOLKERN_DEVICE explicit StreamedKeys(const AttentionParams& p)
      : p_(p),
        head_(p),
        own_row_(head_.strips(threadIdx.x < kKeys ? p.k : p.v, p.keys) +
                 threadIdx.x % kKeys * kVector) {}

  SOLKERN_DEVICE void attend() {
    for (int stage = 0; stage < kStages - 1; ++stage) {
      fetch(stage * kKeys, shared_address(&shared().tiles[stage]));
    }
    const int first_query = head_.first_query() + Head::kRows * warp_index();
    q_ = head_.load_queries(first_query, p_.queries);
    scales_ = head_.logit_scales(head_.load_query_scales(first_query, p_.queries));
    for (int first = 0;; first += kKeysInSegment) {
      add_segment(first, min(first + kKeysInSegment, p_.keys));
      if (first > 0) add_carried();
      if (first + kKeysInSegment >= p_.keys) break;
      store_carried();
    }
    head_.store(output_, totals_, first_query, p_.queries, shared().staging);
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  SOLKERN_DEVICE void fetch(int first_key, uint32_t stage) {
    if (first_key < p_.keys) {
      const uint32_t to = stage + own_offset_;
      const bool exists = static_cast<int>(threadIdx.x % kKeys) < p_.keys - first_key;
      const uint16_t* from = own_row_;
      SOLKERN_UNROLL
      for (int strip = 0; strip < kSize / kVector; ++strip, from += p_.k.stride) {
        copy_async(to + strip * kKeys * sizeof(uint4), from, exists && head_.has_strip(strip));
      }
      own_row_ += kKeys * kVector;
    }
    commit_copies();
  }

  // Waits for the tile at `first_key`, and refills the stage of the tile before.
  SOLKERN_DEVICE const KeysAndValues& next_tile(int first_key) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(first_key + (kStages - 1) * kKeys, stage_);
    constexpr int kBytes = sizeof(KeysAndValues);
    stage_ += stage_ == last_stage_ ? (1 - kStages) * kBytes : kBytes;
    return *static_cast<const KeysAndValues*>(__cvta_shared_to_generic(stage_));
  }

  SOLKERN_DEVICE void add_segment(int first, int end) {
    output_ = {};
    totals_ = Queries::all(0);
    shifts_ = Queries::all(kLowest);  // Not −inf, which would make NaN of a masked tile.
    // Tiles before this have no mask.
    const int plain_end = p_.key_mask.data == nullptr ? p_.keys - kKeys + 1 : 0;
    for (int first_key = first; first_key < end; first_key += kKeys) {
      const KeysAndValues& tile = next_tile(first_key);
      Weights weights;
      const bool tries = first_key > first && first_key < plain_end;
      if (tries) weights = Weights::keeping(shifts_, head_.scores(q_, tile), scales_);
      if (!tries || weights.overflows()) {
        const Queries before = shifts_;
        auto scores = head_.scores(q_, tile);
        weights = head_.weigh(scores, scales_, first_key, shifts_);
        if (first_key > first) rescale_from(before);
      }
      totals_ = Queries::make([&](int slot) { return totals_[slot] + weights.totals[slot]; });
      add_product<kType, kKeys>(output_, weights.weights, transposed(tile.v));
    }
  }

  SOLKERN_DEVICE Queries factors_from(const Queries& shifts) const {
    return Queries::make([&](int slot) { return exp2(shifts[slot] - shifts_[slot]); });
  }

  SOLKERN_DEVICE void rescale_from(const Queries& shifts) {
    const Queries factors = factors_from(shifts);
    output_.scale_rows(factors);
    totals_ = Queries::make([&](int slot) { return totals_[slot] * factors[slot]; });
  }

  SOLKERN_DEVICE Carried& carried() const {
    return static_cast<Carried*>(
        p_.carries)[int64_t{opaque(blockIdx.x)} * kAttentionWarps + warp_index()];
  }

  SOLKERN_DEVICE void store_carried() const {
    Carried& to = carried();
    to.output.store(output_);
    to.shifts[lane_index()] = shifts_;
    to.totals[lane_index()] = totals_;
  }

  SOLKERN_DEVICE void add_carried() {
    const Carried& earlier = carried();
    const Queries shifts = earlier.shifts[lane_index()];
    const Queries totals = earlier.totals[lane_index()];
    const Queries own = shifts_;
    shifts_ = Queries::make([&](int slot) { return fmaxf(own[slot], shifts[slot]); });
    rescale_from(own);
    const Queries factors = factors_from(shifts);
    earlier.output.add_to(output_, factors);
    totals_ = Queries::make([&](int slot) { return totals_[slot] + factors[slot] * totals[slot]; });
  }

  const AttentionParams& p_;
  Head head_;
  const uint16_t* own_row_;  // In the next tile to fetch.
  uint32_t own_offset_ =
      opaque(threadIdx.x / kKeys * sizeof(KeysAndValues::k) + threadIdx.x % kKeys * sizeof(uint4));
  // Addresses in shared memory, which the loop then need not work out.
  uint32_t last_stage_ = opaque(shared_address(&shared().tiles[kStages - 1]));
  uint32_t stage_ = last_stage_;
  Operand<Head::kRows, kSize> q_;
  Queries scales_;
  Queries shifts_;
  Queries totals_;
  typename Head::Output output_;
};

template <DType kType, int kSize>
__global__ void __launch_bounds__(kAttentionThreads,
                                  (StreamedKeys<kType, kSize>::kBlocksOnMultiprocessor))
    attention_streamed_keys(const __grid_constant__ AttentionParams p) {
  follow_earlier_launch();
  StreamedKeys<kType, kSize>(p).attend();
}

double cost(const DeviceInfo&, const AttentionParams& params) {
  return static_cast<double>(round_up(params.keys, kKeys));
}

void launch(LaunchPlan& plan, const AttentionParams& given) {
  for_type_and_head_size(given, [&]<DType kType, int kSize>() {
    using Attention = StreamedKeys<kType, kSize>;
    AttentionParams params = given;
    params.queries_in_block = Attention::kQueries;
    params.blocks_in_head = Divisor(ceil_div(params.queries, Attention::kQueries));
    const int64_t blocks = params.batch * params.heads.value() * params.blocks_in_head.value();
    if (params.keys > kKeysInSegment) {
      params.carries = plan.take<typename Attention::Carried>(blocks, kAttentionWarps);
    }
    plan.launch(Kernel<AttentionParams>{attention_streamed_keys<kType, kSize>, kAttentionThreads,
                                        sizeof(typename Attention::Shared)},
                blocks, params);
  });
}

const KernelRegistration kStreamedKeys(
    attention_kernels,
    {"64", [](const DeviceInfo&, const AttentionParams&) { return true; }, cost, launch});

}  // namespace
}  // namespace solkern::cuda
