#include <algorithm>
#include <cmath>

#include "reference/reference.h"

namespace solkern::reference {
namespace {

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double silu(double x) { return x / (1 + std::exp(-x)); }

double element_or(double otherwise, const Tensor& tensor, std::initializer_list<int64_t> index) {
  return tensor ? read_element(tensor, index) : otherwise;
}

}  // namespace

RecurrenceResult ssd_scan(const SsdScanArgs& args) {
  const Extents& shape = args.x.shape();
  const int64_t heads = shape[2];
  const int64_t head_size = shape[3];
  const int64_t sequences = args.cu_seqlens ? args.cu_seqlens.elements() - 1 : shape[0];
  RecurrenceResult result{Array(shape[0] * shape[1] * heads, head_size),
                          Array(sequences * heads * head_size, args.b.shape()[3])};
  if (args.initial_state) result.final_states = read_all(args.initial_state);
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (int64_t n = 0; n < sequences; ++n) {
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t item = args.cu_seqlens ? 0 : n;
      const int64_t start = args.cu_seqlens ? read_index(args.cu_seqlens, n) : 0;
      const int64_t end = args.cu_seqlens ? read_index(args.cu_seqlens, n + 1) : shape[1];
      const int64_t group = head / (heads / args.b.shape()[2]);
      for (int64_t t = start; t < end; ++t) {
        double dt = read_element(args.dt, {item, t, head}) + element_or(0, args.dt_bias, {head});
        dt = std::clamp<double>(args.dt_softplus ? softplus(dt) : dt, args.dt_min, args.dt_max);
        const double decay = std::exp(dt * read_element(args.a, {head}));
        const bool resets =
            args.seq_idx && t > start &&
            read_element(args.seq_idx, {item, t}) != read_element(args.seq_idx, {item, t - 1});
        const std::vector<double> b = read_row(args.b, {item, t, group});
        const std::vector<double> c = read_row(args.c, {item, t, group});
        for (int64_t p = 0; p < head_size; ++p) {
          const Row h = result.final_states[(n * heads + head) * head_size + p];
          const double x = read_element(args.x, {item, t, head, p});
          for (double& value : h) value = resets ? 0 : decay * value;
          add_scaled(h, dt * x, b);
          const double d =
              args.d.rank() == 2 ? read_element(args.d, {head, p}) : element_or(0, args.d, {head});
          result.output[(item * shape[1] + t) * heads + head][p] =
              (dot(h, c) + d * x) * (args.z ? silu(read_element(args.z, {item, t, head, p})) : 1);
        }
      }
    }
  }
  return result;
}

RecurrenceResult ssd_step(const SsdStepArgs& args) {
  const Extents& shape = args.x.shape();
  const int64_t heads = shape[1];
  RecurrenceResult result{Array(shape[0] * heads, shape[2]), read_all(args.state)};
  for (int64_t item = 0; item < shape[0]; ++item) {
    const int64_t slot = args.state_indices ? read_index(args.state_indices, item) : item;
    for (int64_t head = 0; head < heads && slot >= 0; ++head) {
      const int64_t group = head / (heads / args.b.shape()[1]);
      const std::vector<double> b = read_row(args.b, {item, group});
      const std::vector<double> c = read_row(args.c, {item, group});
      for (int64_t p = 0; p < shape[2]; ++p) {
        double dt = read_element(args.dt, {item, head, p}) + element_or(0, args.dt_bias, {head, p});
        if (args.dt_softplus) dt = softplus(dt);
        const double x = read_element(args.x, {item, head, p});
        const Row h = result.final_states[(slot * heads + head) * shape[2] + p];
        for (int64_t n = 0; n < std::ssize(h); ++n)
          h[n] *= std::exp(dt * read_element(args.a, {head, p, n}));
        add_scaled(h, dt * x, b);
        result.output[item * heads + head][p] =
            (dot(h, c) + element_or(0, args.d, {head, p}) * x) *
            (args.z ? silu(read_element(args.z, {item, head, p})) : 1);
      }
    }
  }
  return result;
}

}  // namespace solkern::reference
