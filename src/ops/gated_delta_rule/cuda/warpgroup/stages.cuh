// What the roles of the warpgroup scan hand to one another in shared memory, and the order in which
// they all go through their work. scan.cu has the overview.
#pragma once

#include <cstddef>

#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "cuda/warpgroup/warpgroup.cuh"
#include "ops/gated_delta_rule/cuda/prepare.cuh"
#include "ops/gated_delta_rule/cuda/task.cuh"

namespace solkern::cuda::delta_warpgroups {

inline constexpr DType kType = DType::bfloat16;
inline constexpr int kKeySize = 128;
inline constexpr int kColumns = kWarpgroupRows;  // Value columns in a block.
inline constexpr int kPair = 2;                  // Blocks in a cluster.

struct Params : DeltaKernelParams {
  // Coordinates are (column, token, head, batch item).
  TensorMap q_map;
  TensorMap k_map;
  TensorMap v_map;
  unsigned task_count;
};

// A lower triangular matrix of a chunk, less the quarter that is all zeros.
struct Triangle {
  static constexpr int kHalf = kChunk / 2;

  // A warp stores the 16×16 block at (row, column), from that block or from its transpose.
  template <bool kTransposes>
  SOLKERN_DEVICE void put_block(int row, int column, const Fragment& block) {
    const Operand<kFragment, kFragment> source = {{{block}}};
    if (kFragment * row < kHalf) {
      put<kFragment, kTransposes>(upper, kFragment * row, kFragment * column, source);
    } else {
      put<kFragment, kTransposes>(lower, kFragment * row - kHalf, kFragment * column, source);
    }
  }

  // The blocks above the diagonal that are kept.
  SOLKERN_DEVICE void clear_corners() {
    put_block<false>(0, 1, {});
    put_block<false>(2, 3, {});
  }

  // sums (+)= a·thisᵀ, in two products.
  SOLKERN_DEVICE auto early_tokens(Sums<kChunk>& sums, LeftOperand<kChunk>& a, bool adds) const {
    return add_product_to<kType, kHalf>(columns_of<0, kHalf>(sums), a, from(upper), adds);
  }
  SOLKERN_DEVICE auto late_tokens(Sums<kChunk>& sums, LeftOperand<kChunk>& a, bool adds) const {
    return add_product_to<kType, kChunk>(columns_of<kHalf, kHalf>(sums), a, from(lower), adds);
  }

  AlignedTile<kHalf, kHalf> upper;
  AlignedTile<kHalf, kChunk> lower;
};

// What takes a chunk's residuals R to its output and to the next state.
//
// Tokens with β·|k|² of at most 1.5 magnify no error in R or X more than twofold, however alike
// their keys. Nearer to 2 a token reflects the state, and the errors of a run of them add up,
// unless each comes with a decay that keeps the sum small. So from the first token that reflects
// with little decay, R and X have a low part too. That leaves earlier tokens' bits independent of
// later ones.
struct SolvedChunk {
  static constexpr float kReflectingBeta = 1.5F;
  static constexpr float kLittleDecay = 0.866F;  // At most four tokens' squared errors then count.

  // The first such token, or kChunk.
  SOLKERN_DEVICE float first_reflection() const {
    const float(&firsts)[kBlocksInChunk] = factors.first_reflections;
    return fminf(fminf(firsts[0], firsts[1]), fminf(firsts[2], firsts[3]));
  }

  // Those that the scanner will read, from the start.
  SOLKERN_DEVICE uint32_t bytes_in_use(bool has_output) const {
    if (!has_output) return offsetof(SolvedChunk, to_output_high);
    return first_reflection() < kChunk ? sizeof(SolvedChunk) : offsetof(SolvedChunk, to_output_low);
  }

