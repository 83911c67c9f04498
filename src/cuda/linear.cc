#include "cuda/linear.h"

#include "cuda/gemm_plan.h"
#include "cuda/tensor_map.h"

namespace solkern::cuda {
namespace {

template <class Ending>
class Product {
 public:
  // `groups` is how many times over the ending has its kJoined layers.
  Product(const Pass& pass, DType dtype, const Activations& x, int64_t outputs, int64_t groups,
          const Ending& ending)
      : pass_(pass),
        dtype_(dtype),
        x_(x.rows),
        shape_{x.count,         x.columns, outputs,
               Ending::kJoined, groups,    std::is_same_v<Ending, Residual>},
        ending_(ending) {}

  GemmPlan plan(Knob knob) const {
    Options usable;
    for (size_t tile = 0; tile < kGemmTiles.size(); ++tile) usable[tile] = can_use(tile);
    return plan_gemm(pass_, knob, shape_, usable);
  }

  GemmParams<Ending> params(const GemmPlan& plan) const {
    return {.x = x_,
            .ending = ending_,
            .rows = static_cast<int>(shape_.rows),
            .inputs = static_cast<int>(shape_.inputs),
            .outputs = static_cast<int>(shape_.outputs),
            .slices_in_split = static_cast<int>(plan.slices_in_split),
            .row_tiles = static_cast<unsigned>(plan.row_tiles),
            .column_tiles = static_cast<unsigned>(plan.column_tiles),
            .column_tiles_in_group = static_cast<unsigned>(plan.column_tiles_in_group)};
  }

  void launch(const GemmPlan& plan, const GemmParams<Ending>& params) const {
    const GemmTile& tile = kGemmTiles.at(plan.tile);
    if (tile.loop == MainLoop::mma_sync)
      return pass_.launch(gemm_sm80_kernel<Ending>(dtype_, plan.tile), plan.tiles(), params);
    if (!pass_.launches()) return;
    PairGemmParams<Ending> mapped{mapped_x().in_order(tile.rows / 2), {}, params};
    for (int64_t layer = 0; layer < std::ssize(mapped.weights); ++layer) {  // All are prefetched.
      mapped.weights[layer] = layer < layers()
                                  ? mapped_weight(layer).in_runs(tile.columns / 2, Ending::kRun)
                                  : mapped.x;
    }
    const int64_t pairs = std::min(plan.tiles(), ceil_div(pass_.card().multiprocessors, 2));
    pass_.launch(pair_kernel(plan.tile), 2 * pairs, mapped);
  }

  void launch(Knob knob) const {
    const GemmPlan chosen = plan(knob);
    launch(chosen, params(chosen));
  }

 private:
  int64_t layers() const { return shape_.groups * Ending::kJoined; }
  MappedMatrix mapped_x() const { return {x_, shape_.rows, shape_.inputs}; }
  MappedMatrix mapped_weight(int64_t layer) const {
    return {ending_.layers[layer].weight, shape_.outputs, shape_.inputs};
  }

  // Each of these main loops runs on its own architecture alone.
  PairGemmKernel<Ending> pair_kernel(size_t tile) const {
    const MainLoop loop = kGemmTiles.at(tile).loop;
    const std::string& architecture = pass_.card().architecture;
    if (loop == MainLoop::wgmma && architecture == "sm_90")
      return gemm_sm90_kernel<Ending>(dtype_, tile);
    if (loop == MainLoop::tcgen05 && architecture == "sm_100")
      return gemm_sm100_kernel<Ending>(dtype_, tile);
    return {};
  }

  bool can_use(size_t tile) const {
    if (kGemmTiles.at(tile).loop == MainLoop::mma_sync)
      return pass_.card().blocks_that_fit(gemm_sm80_kernel<Ending>(dtype_, tile).shared_bytes) > 0;
    for (int64_t layer = 0; layer < layers(); ++layer) {
      if (!mapped_weight(layer).can_be_mapped()) return false;
    }
    return pair_kernel(tile).function != nullptr && mapped_x().can_be_mapped() && shape_.rows > 0 &&
           shape_.outputs > 0 && shape_.outputs % (4 * Ending::kRun) == 0;
  }

  const Pass& pass_;
  DType dtype_;
  Rows x_;
  GemmShape shape_;
  Ending ending_;
};

}  // namespace

void LinearLayers::project(const Activations& x, std::span<const Weights> layers,
                           std::span<const Rows> targets) const {
  Projection ending{};
  for (size_t i = 0; i < layers.size(); ++i) {
    ending.layers[i] = layers[i].layer;
    ending.targets[i] = targets[i];
  }
  ending.input_norms = x.norms;
  Product(pass_, conversion_.operand_dtype(), x, layers[0].outputs, std::ssize(layers), ending)
      .launch(Knob::projection_tile);
}

Activations LinearLayers::gate(const Activations& x, const Weights& gate, const Weights& up,
                               Activation activation) const {
  const Activations hidden = conversion_.take(x.count, gate.outputs);
  Product(pass_, conversion_.operand_dtype(), x, gate.outputs, 1,
          Gated{{gate.layer, up.layer}, hidden.rows, x.norms, activation})
      .launch(Knob::gated_tile);
  return hidden;
}

void LinearLayers::add(const Activations& x, const Weights& layer, const Tensor& residual,
                       const Tensor& target) const {
  const DType dtype = conversion_.operand_dtype();
  const Product product(pass_, dtype, x, layer.outputs, 1,
                        Residual{{layer.layer}, residual, target});
  const GemmPlan plan = product.plan(Knob::residual_tile);
  const GemmParams<Residual> whole = product.params(plan);
  if (plan.splits == 1) return product.launch(plan, whole);

  // The splits store their bare sums, and the join gives them the ending.
  const Tensor sums = pass_.take(DType::float32, {plan.splits * x.count, layer.outputs});
  GemmParams<Residual> bare = whole;
  bare.x.scales = nullptr;
  bare.ending = {.layers = {{}}, .residual = {}, .target = sums};
  bare.ending.layers[0].weight = {layer.layer.weight.data, layer.layer.weight.stride, nullptr};
  product.launch(plan, bare);
  const Kernel<JoinSplitsParams> join = join_splits_kernel(dtype);
  pass_.launch(join, ceil_div(x.count * layer.outputs / Residual::kRun, join.threads),
               {whole, static_cast<const float*>(sums.data()), static_cast<int>(plan.splits)});
}

}  // namespace solkern::cuda
