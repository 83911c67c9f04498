// The one matrix product behind the linear layers, and the three ways in which it ends.
#pragma once

#include "cuda/operands.h"
#include "solkern/linear.h"

namespace solkern::cuda {

// Each ending has `layers`, of which kJoined at a time meet in one tile.

// target[i] = layers[i](x), as strips of 8 columns that are target[i].stride apart.
struct Projection {
  static constexpr int kJoined = 1;
  Layer layers[3];
  Rows targets[3];
  Norms input_norms;
};

// target = activation(layers[0](x)) ∘ layers[1](x)
struct Gated {
  static constexpr int kJoined = 2;
  Layer layers[2];
  Rows target;
  Norms input_norms;
  Activation activation;
};

// target = layers[0](x) + residual, in any dtypes. The residual is optional, and may be the target.
struct Residual {
  static constexpr int kJoined = 1;
  Layer layers[1];
  View<2> residual;
  View<2> target;
};

template <class Ending>
struct GemmParams {
  Rows x;
  Ending ending;
  int rows;
  int inputs;
  int outputs;  // Of each layer.
  unsigned row_tiles;
  unsigned column_tiles;  // Of all layers.
  unsigned column_tiles_in_layer;
};

struct GemmTile {
  int rows;
  int columns;
  int warp_rows;  // A warp has 64 columns.
  int stages;
};
inline constexpr std::array<GemmTile, 3> kGemmTiles = {
    {{64, 64, 16, 4}, {128, 128, 64, 3}, {128, 256, 64, 3}}};

// One block for each tile.
template <class Ending>
Kernel<GemmParams<Ending>> gemm_kernel(DType dtype, size_t tile);

}  // namespace solkern::cuda
