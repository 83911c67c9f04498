// The state before each segment of a split sequence, in float32:  Sᵢ = Mᵢ·Sᵢ₋₁ + Bᵢ.
// split.h has the method. Place i holds Bᵢᵀ and then Mᵢᵀ, those of segment i − 1, and Sᵢᵀ replaces
// Bᵢᵀ.
//
// A block takes eight value columns of one sequence and head from segment to segment, and keeps
// them in shared memory. A thread has a quarter of one row of M in registers, and the same of the
// next M on its way.
#include "core/arithmetic.h"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/segment.cuh"
#include "ops/gated_delta_rule/cuda/split.h"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kColumns = 8;
constexpr int kParts = 4;  // Of the sum over keys.
constexpr int kOwnColumns = kColumns / kParts;

template <int kKeySize>
struct Shared {
  alignas(16) float state[kColumns][kKeySize];
  float sums[kParts][kColumns][kKeySize];
};

// A thread's part of one place.
template <int kKeySize>
struct OwnMap {
  static constexpr int kKeys = kKeySize / kParts;

  float transition[kKeys];
  float added[kOwnColumns];
};

template <int kKeySize>
__global__ void __launch_bounds__(kParts* kKeySize, 1)
    delta_chain(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const unsigned groups = p.padded_value_size / kColumns;
  const unsigned head = blockIdx.x / groups % p.value_heads;
  const unsigned n = blockIdx.x / groups / p.value_heads;
  const Segment first = p.segmentation.follows_starts
                            ? Segment::of_place(p.segmentation, p.cu_seqlens, n)
                            : Segment::of_sequence(p.segmentation, p.cu_seqlens, n);
  if (first.index != 0 || first.count <= 2) return;

  using Map = OwnMap<kKeySize>;
  auto& shared = shared_memory<Shared<kKeySize>>();
  const int key = thread_index() % kKeySize;
  const int part = thread_index() / kKeySize;
  const int own_column = blockIdx.x % groups * kColumns + part * kOwnColumns;
  const auto row_of = [&](unsigned segment, int row) {
    return address_of<float>(p.segment_states, first.first_place + segment, head, row, key);
  };
  const auto load = [&](unsigned segment) {
    Map map;
    const float* transition = row_of(segment, p.padded_value_size + part * Map::kKeys);
    SOLKERN_UNROLL
    for (int i = 0; i < Map::kKeys; ++i) map.transition[i] = transition[i * kKeySize];
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnColumns; ++i) map.added[i] = row_of(segment, own_column)[i * kKeySize];
    return map;
  };

  Map next = load(2);
  SOLKERN_UNROLL
  for (int i = 0; i < kOwnColumns; ++i)
    shared.state[part * kOwnColumns + i][key] = row_of(1, own_column)[i * kKeySize];
#pragma unroll 1
  for (unsigned segment = 2; segment < first.count; ++segment) {
    const Map map = next;
    if (segment + 1 < first.count) next = load(segment + 1);
    __syncthreads();
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const float* state = shared.state[column] + part * Map::kKeys;
      float sum = 0;
      SOLKERN_UNROLL
      for (int i = 0; i < Map::kKeys; ++i) sum = fmaf(map.transition[i], state[i], sum);
      shared.sums[part][column][key] = sum;
    }
    __syncthreads();
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnColumns; ++i) {
      float sum = map.added[i];
      SOLKERN_UNROLL
      for (const auto& of_part : shared.sums) sum += of_part[part * kOwnColumns + i][key];
      shared.state[part * kOwnColumns + i][key] = sum;
      row_of(segment, own_column)[i * kKeySize] = sum;
    }
  }
}

template <int kKeySize>
Kernel<Params> chain_kernel() {
  return {delta_chain<kKeySize>, kParts * kKeySize, sizeof(Shared<kKeySize>)};
}

}  // namespace

void launch_delta_chain(const LaunchPlan& plan, const Params& p) {
  const int64_t candidates = p.segmentation.follows_starts ? p.segmentation.places : p.sequences;
  plan.launch(p.padded_key_size() == 64 ? chain_kernel<64>() : chain_kernel<128>(),
              candidates * p.value_heads * (p.padded_value_size / kColumns), p);
}

}  // namespace solkern::cuda
