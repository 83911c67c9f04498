// output = softmax(scale·Q·Kᵀ + mask)·V, for any number of keys.
//
// A block takes one head and a tile of queries, and tiles of keys and values stream through a ring
// in shared memory. A warp keeps its queries, its scores and its output in registers.
//
// Any shift gives the same softmax as long as no weight overflows. So a tile first tries the shifts
// of the tile before, and then needs no maximum and no rescaling of the output. If a weight does
// overflow, the warp computes the tile again with shifts from its true maxima.
#include "cuda/attention/head.cuh"
#include "cuda/attention/segments.cuh"

namespace solkern::cuda {
namespace {

constexpr int kKeys = 64;

template <DType kType, int kSize>
class StreamedKeys {
  using Head = AttentionHead<kType, kSize, kKeys>;
  using Queries = typename Head::Queries;
  // At head size 24 a B200's mma.sync is as busy as its special function units, and its lanes add
  // two floats at once. float16 can afford the rounding.
  static constexpr bool kLanesAdd = kHasPairedFloats && kSize <= 24 && kType == DType::float16;
  using Weights =
      TileWeights<kType, Head::kRows, kKeys, kLanesAdd ? Totals::by_lanes : Totals::by_product>;
  using KeysAndValues = typename Head::KeysAndValues;
  // Narrow heads are short of instructions, so two of their tiles share a fetch and a barrier.
  static constexpr int kTilesInStage = kSize <= 24 ? 2 : 1;
  static constexpr int kKeysInStage = kTilesInStage * kKeys;
  static constexpr int kStages = kSize == 40 ? 3 : 2;

 public:
  static constexpr int kQueries = kAttentionWarps * Head::kRows;
  static constexpr int kBlocksOnMultiprocessor = Head::kBlocksOnMultiprocessor;

  struct Shared {
    KeysAndValues tiles[kStages * kTilesInStage];
    typename Head::OutputRows staging;
  };

  using Carried = EarlierSegments<Head::kRows, kSize>;

  // Half the threads copy a key each, and the others its value.
  SOLKERN_DEVICE explicit StreamedKeys(const AttentionParams& p)
      : p_(p),
        head_(p),
        own_row_(head_.strips(threadIdx.x < kKeys ? p.k : p.v, p.keys) +
                 threadIdx.x % kKeys * kVector) {}

  SOLKERN_DEVICE void attend() {
    for (int stage = 0; stage < kStages - 1; ++stage) fetch(stage * kKeysInStage);
    const int first_query = head_.first_query() + Head::kRows * warp_index();
    q_ = head_.load_queries(first_query, p_.queries);
    scales_ = head_.scales().of_logits(head_.scales().load_of_queries(first_query, p_.queries));
    for (int first = 0;; first += kKeysInSegment) {
      add_segment(first, min(first + kKeysInSegment, p_.keys));
      if (first > 0) carried().add_to(output_, running_);
      if (first + kKeysInSegment >= p_.keys) break;
      carried().store(output_, running_);
    }
    head_.store(output_, Weights::joined(running_.totals), first_query, p_.queries,
                shared().staging);
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  SOLKERN_DEVICE uint32_t address_of_tile(unsigned first_key) const {
    return ring_ + first_key % (kStages * kKeysInStage) * uint32_t{sizeof(KeysAndValues) / kKeys};
  }

  SOLKERN_DEVICE void fetch(int first_key) {
    if (first_key < p_.keys) {
      const uint32_t to = address_of_tile(first_key) + own_offset_;
      const int keys = p_.keys - first_key - thread_index() % kKeys;
      const uint16_t* from = own_row_;
      SOLKERN_UNROLL
      for (int strip = 0; strip < kSize / kVector; ++strip, from += p_.k.stride) {
        const int keys_in_strip = opaque(head_.has_strip(strip) ? keys : 0);
        SOLKERN_UNROLL
        for (int tile = 0; tile < kTilesInStage; ++tile) {
          copy_async(to + tile * sizeof(KeysAndValues) + strip * kKeys * sizeof(uint4),
                     from + tile * kKeys * kVector, tile * kKeys < keys_in_strip);
        }
      }
      own_row_ += kKeysInStage * kVector;
    }
    commit_copies();
  }

  // The first time that it meets a stage, it waits for the stage and refills the one before.
  SOLKERN_DEVICE const KeysAndValues& tile_at(int first_key) {
    if (first_key == arrived_keys_) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      fetch(first_key + (kStages - 1) * kKeysInStage);
      arrived_keys_ += kKeysInStage;
    }
    return *static_cast<const KeysAndValues*>(__cvta_shared_to_generic(address_of_tile(first_key)));
  }

  SOLKERN_DEVICE void add_segment(int key, int end) {
    output_ = {};
    running_ = {};
    // Tiles before this have no mask.
    const int plain_end = opaque(p_.key_mask.data == nullptr ? min(p_.keys - kKeys + 1, end) : 0);
    while (key < end) {
      add_raising_shifts(tile_at(key), key);
      do key += kKeys;
      while (key < plain_end && add_keeping_shifts(tile_at(key)));
    }
  }

  SOLKERN_DEVICE void add_raising_shifts(const KeysAndValues& tile, int first_key) {
    const Queries before = running_.shifts;
    auto scores = head_.scores(q_, tile);
    const auto weights = head_.template weigh<Weights>(scores, scales_, first_key, running_.shifts);
    if (first_key % kKeysInSegment != 0) output_.scale_rows(running_.rescale_from(before));
    add(weights, tile);
  }

  // Adds nothing and returns false if a weight overflows. A quarter of the exponentials by
  // polynomial evens out the special function units and the issue of instructions.
  SOLKERN_DEVICE bool add_keeping_shifts(const KeysAndValues& tile) {
    constexpr auto kShare = Head::kUsesPolynomial ? Polynomial::last_rows : Polynomial::none;
    const auto weights =
        Weights::template of<kShare>(head_.scores(q_, tile), {scales_, running_.shifts});
    if (weights.overflows()) return false;
    add(weights, tile);
    return true;
  }

  SOLKERN_DEVICE void add(const Weights& weights, const KeysAndValues& tile) {
    running_.add(weights.totals());
    add_product<kType, kKeys>(output_, weights.weights, transposed(tile.v));
  }

  SOLKERN_DEVICE Carried& carried() const {
    return static_cast<Carried*>(
        p_.carries)[int64_t{opaque(blockIdx.x)} * kAttentionWarps + warp_index()];
  }

  const AttentionParams& p_;
  Head head_;
  const uint16_t* own_row_;  // In the next stage to fetch.
  uint32_t own_offset_ =
      opaque(threadIdx.x / kKeys * sizeof(KeysAndValues::k) + threadIdx.x % kKeys * sizeof(uint4));
  // An address in shared memory, which the loop then need not work out.
  uint32_t ring_ = opaque(shared_address(shared().tiles));
  int arrived_keys_ = 0;
  Operand<Head::kRows, kSize> q_;
  Queries scales_;
  RunningTotals<Head::kRows> running_;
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
