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

double sampled_heads_bytes(double tokens) {
  return 8e3 * std::max<double>(kLeastHeads * tokens, kMostTokens);
}

}  // namespace solkern::eval::serving