  struct {
    alignas(16) float recall[kChunk];  // For each token, the factor of K·S
    alignas(16) float query[kChunk];   // and that of Q·S.
    alignas(16) float first_reflections[kBlocksInChunk];
    float state_decay;
  } factors;
  Triangle to_update_high;  // T
  Triangle to_update_low;
  Triangle to_output_high;  // X
  Triangle to_output_low;
};

using KeyTile = AlignedTile<kChunk, kKeySize>;
using ValueTile = AlignedTile<kChunk, kColumns>;

// The rings' items are the chunks of all the block's tasks. Gates are only for those that this
// block solves, so a chunk's item there is half as large.
struct Shared {
  struct Keys {
    KeyTile k;
    KeyTile q;
  };
  static constexpr int kValueStages = 3;
  static constexpr int kTensorMemoryColumns = 416;
  static constexpr int kKeyStages = 4;
  static constexpr int kGateStages = 2;

  SOLKERN_DEVICE void set_up() {
    keys.set_up(1, kWarpgroupWarps);
    last_keys.set_up(1, 1);
    values.set_up(1, 1);
    outputs.set_up(kWarpgroupWarps, 1);
    solved.set_up(1, kPair * kWarpgroupWarps);
    gates.set_up(1, kWarpgroupWarps);
  }

  SOLKERN_DEVICE Keys& keys_of(uint32_t item) { return key_stages[keys.stage(item)]; }
  SOLKERN_DEVICE ValueTile& values_of(uint32_t item) { return value_stages[values.stage(item)]; }
  SOLKERN_DEVICE SolvedChunk& solution_of(uint32_t item) {
    return solved_stages[solved.stage(item)];
  }
  SOLKERN_DEVICE HeadScratch& gates_of(uint32_t item) { return gate_stages[gates.stage(item)]; }

  Keys key_stages[kKeyStages];
  ValueTile value_stages[kValueStages];  // Each warp's output then replaces its values.
  SolvedChunk solved_stages[kPair];      // The block of rank r fills stage r of both blocks.
  HeadScratch gate_stages[kGateStages];
  Ring<kKeyStages> keys;
  Ring<1> last_keys;  // Those of a packed sequence's last chunk, before they are cleared.
  Ring<kValueStages> values;
  Ring<kValueStages> outputs;
  Ring<kPair> solved;
  Ring<kGateStages> gates;
  // For the solver alone, and stored by columns.
  PreparedChunk::Words inverses[kBlocksInChunk];
  PreparedChunk::Words overlaps[strictly_lower_block(kBlocksInChunk, 0)];
  WarpgroupStorage<2, kTensorMemoryColumns> groups;
};

static_assert(sizeof(Shared) <= 227 * 1024);

SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
SOLKERN_DEVICE unsigned rank_in_pair() { return blockIdx.x % kPair; }
SOLKERN_DEVICE bool is_solved_here(uint32_t item) { return item % kPair == rank_in_pair(); }

// Calls visit(task, the item of its first chunk, its chunks). The tasks of a pair's blocks differ
// only in their columns, so both count the same items. A sequence of one token has no chunk: it
// takes a float32 step, as it would alone.
template <class Visitor>
SOLKERN_DEVICE void for_each_task(const Params& p, Visitor visit) {
  uint32_t item = 0;
#pragma unroll 1
  for (unsigned number = blockIdx.x; number < p.task_count; number += gridDim.x) {
    const auto task = DeltaTask::of_segment(p, number, kColumns, WarpgroupThreads::warp());
    const int64_t length = task.is_computed && task.sequence.length > 1 ? task.sequence.length : 0;
    const auto chunks = static_cast<int>((length + kChunk - 1) / kChunk);
    visit(task, item, chunks);
    item += chunks;
  }
}

// Calls visit(task, chunk, item).
template <class Visitor>
SOLKERN_DEVICE void for_each_chunk(const Params& p, Visitor visit) {
  for_each_task(p, [&](const DeltaTask& task, uint32_t first_item, int chunks) {
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      visit(task, chunk, first_item + chunk);
      __syncwarp();
    }
  });
}

}  // namespace solkern::cuda::delta_warpgroups
