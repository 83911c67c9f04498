#include "cuda/gemm/linear.h"

#include "cuda/gemm/plan.h"
#include "cuda/gemm/tensor_map.h"

namespace solkern::cuda {
namespace {

const std::initializer_list<std::string_view> kTileNames = {
    "64x64", "128x128", "128x256", "wgmma128", "wgmma256", "tcgen128", "tcgen256"};
const Setting kProjectionTileSetting("projection_tile", kTileNames);
const Setting kGatedTileSetting("gated_tile", kTileNames);
const Setting kResidualTileSetting("residual_tile", kTileNames);

template <class Epilogue>
class Product {
 public:
  // `groups` is how many times over the epilogue has its kJoined layers.
  Product(const LaunchPlan& plan, DType dtype, const Activations& x, int64_t outputs,
          int64_t groups, const Epilogue& epilogue)
      : plan_(plan),
        dtype_(dtype),
        x_(x.rows),
        shape_{x.count,           x.columns, outputs,
               Epilogue::kJoined, groups,    std::is_same_v<Epilogue, Residual>},
        epilogue_(epilogue) {}

  GemmTiling tiling(const Setting& tile_setting) const {
    Options usable;
    for (size_t tile = 0; tile < kGemmTiles.size(); ++tile) usable[tile] = can_use(tile);
    return choose_tiling(plan_, tile_setting, shape_, usable);
  }

  GemmParams<Epilogue> params(const GemmTiling& tiling) const {
    return {.x = x_,
            .epilogue = epilogue_,
            .rows = static_cast<int>(shape_.rows),
            .inputs = static_cast<int>(shape_.inputs),
            .outputs = static_cast<int>(shape_.outputs),
            .slices_in_split = static_cast<int>(tiling.slices_in_split),
            .row_tiles = static_cast<unsigned>(tiling.row_tiles),
            .column_tiles = static_cast<unsigned>(tiling.column_tiles),
            .column_tiles_in_group = static_cast<unsigned>(tiling.column_tiles_in_group)};
  }

  void launch(const GemmTiling& tiling, const GemmParams<Epilogue>& params) const {
    const GemmTile& tile = kGemmTiles.at(tiling.tile);
    if (tile.loop == MainLoop::mma_sync)
      return plan_.launch(gemm_sm80_kernel<Epilogue>(dtype_, tiling.tile), tiling.tiles(), params);
    if (!plan_.launches()) return;
    PairGemmParams<Epilogue> mapped{mapped_x().in_order(tile.rows / 2), {}, params};
    for (int64_t layer = 0; layer < std::ssize(mapped.weights); ++layer) {  // All are prefetched.
      mapped.weights[layer] = layer < layers()
                                  ? mapped_weight(layer).in_runs(tile.columns / 2, Epilogue::kRun)
                                  : mapped.x;
    }
    const int64_t pairs = std::min(tiling.tiles(), ceil_div(plan_.device().multiprocessors, 2));
    plan_.launch(pair_kernel(tiling.tile), 2 * pairs, mapped);
  }

  void launch(const Setting& tile_setting) const {
    const GemmTiling chosen = tiling(tile_setting);
    launch(chosen, params(chosen));
  }

 private:
  int64_t layers() const { return shape_.groups * Epilogue::kJoined; }
  MappedMatrix mapped_x() const { return {x_, shape_.rows, shape_.inputs}; }
  MappedMatrix mapped_weight(int64_t layer) const {
    return {epilogue_.layers[layer].weight, shape_.outputs, shape_.inputs};
  }

  // Each of these main loops runs on its own architecture alone.
  PairGemmKernel<Epilogue> pair_kernel(size_t tile) const {
    const MainLoop loop = kGemmTiles.at(tile).loop;
    const std::string& architecture = plan_.device().architecture;
    if (loop == MainLoop::wgmma && architecture == "sm_90")
      return gemm_sm90_kernel<Epilogue>(dtype_, tile);
    if (loop == MainLoop::tcgen05 && architecture == "sm_100")
      return gemm_sm100_kernel<Epilogue>(dtype_, tile);
    return {};
  }

  bool can_use(size_t tile) const {
    if (kGemmTiles.at(tile).loop == MainLoop::mma_sync)
      return plan_.device().blocks_that_fit(gemm_sm80_kernel<Epilogue>(dtype_, tile).shared_bytes) >
             0;
    for (int64_t layer = 0; layer < layers(); ++layer) {
      if (!mapped_weight(layer).can_be_mapped()) return false;
    }
    return pair_kernel(tile).function != nullptr && mapped_x().can_be_mapped() && shape_.rows > 0 &&
           shape_.outputs > 0 && shape_.outputs % (4 * Epilogue::kRun) == 0;
  }

  const LaunchPlan& plan_;
  DType dtype_;
  Rows x_;
  GemmShape shape_;
  Epilogue epilogue_;
};

}  // namespace

void LinearLayers::project(const Activations& x, std::span<const Weights> layers,
                           std::span<const Rows> targets) const {
  Projection epilogue{};
  for (size_t i = 0; i < layers.size(); ++i) {
    epilogue.layers[i] = layers[i].layer;
    epilogue.targets[i] = targets[i];
  }
  epilogue.input_norms = x.norms;
  Product(plan_, conversion_.operand_dtype(), x, layers[0].outputs, std::ssize(layers), epilogue)
      .launch(kProjectionTileSetting);
}

Activations LinearLayers::gate(const Activations& x, const Weights& gate, const Weights& up,
                               Activation activation) const {
  const Activations hidden = conversion_.take(x.count, gate.outputs);
  Product(plan_, conversion_.operand_dtype(), x, gate.outputs, 1,
          Gated{{gate.layer, up.layer}, hidden.rows, x.norms, activation})
      .launch(kGatedTileSetting);
  return hidden;
}

void LinearLayers::add(const Activations& x, const Weights& layer, const Tensor& residual,
                       const Tensor& target) const {
  const DType dtype = conversion_.operand_dtype();
  const Product product(plan_, dtype, x, layer.outputs, 1,
                        Residual{{layer.layer}, residual, target});
  const GemmTiling tiling = product.tiling(kResidualTileSetting);
  const GemmParams<Residual> whole = product.params(tiling);
  if (tiling.splits == 1) return product.launch(tiling, whole);

  // The splits store their bare sums, and the join gives them the epilogue.
  const Tensor sums = plan_.take(DType::float32, {tiling.splits * x.count, layer.outputs});
  GemmParams<Residual> bare = whole;
  bare.x.scales = nullptr;
  bare.epilogue = {.layers = {{}}, .residual = {}, .target = sums};
  bare.epilogue.layers[0].weight = {layer.layer.weight.data, layer.layer.weight.stride, nullptr};
  product.launch(tiling, bare);
  const Kernel<JoinSplitsParams> join = join_splits_kernel(dtype);
  plan_.launch(join, ceil_div(x.count * layer.outputs / Residual::kRun, join.threads),
               {whole, static_cast<const float*>(sums.data()), static_cast<int>(tiling.splits)});
}

}  // namespace solkern::cuda
