#include "cuda/linear.h"

#include "cuda/gemm.h"

namespace solkern::cuda {
namespace {

// A multiprocessor runs its tiles one after another. A tile costs its area, and its operands' way
// through shared memory and L2, which is what makes small ones dear.
int64_t cost_of(const GemmTile& tile, int64_t tiles, const Card& card) {
  constexpr int64_t kCostOfOperandRow = 48;
  return ceil_div(tiles, card.multiprocessors) *
         (int64_t{tile.rows} * tile.columns + kCostOfOperandRow * (tile.rows + tile.columns));
}

// `groups` is how many times over the ending has its kJoined layers.
template <class Ending>
void multiply(const Pass& pass, Knob knob, DType dtype, const Activations& x, int64_t outputs,
              int64_t groups, const Ending& ending) {
  const auto params_for = [&](const GemmTile& tile) {
    const int64_t in_layer = ceil_div(outputs, tile.columns / Ending::kJoined);
    return GemmParams<Ending>{.x = x.rows,
                              .ending = ending,
                              .rows = static_cast<int>(x.count),
                              .inputs = static_cast<int>(x.columns),
                              .outputs = static_cast<int>(outputs),
                              .row_tiles = static_cast<unsigned>(ceil_div(x.count, tile.rows)),
                              .column_tiles = static_cast<unsigned>(groups * in_layer),
                              .column_tiles_in_layer = static_cast<unsigned>(in_layer)};
  };
  const auto tiles_of = [](const GemmParams<Ending>& p) {
    return int64_t{p.row_tiles} * p.column_tiles;
  };

  Options usable;
  size_t cheapest = 0;
  int64_t least_cost = INT64_MAX;
  for (size_t option = 0; option < kGemmTiles.size(); ++option) {
    usable[option] =
        pass.card().blocks_that_fit(gemm_kernel<Ending>(dtype, option).shared_bytes) > 0;
    const GemmTile& tile = kGemmTiles.at(option);
    const int64_t cost = cost_of(tile, tiles_of(params_for(tile)), pass.card());
    if (!usable[option] || cost >= least_cost) continue;
    cheapest = option;
    least_cost = cost;
  }
  const size_t option = pass.tuning().choose(knob, cheapest, usable);
  const GemmParams<Ending> params = params_for(kGemmTiles.at(option));
  pass.launch(gemm_kernel<Ending>(dtype, option), tiles_of(params), params);
}

}  // namespace

void LinearLayers::project(const Activations& x, std::span<const Weights> layers,
                           std::span<const Rows> targets) const {
  Projection ending{};
  for (size_t i = 0; i < layers.size(); ++i) {
    ending.layers[i] = layers[i].layer;
    ending.targets[i] = targets[i];
  }
  ending.input_norms = x.norms;
  multiply(pass_, Knob::projection_tile, conversion_.operand_dtype(), x, layers[0].outputs,
           std::ssize(layers), ending);
}

Activations LinearLayers::gate(const Activations& x, const Weights& gate, const Weights& up,
                               Activation activation) const {
  const Activations hidden = conversion_.take(x.count, gate.outputs);
  multiply(pass_, Knob::gated_tile, conversion_.operand_dtype(), x, gate.outputs, 1,
           Gated{{gate.layer, up.layer}, hidden.rows, x.norms, activation});
  return hidden;
}

void LinearLayers::add(const Activations& x, const Weights& layer, const Tensor& residual,
                       const Tensor& target) const {
  multiply(pass_, Knob::residual_tile, conversion_.operand_dtype(), x, layer.outputs, 1,
           Residual{{layer.layer}, residual, target});
}

}  // namespace solkern::cuda
