#include <cmath>

#include "reference/reference.h"

namespace solkern::reference {

Array ssd_diagonal(const SsdDiagonalArgs& args) {
  const Extents& shape = args.x.shape();
  const int64_t chunks = shape[1];
  const int64_t length = shape[2];
  const int64_t heads = shape[3];
  const int64_t heads_in_group = heads / args.b.shape()[3];
  Array y(shape[0] * chunks * length * heads, shape[4]);
#pragma omp parallel for collapse(3) schedule(dynamic)
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      for (int64_t head = 0; head < heads; ++head) {
        const std::vector<double> a = read_row(args.a, {item, head, chunk});
        std::vector<std::vector<double>> x;
        std::vector<std::vector<double>> b;
        for (int64_t i = 0; i < length; ++i) {
          x.push_back(read_row(args.x, {item, chunk, i, head}));
          b.push_back(read_row(args.b, {item, chunk, i, head / heads_in_group}));
          const std::vector<double> c = read_row(args.c, {item, chunk, i, head / heads_in_group});
          const Row output = y[((item * chunks + chunk) * length + i) * heads + head];
          double exponent = 0;  // a[j+1] + … + a[i]
          for (int64_t j = i; j >= 0; exponent += a[j--]) {
            add_scaled(output, dot(c, b[j]) * std::exp(exponent), x[j]);
          }
        }
      }
    }
  }
  return y;
}

}  // namespace solkern::reference
