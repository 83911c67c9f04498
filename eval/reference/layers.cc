#include "reference/layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/reference.h"

namespace solkern::reference {
namespace {

double activate(double x, Activation activation) {
  if (activation == Activation::silu) return x / (1 + std::exp(-x));
  if (activation == Activation::gelu) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace

Array linear(const Array& x, const Linear& layer) {
  const auto& weight = std::get<Tensor>(layer.weight);
  Array y(x.rows(), weight.shape()[0]);
  constexpr int64_t kOutputsInCache = 16;
#pragma omp parallel for schedule(dynamic)
  for (int64_t first = 0; first < y.columns(); first += kOutputsInCache) {
    const Array w =
        read_rows(weight, consecutive(first, std::min(kOutputsInCache, y.columns() - first)));
    for (int64_t i = 0; i < x.rows(); ++i) {
      for (int64_t j = 0; j < w.rows(); ++j) {
        y[i][first + j] =
            dot(x[i], w[j]) + (layer.bias ? read_element(layer.bias, {first + j}) : 0);
      }
    }
  }
  return y;
}

Array feed_forward(const Array& x, const Linear& gate, const Linear& up, const Linear& down,
                   Activation activation) {
  const Array gates = linear(x, gate);
  Array hidden = linear(x, up);
  for (int64_t i = 0; i < hidden.rows(); ++i) {
    for (int64_t j = 0; j < hidden.columns(); ++j)
      hidden[i][j] *= activate(gates[i][j], activation);
  }
  return linear(hidden, down);
}

Array linear(const LinearArgs& args) { return linear(read_all(args.x), args.layer); }

Array gated_mlp(const GatedMlpArgs& args, std::span<const int64_t> rows) {
  return feed_forward(read_rows(args.x, rows), args.gate, args.up, args.down, args.activation);
}

}  // namespace solkern::reference
