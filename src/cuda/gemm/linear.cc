#include "cuda/gemm/linear.h"

#include "cuda/gemm/kernels.h"

namespace solkern::cuda {
namespace {

// `groups` is how many sets of kJoined layers the epilogue has.
template <class Epilogue>
GemmCall<Epilogue> call_of(const Conversion& conversion, const Activations& x, int64_t outputs,
                           int64_t groups, const Epilogue& epilogue) {
  return {.dtype = conversion.operand_dtype(),
          .x = x.rows,
          .shape = {.rows = x.count,
                    .inputs = x.columns,
                    .outputs = outputs,
                    .joined = Epilogue::kJoined,
                    .groups = groups,
                    .can_split = std::is_same_v<Epilogue, Residual>},
          .epilogue = epilogue};
}

template <class Epilogue>
void launch(const LaunchPlan& plan, const GemmKernels<Epilogue>& kernels,
            const GemmCall<Epilogue>& call) {
  const GemmKernel<Epilogue>& kernel = kernels.choose(plan, call);
  kernel.launch(plan, call, choose_tiling(plan, call.shape, kernel.tile));
}

// The last `outputs` of a product of 16-bit tensors, which has no scales.
GemmCall<Gated> tail_of(GemmCall<Gated> call, int64_t outputs) {
  const int64_t first = call.shape.outputs - outputs;
  for (Layer& layer : call.epilogue.layers) {
    layer.weight.data += first * layer.weight.stride;
    if (layer.bias.data != nullptr)
      layer.bias.data =
          static_cast<std::byte*>(layer.bias.data) + first * size_of(layer.bias.dtype);
  }
  call.epilogue.target.data += first;
  call.shape.outputs = outputs;
  return call;
}

}  // namespace

void LinearLayers::project(const Activations& x, std::span<const Weights> layers,
                           std::span<const Rows> targets, int row_stride) const {
  Projection epilogue{};
  for (size_t i = 0; i < layers.size(); ++i) {
    epilogue.layers[i] = layers[i].layer;
    epilogue.targets[i] = targets[i];
  }
  epilogue.row_stride = row_stride;
  epilogue.input_norms = x.norms;
  launch(plan_, projection_kernels,
         call_of(conversion_, x, layers[0].outputs, std::ssize(layers), epilogue));
}

Activations LinearLayers::gate(const Activations& x, const Weights& gate, const Weights& up,
                               Activation activation) const {
  const Activations hidden = conversion_.take(x.count, gate.outputs);
  const GemmCall<Gated> whole =
      call_of(conversion_, x, gate.outputs, 1,
              Gated{{gate.layer, up.layer}, hidden.rows, x.norms, activation});
  const GemmKernel<Gated>& kernel = gated_kernels.choose(plan_, whole);
  const GemmTiling tiling = choose_tiling(plan_, whole.shape, kernel.tile);
  // Later float32 weights are converted beside this launch, and use the idle multiprocessors.
  const int64_t tail =
      conversion_.is_scaled() ? 0 : outputs_in_tail(plan_.device(), whole.shape, tiling);
  GemmCall<Gated> head = whole;
  head.shape.outputs -= tail;
  kernel.launch(plan_, head, choose_tiling(plan_, head.shape, kernel.tile));
  if (tail > 0) launch(plan_, gated_tail_kernels, tail_of(whole, tail));
  return hidden;
}

SplitSums LinearLayers::add(const Activations& x, const Weights& layer, const Tensor& residual,
                            const Tensor& target) const {
  const GemmCall<Residual> whole =
      call_of(conversion_, x, layer.outputs, 1, Residual{{layer.layer}, residual, target});
  const GemmKernel<Residual>& kernel = residual_kernels.choose(plan_, whole);
  const GemmTiling tiling = choose_tiling(plan_, whole.shape, kernel.tile);
  if (tiling.splits == 1) {
    kernel.launch(plan_, whole, tiling);
    return {};
  }

  // The splits store their bare sums, and the join gives them the epilogue.
  const Tensor sums = plan_.take(DType::float32, {tiling.splits * x.count, layer.outputs});
  GemmCall<Residual> bare = whole;
  bare.x.scales = nullptr;
  bare.epilogue = {.layers = {{}}, .residual = {}, .target = sums};
  bare.epilogue.layers[0].weight = {layer.layer.weight.data, layer.layer.weight.stride, nullptr};
  kernel.launch(plan_, bare, tiling);
  return {.sums = static_cast<const float*>(sums.data()),
          .splits = static_cast<int>(tiling.splits),
          .rows = static_cast<int>(x.count),
          .outputs = static_cast<int>(layer.outputs),
          .x = whole.x,
          .epilogue = whole.epilogue};
}

void LinearLayers::join(const SplitSums& unjoined) const {
  const Kernel<SplitSums> kernel = join_splits_kernel();
  const int64_t runs = int64_t{unjoined.rows} * unjoined.outputs / Residual::kRun;
  plan_.launch(kernel, ceil_div(runs, kernel.threads), unjoined);
}

}  // namespace solkern::cuda
