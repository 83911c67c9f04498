#include <cmath>

#include "reference/sequence.h"

namespace solkern::reference {

RecurrenceResult ssd_step(const SsdStepArgs& args) {
  const bool has_tokens = args.x.rank() == 4;
  const int64_t batch = args.x.shape()[0];
  const int64_t tokens = has_tokens ? args.x.shape()[1] : 1;
  const int64_t groups = args.b.shape()[has_tokens ? 2 : 1];
  const int64_t heads = args.a.shape()[0];
  const int64_t rows = args.a.shape()[1];
  const int64_t columns = args.a.shape()[2];
  RecurrenceResult result{Array(batch * tokens * heads, rows),
                          Array(batch * heads * rows, columns)};
  for (int64_t item = 0; item < batch; ++item) {
    const Sequence own({}, tokens, args.state_indices, args.pool, item);
    for (int64_t head = 0; head < heads && !own.is_padding(); ++head) {
      Array h = own.start(args.state, head, rows, columns);
      for (int64_t t = 0; t < tokens; ++t) {
        const auto row_of = [&](const Tensor& tensor, int64_t index) {
          return has_tokens ? read_row(tensor, {item, t, index}) : read_row(tensor, {item, index});
        };
        const std::vector<double> b = row_of(args.b, head / (heads / groups));
        const std::vector<double> c = row_of(args.c, head / (heads / groups));
        const std::vector<double> x = row_of(args.x, head);
        const std::vector<double> steps = row_of(args.dt, head);
        const std::vector<double> z = args.z ? row_of(args.z, head) : x;
        for (int64_t p = 0; p < rows; ++p) {
          double dt = steps[p] + element_or(0, args.dt_bias, {head, p});
          if (args.dt_softplus) dt = softplus(dt);
          for (int64_t n = 0; n < columns; ++n)
            h[p][n] *= std::exp(dt * read_element(args.a, {head, p, n}));
          add_scaled(h[p], dt * x[p], b);
          result.output[(item * tokens + t) * heads + head][p] =
              (dot(h[p], c) + element_or(0, args.d, {head, p}) * x[p]) * (args.z ? silu(z[p]) : 1);
        }
      }
      set_head(result.final_states, item * heads + head, h);
    }
  }
  return result;
}

}  // namespace solkern::reference
