// The one matrix product behind the linear layers, and the three ways in which it ends.
#pragma once

#include "cuda/gemm/operands.h"
#include "solkern/linear.h"

namespace solkern::cuda {

// Each epilogue has `layers`, of which kJoined at a time meet in one tile. A lane finishes kRun
// neighbouring outputs at a time, which are 16 bytes.

// target[i] = layers[i](x), as strips of 8 columns that are target[i].stride apart.
struct Projection {
  static constexpr int kJoined = 1;
  static constexpr int kRun = kVector;
  Layer layers[3];
  Rows targets[3];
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

enum class MainLoop { mma_sync, wgmma, tcgen05 };

struct GemmTile {
  MainLoop loop;
  int rows;
  int columns;
  int stages;

  constexpr int blocks() const { return loop == MainLoop::mma_sync ? 1 : 2; }
};
inline constexpr std::array<GemmTile, 7> kGemmTiles = {{{MainLoop::mma_sync, 64, 64, 4},
                                                        {MainLoop::mma_sync, 128, 128, 3},
                                                        {MainLoop::mma_sync, 128, 256, 3},
                                                        {MainLoop::wgmma, 256, 128, 6},
                                                        {MainLoop::wgmma, 256, 256, 4},
                                                        {MainLoop::tcgen05, 256, 128, 8},
                                                        {MainLoop::tcgen05, 256, 256, 6}}};

// Calls `visit.template operator()<type, tile>()` for one of a main loop's tiles.
template <MainLoop kLoop, class Visitor>
auto for_type_and_tile(DType dtype, size_t tile, Visitor visit) {
  constexpr auto kIsOurs = [](const GemmTile& any) { return any.loop == kLoop; };
  constexpr size_t kFirst =
      std::find_if(kGemmTiles.begin(), kGemmTiles.end(), kIsOurs) - kGemmTiles.begin();
  constexpr size_t kCount = std::count_if(kGemmTiles.begin(), kGemmTiles.end(), kIsOurs);
  return for_16_bit_type(dtype, [&]<DType kType>() {
    return for_index<kCount>(tile - kFirst, [&]<size_t kIndex>() {
      return visit.template operator()<kType, kFirst + kIndex>();
    });
  });
}

// One block for each tile.
template <class Epilogue>
Kernel<GemmParams<Epilogue>> gemm_sm80_kernel(DType dtype, size_t tile);

// For the main loops in which a pair of blocks shares each tile.
template <class Epilogue>
struct PairGemmParams {
  TensorMap x;
  TensorMap weights[sizeof(Epilogue::layers) / sizeof(Layer)];
  GemmParams<Epilogue> gemm;
};

template <class Epilogue>
using PairGemmKernel = Kernel<PairGemmParams<Epilogue>>;

// Any number of pairs, which take the tiles in turn. There is no function if the build lacks that
// architecture.
template <class Epilogue>
PairGemmKernel<Epilogue> gemm_sm90_kernel(DType dtype, size_t tile);
template <class Epilogue>
PairGemmKernel<Epilogue> gemm_sm100_kernel(DType dtype, size_t tile);

#define SOLKERN_INSTANTIATE(kernel, Epilogue) \
  template PairGemmKernel<Epilogue> kernel(DType, size_t)
#ifdef SOLKERN_WITHOUT_PROJECTION  // For an exported solution that has none.
#define SOLKERN_FOR_EVERY_EPILOGUE(kernel) \
  SOLKERN_INSTANTIATE(kernel, Gated);      \
  SOLKERN_INSTANTIATE(kernel, Residual)
#else
#define SOLKERN_FOR_EVERY_EPILOGUE(kernel) \
  SOLKERN_INSTANTIATE(kernel, Projection); \
  SOLKERN_INSTANTIATE(kernel, Gated);      \
  SOLKERN_INSTANTIATE(kernel, Residual)
#endif

// Adds up the splits of a product in their order, and gives the sums their epilogue.
struct JoinSplitsParams {
  GemmParams<Residual> gemm;
  const float* sums;  // [splits, rows, outputs]
  int splits;
};

// One thread for each run.
Kernel<JoinSplitsParams> join_splits_kernel(DType dtype);

}  // namespace solkern::cuda
