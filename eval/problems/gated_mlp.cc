#include "problems/adapters/gated_mlp.h"

#include "core/views.h"
#include "problems/problems.h"
#include "reference/reference.h"

namespace solkern::eval {
namespace {

constexpr int64_t kMostRows = 256;  // The reference samples a larger case.

std::vector<Expected> expect(const Views& tensors, Random random) {
  const GatedMlpArgs args = gated_mlp_arguments(tensors);
  const std::vector<int64_t> rows = random.sample(kMostRows, row_count(args.x));
  return {{rows, reference::gated_mlp(args, rows)}};
}

double flops(const Sizes& s) {
  return 6 * size(s, "width") * size(s, "hidden") * size(s, "batch_size") * size(s, "seq_len");
}

double reference_bytes(const Sizes& s) {
  return 20 * kMostRows * (size(s, "hidden") + size(s, "width"));
}

BoundCall bind(const Views& tensors) {
  return bind_call(gated_mlp_arguments(tensors), gated_mlp, gated_mlp_workspace_size);
}

std::vector<Case> cases() {
  return {{{2, 2048}, 206.64, 57.3}, {{32, 256}, 377.33, 114.2}, {{8, 256}, 120.69, 28.9},
          {{8, 512}, 206.86, 57.3},  {{8, 613}, 265.25, 68.5},   {{4, 1024}, 206.78, 57.3},
          {{4, 449}, 118.19, 25.4},  {{16, 773}, 542.95, 172.2}, {{4, 512}, 120.91, 28.9},
          {{64, 128}, 377.5, 114.2}, {{32, 128}, 206.66, 57.3},  {{2, 128}, 59.2, 4.0},
          {{2, 1249}, 157.95, 35.1}, {{16, 512}, 377.49, 114.2}, {{2, 512}, 78.34, 14.6},
          {{4, 256}, 78.38, 14.6}};
}

}  // namespace

Problem gated_mlp_problem() {
  constexpr DType kType = DType::float32;
  return {.name = "gated_mlp",
          .benchmark_name = "074_fused_gated_mlp_silu",
          .axes = {{"batch_size"}, {"seq_len"}},
          .constants = {{"width", 1024}, {"hidden", 4096}},
          .inputs = {{"hidden_states", kType, {"batch_size", "seq_len", "width"}},
                     {"gate_up_weight", kType, {Dimension("hidden", 2), "width"}, weight()},
                     {"down_weight", kType, {"width", "hidden"}, weight()}},
          .outputs = {{"output", kType, {"batch_size", "seq_len", "width"}}},
          .tolerance = {.atol = 1.5e-3, .rtol = 1e-5, .l2 = 1e-3},
          .operands = Operands::tf32,
          .cases = cases(),
          .quick_cases = {11, 14, 0},
          .bind = bind,
          .reference = expect,
          .reference_bytes = reference_bytes,
          .flops = flops};
}

}  // namespace solkern::eval
