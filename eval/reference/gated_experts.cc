#include "reference/layers.h"
#include "reference/reference.h"

namespace solkern::reference {

Array gated_experts(const GatedExpertsArgs& args) {
  Array output(args.x.shape()[0], args.down.shape()[1]);
  for (int64_t expert = 0; expert < args.gate.shape()[0]; ++expert) {
    const auto layer = [&](const Tensor& stacked) {
      const Tensor own = stacked.sliced(0, expert, expert + 1);
      return Linear{Tensor(own.data(), own.dtype(), {own.shape()[1], own.shape()[2]},
                           {own.strides()[1], own.strides()[2]})};
    };
    std::vector<int64_t> tokens;
    std::vector<double> weights;
    for (int64_t token = 0; token < output.rows(); ++token) {
      for (int64_t choice = 0; choice < args.expert_indices.shape()[1]; ++choice) {
        if (read_element(args.expert_indices, {token, choice}) != static_cast<double>(expert))
          continue;
        tokens.push_back(token);
        weights.push_back(read_element(args.expert_weights, {token, choice}));
      }
    }
    const Array results = feed_forward(read_rows(args.x, tokens), layer(args.gate), layer(args.up),
                                       layer(args.down), args.activation);
    for (int64_t i = 0; i < results.rows(); ++i)
      add_scaled(output[tokens[i]], weights[i], results[i]);
  }
  return output;
}

}  // namespace solkern::reference
