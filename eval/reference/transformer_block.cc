#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/layers.h"
#include "reference/reference.h"

namespace solkern::reference {
namespace {

Array layer_norm(Array x, const LayerNorm& norm, double eps) {
  const auto width = static_cast<double>(x.columns());
  for (int64_t i = 0; i < x.rows(); ++i) {
    const Row row = x[i];
    const double mean = std::reduce(row.begin(), row.end()) / width;
    for (double& value : row) value -= mean;
    const double deviation = std::sqrt(dot(row, row) / width + eps);
    for (int64_t j = 0; j < x.columns(); ++j) {
      row[j] = row[j] / deviation * (norm.weight ? read_element(norm.weight, {j}) : 1) +
               (norm.bias ? read_element(norm.bias, {j}) : 0);
    }
  }
  return x;
}

// The queries come from `x`, and the keys and values from `source`. All belong to one batch item.
Array attention(const Array& x, const Array& source, const Attention& layer, int64_t item) {
  const Array q = linear(x, layer.query);
  const Array k = linear(source, layer.key);
  const Array v = linear(source, layer.value);
  const int64_t size = q.columns() / layer.heads;
  const std::vector<double> mask =
      layer.key_mask ? read_row(layer.key_mask, {item}) : std::vector<double>(k.rows());
  Array mixed(q.rows(), q.columns());
#pragma omp parallel for collapse(2)
  for (int64_t head = 0; head < layer.heads; ++head) {
    for (int64_t i = 0; i < q.rows(); ++i) {
      const auto of_head = [&](auto row) { return row.subspan(head * size, size); };
      std::vector<double> weights = mask;
      for (int64_t j = 0; j < k.rows(); ++j) {
        weights[j] += dot(of_head(q[i]), of_head(k[j])) / std::sqrt(size);
      }
      softmax(weights);
      for (int64_t j = 0; j < k.rows(); ++j)
        add_scaled(of_head(mixed[i]), weights[j], of_head(v[j]));
    }
  }
  return linear(mixed, layer.out);
}

void add(Array& x, const Array& change) {
  for (int64_t i = 0; i < x.rows(); ++i) add_scaled(x[i], 1, change[i]);
}

Array block_rows(const TransformerBlockArgs& args, int64_t item, std::span<const int64_t> rows) {
  const auto all_of_item = [&](const Tensor& tensor) {
    return read_all(tensor.sliced(0, item, item + 1));
  };
  const double eps = args.norm_eps;
  Array x = read_rows(args.x, rows);
  add(x, attention(layer_norm(x, args.norm1, eps), layer_norm(all_of_item(args.x), args.norm1, eps),
                   args.self_attention, item));
  add(x, attention(layer_norm(x, args.norm2, eps), all_of_item(args.context), args.cross_attention,
                   item));
  add(x,
      feed_forward(layer_norm(x, args.norm3, eps), args.gate, args.up, args.down, args.activation));
  return x;
}

}  // namespace

Array transformer_block(const TransformerBlockArgs& args, std::span<const int64_t> rows) {
  const int64_t tokens = args.x.shape()[1];
  Array output(0, args.x.shape()[2]);
  while (!rows.empty()) {
    const int64_t item = rows.front() / tokens;
    const size_t count =
        std::lower_bound(rows.begin(), rows.end(), (item + 1) * tokens) - rows.begin();
    output.append(block_rows(args, item, rows.first(count)));
    rows = rows.subspan(count);
  }
  return output;
}

}  // namespace solkern::reference
