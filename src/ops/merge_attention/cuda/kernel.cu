// output = Σ outputs·2^(bits·(lses − lse)) over the parts, in their order.
//
// A block takes one head of one sequence, and a thread four columns at a time. It asks for four
// parts' LSEs and elements before it uses any, so that they make one trip to memory.
#include "core/arithmetic.h"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/predicated_load.cuh"
#include "cuda/tile/elements.cuh"
#include "cuda/tile/softmax.cuh"
#include "ops/merge_attention/cuda/kernel.h"

namespace solkern::cuda {
namespace {

constexpr int kMostThreads = 256;
constexpr int kParts = 4;
constexpr int kColumns = 4;

// Bits is an unsigned integer as wide as the outputs' dtype.
template <class Bits>
class Merge {
 public:
  // This thread's columns start at `first_column`, and are a block's threads apart.
  SOLKERN_DEVICE Merge(const MergeKernelParams& p, int64_t first_column)
      : p_(p),
        item_(blockIdx.x / p.heads),
        head_(blockIdx.x % p.heads),
        first_column_(first_column) {}

  SOLKERN_DEVICE void add_parts(int64_t first) {
    float lses[kParts];
    uint32_t elements[kParts][kColumns];
    SOLKERN_UNROLL
    for (int i = 0; i < kParts; ++i) {
      const bool exists = first + i < p_.parts;
      lses[i] = exists ? *address_of<float>(p_.lses, first + i, item_, head_) : -kInfinity;
      SOLKERN_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        elements[i][j] =
            load_global_if<Bits>(exists && column(j) < p_.columns,
                                 address_of<Bits>(p_.outputs, first + i, item_, head_, column(j)));
      }
    }
    // An LSE of either infinity marks an empty part, whose output may hold anything.
    const float before = largest_;
    for (const float lse : lses) largest_ = isinf(lse) ? largest_ : fmaxf(largest_, lse);
    float total = 0;
    float sums[kColumns] = {};
    SOLKERN_UNROLL
    for (int i = 0; i < kParts; ++i) {
      if (isinf(lses[i])) continue;
      const float weight = exp2((lses[i] - largest_) * p_.bits);
      total += weight;
      SOLKERN_UNROLL
      for (int j = 0; j < kColumns; ++j)
        sums[j] += weight * p_.weight_scale * value_of(elements[i][j]);
    }
    const float factor = before == largest_ ? 1 : exp2((before - largest_) * p_.bits);
    total_.scale_and_add(factor, total);
    SOLKERN_UNROLL
    for (int j = 0; j < kColumns; ++j) sums_[j].scale_and_add(factor, sums[j]);
  }

  SOLKERN_DEVICE void store() const {
    const float factor = normaliser(total_.value() * p_.weight_scale);
    SOLKERN_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      if (column(j) >= p_.columns) break;
      store_float(factor * sums_[j].value(), p_.output, item_, head_, column(j));
    }
    if (first_column_ == 0 && p_.lse.data != nullptr) {
      *address_of<float>(p_.lse, item_, head_) =
          largest_ + log2(total_.value()) * reciprocal(p_.bits);
    }
  }

 private:
  SOLKERN_DEVICE int64_t column(int j) const { return first_column_ + j * blockDim.x; }

  SOLKERN_DEVICE float value_of(uint32_t bits) const {
    return sizeof(Bits) == sizeof(float) ? __uint_as_float(bits) : unpack(bits, p_.outputs.dtype).x;
  }

  const MergeKernelParams& p_;
  int item_;
  int head_;
  int64_t first_column_;
  float largest_ = kLowest;
  CompensatedSum total_;
  CompensatedSum sums_[kColumns];
};

template <class Bits>
__global__ void __launch_bounds__(kMostThreads)
    merge_attention(const __grid_constant__ MergeKernelParams p) {
  follow_earlier_launch();
  // The first thread finds the LSE even if there are no columns.
  for (int64_t column = thread_index(); column < p.columns || column == 0;
       column += kColumns * blockDim.x) {
    Merge<Bits> merge(p, column);
#pragma unroll 1
    for (int64_t part = 0; part < p.parts; part += kParts) merge.add_parts(part);
    merge.store();
  }
}

}  // namespace

Kernel<MergeKernelParams> merge_attention_kernel(DType dtype, int64_t columns) {
  const int64_t threads = std::clamp<int64_t>(round_up(ceil_div(columns, kColumns), kWarpSize),
                                              kWarpSize, kMostThreads);
  return {dtype == DType::float32 ? merge_attention<uint32_t> : merge_attention<uint16_t>,
          static_cast<int>(threads)};
}

}  // namespace solkern::cuda
