// Attention over more than kKeysInSegment keys sums each segment from zero, and joins the segments
// on the FMA units.
#pragma once

#include "cuda/tile/carry.cuh"
#include "cuda/tile/softmax.cuh"

namespace solkern::cuda {

// What a warp's queries have summed so far, beside their output.
template <int kRows>
struct RunningTotals {
  using Queries = RowValues<kRows>;

  // What sums under `earlier` shifts must be multiplied by.
  SOLKERN_DEVICE Queries factors_from(const Queries& earlier) const {
    return Queries::make([&](int slot) { return exp2(earlier[slot] - shifts[slot]); });
  }

  // Brings the totals from `earlier` shifts to the present ones, and returns the factors.
  SOLKERN_DEVICE Queries rescale_from(const Queries& earlier) {
    const Queries factors = factors_from(earlier);
    totals = Queries::make([&](int slot) { return totals[slot] * factors[slot]; });
    return factors;
  }

  SOLKERN_DEVICE void add(const Queries& more) {
    totals = Queries::make([&](int slot) { return totals[slot] + more[slot]; });
  }

  Queries shifts = Queries::all(kLowest);  // Not −inf, which would make NaN of a masked tile.
  Queries totals = Queries::all(0);
};

// What a warp's earlier segments of keys came to, in global memory.
template <int kRows, int kSize>
class EarlierSegments {
  using Queries = RowValues<kRows>;
  using Output = Accumulator<kRows, kSize>;

 public:
  SOLKERN_DEVICE void store(const Output& output, const RunningTotals<kRows>& running) {
    output_.store(output);
    running_[lane_index()] = running;
  }

  SOLKERN_DEVICE void add_to(Output& output, RunningTotals<kRows>& running) const {
    const RunningTotals<kRows> earlier = running_[lane_index()];
    const Queries own = running.shifts;
    running.shifts =
        Queries::make([&](int slot) { return fmaxf(own[slot], earlier.shifts[slot]); });
    output.scale_rows(running.rescale_from(own));
    const Queries factors = running.factors_from(earlier.shifts);
    output_.add_to(output, factors);
    running.add(Queries::make([&](int slot) { return factors[slot] * earlier.totals[slot]; }));
  }

 private:
  Carry<kRows, kSize> output_;
  RunningTotals<kRows> running_[kWarpSize];
};

}  // namespace solkern::cuda
