#include <algorithm>

#include "reference/sequence.h"

namespace solkern::reference {

RecurrenceResult causal_conv1d(const CausalConv1dArgs& args) {
  const Extents& shape = args.x.shape();
  const int64_t channels = shape[1];
  const int64_t width = args.weight.shape()[1];
  const Tensor& states = args.initial_state ? args.initial_state : args.final_state;
  const int64_t state_size = states ? states.shape()[2] : width - 1;
  const int64_t sequences = args.cu_seqlens ? args.cu_seqlens.elements() - 1 : shape[0];
  RecurrenceResult result{Array(shape[0] * shape[2], channels),
                          Array(sequences * channels, state_size)};
  for (int64_t n = 0; n < sequences; ++n) {
    const Sequence own(args.cu_seqlens, shape[2], args.state_indices, args.pool, n);
    if (own.is_padding()) continue;
    const Array start = own.start(args.initial_state, 0, channels, state_size);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const std::vector<double> weights = read_row(args.weight, {channel});
      std::vector<double> inputs(start[channel].begin(), start[channel].end());
      for (int64_t t = own.begin; t < own.end; ++t) {
        inputs.push_back(read_element(args.x, {own.item, channel, t}));
        const double y =
            element_or(0, args.bias, {channel}) + dot(weights, ConstRow(inputs).last(width));
        result.output[own.item * shape[2] + t][channel] = args.silu ? silu(y) : y;
      }
      std::copy(inputs.end() - state_size, inputs.end(),
                result.final_states[n * channels + channel].begin());
    }
  }
  return result;
}

}  // namespace solkern::reference
