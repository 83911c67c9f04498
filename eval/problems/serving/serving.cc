#include "problems/serving/serving.h"

#include <algorithm>
#include <cmath>

namespace solkern::eval::serving {
namespace {

// The reference takes about a second for each 50,000 tokens of one head.
constexpr int64_t kMostTokens = 131072;
constexpr int64_t kLeastHeads = 2;
constexpr int64_t kMostHeads = 512;

Expected in_order_of_rows(std::vector<std::pair<int64_t, reference::ConstRow>> rows) {
  std::sort(rows.begin(), rows.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  Expected expected{{}, reference::Array(std::ssize(rows), std::ssize(rows.front().second))};
  for (const auto& [row, values] : rows) {
    std::copy(values.begin(), values.end(), expected.values[std::ssize(expected.rows)].begin());
    expected.rows.push_back(row);
  }
  return expected;
}

}  // namespace

RowFill silu_of_normal() {
  return [](Random& random, reference::Row row) {
    for (double& value : row) {
      const double x = random.normal();
      value = x / (1 + std::exp(-x));
    }
  };
}

std::vector<Expected> expect_sampled_heads(
    int64_t batch, int64_t tokens, int64_t heads, Random random,
    const std::function<reference::RecurrenceResult(int64_t item, int64_t head)>&
        reference_of_head) {
  const std::vector<int64_t> sampled =
      random.sample(std::clamp(kMostTokens / tokens, kLeastHeads, kMostHeads), batch * heads);
  std::vector<reference::RecurrenceResult> results(sampled.size());
#pragma omp parallel for schedule(dynamic)
  for (size_t i = 0; i < sampled.size(); ++i) {
    results[i] = reference_of_head(sampled[i] / heads, sampled[i] % heads);
  }
  std::vector<std::pair<int64_t, reference::ConstRow>> outputs;
  std::vector<std::pair<int64_t, reference::ConstRow>> states;
  for (size_t i = 0; i < sampled.size(); ++i) {
    const auto& [output, state] = results[i];
    for (int64_t t = 0; t < tokens; ++t) {
      outputs.emplace_back((sampled[i] / heads * tokens + t) * heads + sampled[i] % heads,
                           output[t]);
    }
    for (int64_t row = 0; row < state.rows(); ++row) {
      states.emplace_back(sampled[i] * state.rows() + row, state[row]);
    }
  }
  return {in_order_of_rows(std::move(outputs)), in_order_of_rows(std::move(states))};
}

Problem with_drafts(Problem step) {
  step.constants["seq_len"] = 4;
  for (TensorSpec* state : {&step.inputs.back(), &step.outputs.back()})
    state->shape.insert(state->shape.begin() + 1, "seq_len");
  step.inputs.push_back({"state_indices", DType::int32, {"batch_size", "seq_len"}, nullptr});
  step.inputs.push_back({"num_accepted_tokens", DType::int32, {"batch_size"}, nullptr});
  step.finish_inputs = [](const Sizes& sizes, Random random, Tensors& tensors) {
    const int64_t drafts = sizes.at("seq_len");
    for (int64_t slot = 0; slot < sizes.at("batch_size") * drafts; ++slot)
      tensors.at("state_indices").set(slot, static_cast<double>(slot));
    for (int64_t item = 0; item < sizes.at("batch_size"); ++item)
      tensors.at("num_accepted_tokens").set(item, static_cast<double>(1 + random.below(drafts)));
  };
  // Only one of a sequence's states is read.
  step.unread_bytes = [state = step.outputs.back()](const Sizes& sizes) {
    auto bytes = static_cast<double>(size_of(state.dtype));
    for (const Dimension& dimension : state.shape) bytes *= dimension.in(sizes);
    return bytes * (1 - 1 / size(sizes, "seq_len"));
  };
  return step;
}

MutableTensor as_pool(const MutableTensor& states) {
  const Extents& shape = states.shape();
  return {states.data(),
          states.dtype(),
          {shape[0] * shape[1], shape[2], shape[3], shape[4]},
          states.device()};
}

std::vector<Expected> expect_drafts(
    const Views& tensors, Random random,
    const std::function<reference::RecurrenceResult(int64_t item, int64_t head, int64_t tokens,
                                                    const Tensor& start)>& reference_of_head) {
  const Extents& shape = tensors.at("initial_state").shape();
  const Tensor pool = as_pool(tensors.at("initial_state"));
  return expect_sampled_heads(
      shape[0] * shape[1], 1, shape[2], random, [&](int64_t slot, int64_t head) {
        const int64_t item = slot / shape[1];
        const int64_t token = slot % shape[1];
        const int64_t source =
            item * shape[1] + reference::read_index(tensors.at("num_accepted_tokens"), item) - 1;
        const reference::RecurrenceResult result =
            reference_of_head(item, head, token + 1, entry(entry(pool, 0, source), 1, head));
        reference::Array last(1, result.output.columns());
        std::copy(result.output[token].begin(), result.output[token].end(), last[0].begin());
        return reference::RecurrenceResult{last, result.final_states};
      });
}

double sampled_heads_bytes(double tokens) {
  return 8e3 * std::max<double>(kLeastHeads * tokens, kMostTokens);
}

}  // namespace solkern::eval::serving
