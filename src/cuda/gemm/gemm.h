// The one matrix product behind the linear layers, and its three epilogues.
#pragma once

#include "cuda/gemm/operands.h"
#include "solkern/linear.h"

namespace solkern::cuda {

// Each epilogue has `layers`, of which kJoined at a time meet in one tile. A lane finishes kRun
// neighbouring outputs at a time, which are 16 bytes.

// target[i] = layers[i](x), as strips of 8 columns that are target[i].stride apart. Strips that are
// 8 apart make plain rows.
struct Projection {
  static constexpr int kJoined = 1;
  static constexpr int kRun = kVector;
  Layer layers[3];
  Rows targets[3];
  int row_stride;  // Within a strip.
  Norms input_norms;
};

// target = activation(layers[0](x)) ∘ layers[1](x)
struct Gated {
  static constexpr int kJoined = 2;
  static constexpr int kRun = kVector;
  Layer layers[2];
  Rows target;
  Norms input_norms;
  Activation activation;
};

// target = layers[0](x) + residual, in any dtypes. The residual is optional, and may be the target.
struct Residual {
  static constexpr int kJoined = 1;
  static constexpr int kRun = 4;
  Layer layers[1];
  View<2> residual;
  View<2> target;
};

// The inputs that a main loop takes at a time: 128 bytes of each row.
inline constexpr int kSlice = 64;

// The columns of tiles come in groups. A Projection has one for each layer. A Residual has one for
// each split of the inputs, and each split writes `rows` rows of its own.
template <class Epilogue>
struct GemmParams {
  Rows x;
  Epilogue epilogue;
  int rows;
  int inputs;
  int outputs;  // Of each layer.
  int slices_in_split;
  unsigned row_tiles;
  unsigned column_tiles;  // Of all groups.
  unsigned column_tiles_in_group;
};

// What is left to do when a product's inputs were split: add up the splits in their order, and give
// the sums their epilogue. There is nothing to do if `sums` is null.
struct SplitSums {
  const float* sums;  // [splits, rows, outputs], which is under 2^31 elements.
  int splits;
  int rows;
  int outputs;
  Rows x;
  Residual epilogue;
};

// Does only that, with one thread for each run.
Kernel<SplitSums> join_splits_kernel();

}  // namespace solkern::cuda
