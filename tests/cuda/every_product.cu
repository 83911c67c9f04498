#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "cuda/warpgroup/warpgroup.cuh"
#include "every_product.h"

namespace solkern::test {
namespace {

using namespace cuda;

constexpr DType kType = DType::bfloat16;
constexpr int kGroups = EveryProduct::kGroups;
constexpr int kRows = EveryProduct::kRows;
constexpr int kWide = EveryProduct::kWide;
constexpr int kNarrow = EveryProduct::kNarrow;
constexpr int kStages = 2;
constexpr int kThreads = kGroups * kWarpgroupThreads + kWarpSize;

struct Shared {
  AlignedTile<kGroups * kRows, kWide> q;
  AlignedTile<kRows, kNarrow> n;
  AlignedTile<kRows, kWide> k[kStages];
  AlignedTile<kRows, kRows> scores[kGroups];
  AlignedTile<kNarrow, kRows> narrow[kGroups];
  Ring<1> fixed;
  Ring<kStages> keys;
  WarpgroupStorage<kGroups, 256> groups;
};

SOLKERN_DEVICE void fetch(const EveryProduct& p, Shared& shared) {
  uint64_t* barrier = shared.fixed.expect_bytes(0, sizeof(shared.q) + sizeof(shared.n));
  for (int row = 0; row < kGroups * kRows; row += kRows)
    rows_of(shared.q, row).fetch(p.q, barrier, 0, row);
  rows_of(shared.n).fetch(p.n, barrier, 0, 0);
  for (int item = 0; item < p.items; ++item) {
    auto& k = shared.k[shared.keys.stage(item)];
    shared.keys.wait_until_free(item);
    rows_of(k).fetch(p.k, shared.keys.expect_bytes(item, sizeof(k)), 0, item * kRows);
  }
}

SOLKERN_DEVICE void multiply(const EveryProduct& p, Shared& shared, Warpgroup& group) {
  const int first_row = group.index() * kRows;
  Sums<kWide> wide(group.place(0));
  LeftOperand<kRows> weights(group.place(kWide));
  shared.fixed.wait_until_filled(0);
  wide.write(Accumulator<kFragment, kWide>());
#pragma unroll 1
  for (int item = 0; item < p.items; ++item) {
    const auto& k = shared.k[shared.keys.stage(item)];
    Sums<kRows> scores(group.place(kWide + kRows / 2));
    shared.keys.wait_until_filled(item);
    group.start(set_to_product<kType, kWide>(scores, from(shared.q, first_row), from(k)));
    group.wait(scores);
    const auto own_scores = scores.read();
    weights.write(rounded<kType>(own_scores));
    put<kRows>(shared.scores[group.index()], group.first_row(), 0, rounded<kType>(own_scores));
    group.start(add_product_to<kType, kRows>(columns_of<0, 96>(wide), weights, transposed(k)));
    group.start(add_product_to<kType, 32>(columns_of<96, 32>(wide), weights, transposed(k, 0, 96)),
                add_product_to<kType, 32>(columns_of<96, 32>(wide), columns_of<32, 32>(weights),
                                          transposed(k, 32, 96)));
    group.wait(wide, weights);
    shared.keys.release(item);
    update(wide, [](auto& tile, int) { tile.for_each([](float& sum, Place) { sum = -sum; }); });
  }
  wide.read().for_each([&](float sum, Place at) {
    p.wide[(first_row + group.first_row() + at.row) * kWide + at.column] = sum;
  });

  Sums<kNarrow> narrow(group.place(0));
  Sums<kNarrow> square(group.place(kNarrow));
  group.publish();
  group.start(set_to_product<kType, kRows>(narrow, transposed(shared.scores[group.index()]),
                                           transposed(shared.n)));
  group.start(set_to_product<kType, kNarrow>(square, from(shared.n), from(shared.n)));
  group.wait<1>(narrow);
  auto total = narrow.read();
  group.wait(square);
  total += square.read();
  put<kNarrow, true>(shared.narrow[group.index()], 0, group.first_row(), rounded<kType>(total));
  group.publish();
  if (group.warp() == 0 && is_elected()) {
    rows_of(shared.narrow[group.index()]).store(p.narrow, 0, group.index() * kNarrow);
    wait_for_stores();
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    every_product(const __grid_constant__ EveryProduct p) {
  Shared& shared = shared_memory<Shared>();
  if (thread_index() == 0) {
    shared.fixed.set_up(1, 1);
    shared.keys.set_up(1, kGroups * kWarpgroupWarps);
  }
  Warpgroup::set_up(shared.groups);
  if (warpgroup_index() < kGroups) {
    Warpgroup group(shared.groups, warpgroup_index());
    multiply(p, shared, group);
    group.tear_down(shared.groups);
  } else if (is_elected()) {
    fetch(p, shared);
  }
}

const auto kRegistered = EveryProduct::kernel = {every_product, kThreads, sizeof(Shared)};

}  // namespace
}  // namespace solkern::test
