#include <algorithm>
#include <cmath>

#include "reference/sequence.h"

namespace solkern::reference {

RecurrenceResult ssd_scan(const SsdScanArgs& args) {
  const Extents& shape = args.x.shape();
  const int64_t heads = shape[2];
  const int64_t head_size = shape[3];
  const int64_t sequences = args.cu_seqlens ? args.cu_seqlens.elements() - 1 : shape[0];
  RecurrenceResult result{Array(shape[0] * shape[1] * heads, head_size),
                          Array(sequences * heads * head_size, args.b.shape()[3])};
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (int64_t n = 0; n < sequences; ++n) {
    for (int64_t head = 0; head < heads; ++head) {
      const Sequence own(args.cu_seqlens, shape[1], args.state_indices, args.pool, n);
      if (own.is_padding()) continue;
      const int64_t item = own.item;
      set_head(result.final_states, n * heads + head,
               own.start(args.initial_state, head, head_size, args.b.shape()[3]));
      const int64_t group = head / (heads / args.b.shape()[2]);
      for (int64_t t = own.begin; t < own.end; ++t) {
        double dt = read_element(args.dt, {item, t, head}) + element_or(0, args.dt_bias, {head});
        dt = std::clamp<double>(args.dt_softplus ? softplus(dt) : dt, args.dt_min, args.dt_max);
        const double decay = std::exp(dt * read_element(args.a, {head}));
        const bool resets =
            args.seq_idx && t > own.begin &&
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

}  // namespace solkern::reference
