// The GEMM kernels of each epilogue. Each main loop's own files add its tiles to these sets. Those
// for Projection are in the transformer block's folder, since no other op needs to compile them.
#pragma once

#include "cuda/gemm/gemm.h"
#include "cuda/gemm/tiling.h"
#include "cuda/runtime/kernel_set.h"

namespace solkern::cuda {

template <class Epilogue>
struct GemmCall {
  GemmParams<Epilogue> params(const GemmTiling& tiling) const {
    return {.x = x,
            .epilogue = epilogue,
            .rows = static_cast<int>(shape.rows),
            .inputs = static_cast<int>(shape.inputs),
            .outputs = static_cast<int>(shape.outputs),
            .slices_in_split = static_cast<int>(tiling.slices_in_split),
            .row_tiles = static_cast<unsigned>(tiling.row_tiles),
            .column_tiles = static_cast<unsigned>(tiling.column_tiles),
            .column_tiles_in_group = static_cast<unsigned>(tiling.column_tiles_in_group)};
  }

  DType dtype;  // Of the operands.
  Rows x;
  GemmShape shape;
  Epilogue epilogue;
};

template <class Epilogue>
struct GemmKernel {
  std::string_view name;
  GemmTile tile;
  bool (*serves)(const DeviceInfo&, const GemmCall<Epilogue>&);
  double (*cost)(const DeviceInfo&, const GemmCall<Epilogue>&);
  void (*launch)(const LaunchPlan&, const GemmCall<Epilogue>&, const GemmTiling&);
};

template <class Epilogue>
using GemmKernels = KernelSet<GemmCall<Epilogue>, GemmKernel<Epilogue>>;

// A configuration may name these in any build. A new kernel need not be listed.
inline const std::initializer_list<std::string_view> kReleasedTileNames = {
    "64x64",    "128x128",  "128x256",  "wgmma128", "wgmma256",
    "tcgen128", "tcgen256", "tcgen512", "gemv"};
inline const Setting kWarpgroupTurnsSetting("warpgroup_turns", {"off", "on"}, Bits::same);

inline GemmKernels<Projection> projection_kernels("projection_tile", Bits::may_differ,
                                                  kReleasedTileNames);
inline GemmKernels<Gated> gated_kernels("gated_tile", Bits::may_differ, kReleasedTileNames);
// The same kernels, for the outputs that outputs_in_tail leaves over.
inline GemmKernels<Gated> gated_tail_kernels("gated_tail_tile", Bits::may_differ,
                                             kReleasedTileNames);
inline GemmKernels<Residual> residual_kernels("residual_tile", Bits::may_differ,
                                              kReleasedTileNames);

// `Own` has kTile, from which its cost follows, and the functions `serves` and `launch`.
template <class Own, class Epilogue>
KernelRegistration register_gemm(GemmKernels<Epilogue>& set, std::string_view name) {
  const auto cost = [](const DeviceInfo& device, const GemmCall<Epilogue>& call) {
    return least_cycles(device, call.shape, Own::kTile);
  };
  const auto serves = [](const DeviceInfo& device, const GemmCall<Epilogue>& call) {
    return (call.dtype != DType::float32 || Own::kTile.is_gemv) && Own::serves(device, call);
  };
  const GemmKernel<Epilogue> kernel{name, Own::kTile, serves, cost, Own::launch};
  if constexpr (std::is_same_v<Epilogue, Gated>) gated_tail_kernels.add(kernel);
  return {set, kernel};
}

}  // namespace solkern::cuda
