// The four warps that move the warpgroup scan's data to and from global memory, one job each.
#pragma once

#include "ops/gated_delta_rule/cuda/warpgroup/stages.cuh"

namespace solkern::cuda::delta_warpgroups {

template <class Tile>
SOLKERN_DEVICE void fetch_chunk(Tile& tile, const TensorMap& map, uint64_t* barrier,
                                const TokenRange& tokens, int chunk, unsigned head, int column) {
  rows_of(tile).fetch(map, barrier, column, static_cast<int>(tokens.start) + kChunk * chunk,
                      static_cast<int>(head), static_cast<int>(tokens.item));
}

SOLKERN_DEVICE void clear_rows_from(KeyTile& tile, int first_row) {
  constexpr int kInRow = KeyTile::kVectorsInRow;
  auto* vectors = reinterpret_cast<uint4*>(tile.elements);
#pragma unroll 1
  for (int i = first_row * kInRow + lane_index(); i < kChunk * kInRow; i += kWarpSize) {
    SOLKERN_UNROLL
    for (unsigned panel = 0; panel < kKeySize / KeyTile::kPanel; ++panel)
      vectors[panel * kChunk * kInRow + i] = {};
  }
}

// TMA reads zeros past the end of a batch item. After a packed sequence it reads the next one's
// keys, which may be NaN and so must be cleared before the state's update multiplies them by 0.
class KeyFetcher {
 public:
  template <bool kHasOutput>
  SOLKERN_DEVICE void fetch(const Params& p, const DeltaTask& task, int chunk, uint32_t item) {
    auto& ring = shared().keys;
    const auto start = [&](auto& signalled, uint32_t as_item) {
      if (!is_elected()) return;
      uint64_t* barrier = signalled.expect_bytes(as_item, (kHasOutput ? 2 : 1) * sizeof(KeyTile));
      fetch_chunk(shared().keys_of(item).k, p.k_map, barrier, task.sequence, chunk, task.key_head,
                  0);
      if (kHasOutput)
        fetch_chunk(shared().keys_of(item).q, p.q_map, barrier, task.sequence, chunk, task.key_head,
                    0);
    };
    ring.wait_until_free(item);
    const int tokens = task.sequence.tokens_in(chunk);
    if (tokens == kChunk || p.cu_seqlens.data == nullptr) return start(ring, item);
    start(shared().last_keys, cleared_);
    shared().last_keys.wait_until_filled(cleared_++);
    clear_rows_from(shared().keys_of(item).k, tokens);
    fence_for_async_readers();
    ring.mark_filled(item);
  }

 private:
  uint32_t cleared_ = 0;
};

SOLKERN_DEVICE void fetch_values(const Params& p, const DeltaTask& task, int chunk, uint32_t item) {
  auto& ring = shared().values;
  ring.wait_until_free(item);
  if (!task.has_values(p)) return ring.mark_filled(item);
  if (!is_elected()) return;
  fetch_chunk(shared().values_of(item), p.v_map, ring.expect_bytes(item, sizeof(ValueTile)),
              task.sequence, chunk, task.head, task.first_column);
}

SOLKERN_DEVICE void fetch_gates(const Params& p, const DeltaTask& task, int chunk, uint32_t item) {
  if (!is_solved_here(item)) return;
  auto& ring = shared().gates;
  ring.wait_until_free(item / kPair);
  shared().gates_of(item / kPair).load_gates(p, task.sequence, chunk, task.head);
  ring.mark_filled(item / kPair);
}

// Plain stores, since TMA would not stop at the end of a packed sequence.
SOLKERN_DEVICE void store_output(const Params& p, const DeltaTask& task, int chunk,
                                 const ValueTile& tile) {
  constexpr int kRowsAtOnce = kWarpSize / ValueTile::kVectorsInRow;
  const int own_row = lane_index() / ValueTile::kVectorsInRow;
  const int own_column = lane_index() % ValueTile::kVectorsInRow * kVector;
  const int64_t stride = p.output.strides[1];
  uint16_t* to = task.sequence.row(p.output, int64_t{chunk} * kChunk + own_row, task.head) +
                 task.first_column + own_column;
  const int rows_left = task.sequence.tokens_in(chunk) - own_row;
#pragma unroll 1
  for (int first = 0; first < kChunk; first += kFragment) {
    uint4 vectors[kFragment / kRowsAtOnce];
    SOLKERN_UNROLL
    for (int row = 0; row < kFragment; row += kRowsAtOnce)
      vectors[row / kRowsAtOnce] =
          load_shared_vector(tile.address(first, 0, row + own_row, own_column));
    SOLKERN_UNROLL
    for (int row = 0; row < kFragment; row += kRowsAtOnce, to += kRowsAtOnce * stride) {
      if (first + row < rows_left) store_global(to, vectors[row / kRowsAtOnce]);
    }
  }
}

template <bool kHasOutput>
SOLKERN_DEVICE void move_data(const Params& p) {
  const int job = uniform_warp_index() % kWarpgroupWarps;
  KeyFetcher keys;
  for_each_chunk(p, [&](const DeltaTask& task, int chunk, uint32_t item) {
    if (job == 0) {
      keys.fetch<kHasOutput>(p, task, chunk, item);
    } else if (job == 1) {
      fetch_gates(p, task, chunk, item);
    } else if (job == 2) {
      fetch_values(p, task, chunk, item);
    } else {
      shared().outputs.wait_until_filled(item);
      if (kHasOutput) store_output(p, task, chunk, shared().values_of(item));
      fence_for_async_readers();  // TMA is the next to write what the scan wrote.
      shared().values.release(item);
    }
  });
}

}  // namespace solkern::cuda::delta_warpgroups
