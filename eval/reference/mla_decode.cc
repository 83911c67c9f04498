#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/reference.h"

namespace solkern::reference {
namespace {

double log_of_base(LseBase base) { return base == LseBase::two ? std::numbers::ln2 : 1.0; }

}  // namespace

AttentionResult mla_decode(const MlaDecodeArgs& args) {
  const Extents& shape = args.q_nope.shape();
  const int64_t batch = shape[0];
  const int64_t tokens = shape.rank() == 4 ? shape[1] : 1;
  const int64_t heads = shape[shape.rank() - 2];
  const int64_t rows = tokens * heads;
  const int64_t page_size = args.ckv_cache.shape()[1];
  const double sm_scale = args.sm_scale.value_or(0);
  AttentionResult result{Array(batch * rows, shape[shape.rank() - 1]),
                         Array(batch * tokens, heads)};
#pragma omp parallel for schedule(dynamic)
  for (int64_t item = 0; item < batch; ++item) {
    const int64_t first = args.kv_indptr ? read_index(args.kv_indptr, item) : 0;
    const int64_t length = args.kv_lens
                               ? read_index(args.kv_lens, item)
                               : (read_index(args.kv_indptr, item + 1) - first) * page_size;
    const auto cached = [&](const Tensor& cache, int64_t t) {
      const double page = args.kv_indptr ? read_element(args.kv_indices, {first + t / page_size})
                                         : read_element(args.kv_indices, {item, t / page_size});
      std::vector<double> row = read_row(cache, {static_cast<int64_t>(page), t % page_size});
      for (double& value : row) value *= args.cache_scale;
      return row;
    };
    const auto keys_seen_by = [&](int64_t row) {
      return std::max<int64_t>(length - tokens + 1 + row / heads, 0);
    };
    const Array q_nope = read_rows(args.q_nope, consecutive(item * rows, rows));
    const Array q_pe = read_rows(args.q_pe, consecutive(item * rows, rows));

    Array weights(rows, length);
    for (int64_t t = 0; t < length; ++t) {
      const std::vector<double> ckv = cached(args.ckv_cache, t);
      const std::vector<double> kpe = cached(args.kpe_cache, t);
      for (int64_t row = 0; row < rows; ++row) {
        weights[row][t] = sm_scale * (dot(q_nope[row], ckv) + dot(q_pe[row], kpe));
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      result.lse[item * tokens + row / heads][row % heads] =
          softmax(weights[row].first(keys_seen_by(row))) / log_of_base(args.lse_base);
    }
    for (int64_t t = 0; t < length; ++t) {
      const std::vector<double> ckv = cached(args.ckv_cache, t);
      for (int64_t row = 0; row < rows; ++row) {
        if (t < keys_seen_by(row))
          add_scaled(result.output[item * rows + row], weights[row][t], ckv);
      }
    }
  }
  return result;
}

AttentionResult merge_attention(const MergeAttentionArgs& args) {
  const Extents& shape = args.outputs.shape();
  const int64_t heads = shape[2];
  AttentionResult result{Array(shape[1] * heads, shape[3]), Array(shape[1], heads)};
  for (int64_t item = 0; item < shape[1]; ++item) {
    for (int64_t head = 0; head < heads; ++head) {
      std::vector<double> weights(shape[0]);
      for (int64_t part = 0; part < shape[0]; ++part) {
        weights[part] = read_element(args.lses, {part, item, head}) * log_of_base(args.lse_base);
        if (std::isinf(weights[part])) weights[part] = -std::abs(weights[part]);  // An empty part.
      }
      result.lse[item][head] = softmax(weights) / log_of_base(args.lse_base);
      for (int64_t part = 0; part < shape[0]; ++part) {
        if (weights[part] == 0) continue;
        add_scaled(result.output[item * heads + head], weights[part],
                   read_row(args.outputs, {part, item, head}));
      }
    }
  }
  return result;
}

}  // namespace solkern::reference
