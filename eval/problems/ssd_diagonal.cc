#include "problems/adapters/ssd_diagonal.h"

#include <algorithm>
#include <numeric>

#include "problems/problems.h"
#include "reference/reference.h"

namespace solkern::eval {
namespace {

constexpr int64_t kMostChunks = 64;  // The reference samples a larger case.

void draw_running_sum(Random& random, reference::Row row) {
  uniform(-0.1, 0)(random, row);
  std::partial_sum(row.begin(), row.end(), row.begin());
}

std::vector<Expected> expect(const Views& tensors, Random random) {
  const SsdDiagonalArgs all = ssd_diagonal_arguments(tensors);
  const int64_t chunks = all.x.shape()[1];
  return {expect_items(random.sample(kMostChunks, all.x.shape()[0] * chunks), [&](int64_t index) {
    const auto one_chunk = [&](const Tensor& tensor, int chunk_axis) {
      return tensor.sliced(0, index / chunks, index / chunks + 1)
          .sliced(chunk_axis, index % chunks, index % chunks + 1);
    };
    return reference::ssd_diagonal({.x = one_chunk(all.x, 1),
                                    .a = one_chunk(all.a, 2),
                                    .b = one_chunk(all.b, 1),
                                    .c = one_chunk(all.c, 1)});
  })};
}

double reference_bytes(const Sizes& /*sizes*/) { return 12e6 * kMostChunks; }

BoundCall bind(const Views& tensors) {
  return bind_call(ssd_diagonal_arguments(tensors), ssd_diagonal, ssd_diagonal_workspace_size);
}

double flops(const Sizes& s) { return 84.5e6 * size(s, "batch_size") * size(s, "num_chunks"); }

// A pair of tokens needs C·Bᵀ if any head of its group needs the pair.
double needed_flops(const Sizes& s, const Views& tensors) {
  const Tensor a = tensors.at("A_cumsum");
  const int64_t in_group = s.at("heads") / s.at("groups");
  double products = 0;
  for (int64_t index = 0; index < a.shape()[0] * a.shape()[2] * s.at("groups"); ++index) {
    const int64_t chunk = index / s.at("groups");
    std::vector<int64_t> of_group(s.at("chunk_size"));
    for (int64_t i = 0; i < in_group; ++i) {
      const int64_t head = index % s.at("groups") * in_group + i;
      const std::vector<int64_t> counts = undecayed_tokens(
          reference::read_row(a, {chunk / a.shape()[2], head, chunk % a.shape()[2]}));
      products += size(s, "head_size") * std::reduce(counts.begin(), counts.end(), 0.0);
      std::ranges::transform(counts, of_group, of_group.begin(), std::ranges::max);
    }
    products += size(s, "state_size") * std::reduce(of_group.begin(), of_group.end(), 0.0);
  }
  return 2 * products;
}

std::vector<Case> cases() {
  return {{{4, 7}, 86.29, 10.0},   {{1, 8}, 51.12, 3.2},   {{4, 1}, 46.3, 1.8},
          {{2, 8}, 76.54, 5.9},    {{1, 4}, 49.02, 1.8},   {{1, 2}, 48.69, 1.1},
          {{1, 3}, 47.9, 1.4},     {{16, 1}, 65.25, 5.9},  {{2, 2}, 69.82, 1.8},
          {{4, 16}, 175.49, 22.4}, {{1, 32}, 88.58, 11.4}, {{8, 4}, 103.86, 11.4},
          {{4, 4}, 75.5, 5.9},     {{2, 4}, 72.18, 3.2}};
}

}  // namespace

Problem ssd_diagonal_problem() {
  constexpr DType kType = DType::bfloat16;
  const std::vector<Dimension> by_head = {"batch_size", "num_chunks", "chunk_size", "heads",
                                          "head_size"};
  const std::vector<Dimension> by_group = {"batch_size", "num_chunks", "chunk_size", "groups",
                                           "state_size"};
  return {.name = "ssd_diagonal",
          .benchmark_name = "070_mamba2_fused_intra_chunk_diagonal_computation",
          .axes = {{"batch_size"}, {"num_chunks"}},
          .constants = {{"chunk_size", 128},
                        {"heads", 32},
                        {"head_size", 128},
                        {"groups", 8},
                        {"state_size", 128}},
          .inputs = {{"hidden_states", kType, by_head},
                     {"A_cumsum",
                      kType,
                      {"batch_size", "heads", "num_chunks", "chunk_size"},
                      draw_running_sum},
                     {"B", kType, by_group},
                     {"C", kType, by_group}},
          .outputs = {{"Y_diag", kType, by_head}},
          .tolerance = {.atol = 1e-5, .rtol = 5e-2, .l2 = 1e-2},
          .operands = Operands::bfloat16,
          .cases = cases(),
          .quick_cases = {5, 1, 0},
          .bind = bind,
          .reference = expect,
          .reference_bytes = reference_bytes,
          .flops = flops,
          .needed_flops = needed_flops};
}

}  // namespace solkern::eval
