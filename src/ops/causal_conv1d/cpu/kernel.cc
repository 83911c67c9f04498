// The causal convolution on the CPU:  y[t] = silu(bias + Σ weight[i]·x[t − (W − 1) + i]).
//
// A task is a strip of channels of one sequence, and channels lie along the lanes. A window holds a
// block of tokens below the inputs that came before them, so any state is a run of its rows.
#include <cstring>

#include "cpu/math.h"
#include "cpu/parallel.h"
#include "cpu/states.h"
#include "ops/causal_conv1d/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kConvStrip = 256;

class ConvStrip {
 public:
  ConvStrip(const CausalConv1dParams& params, int64_t n, int64_t first_channel)
      : p_(params),
        args_(params.args),
        range_(params.sequences.range(n)),
        slots_(params.pool, n, range_.length),
        first_channel_(first_channel),
        channels_(std::min(kConvStrip, params.channels - first_channel)) {}

  void run() {
    if (slots_.is_padding()) {
      std::fill_n(output_[0], kConvStrip, 0.0F);
      return store_rows(output_[0], 0, range_.length, channels_, tokens_of(args_.output, 0));
    }
    load_parameters();
    if (slots_.starts_from_zero()) {
      std::fill_n(window_[0], p_.state_size * kConvStrip, 0.0F);
    } else {
      load_rows(state_in(args_.initial_state, slots_.source()), p_.state_size, channels_,
                window_[0], kConvStrip);
    }
    if (range_.length == 0) store_state(slots_.last(), 0);
    for (int64_t start = 0; start < range_.length; start += kBlock) {
      const int64_t tokens = std::min(kBlock, range_.length - start);
      if (start > 0) std::memmove(window_[0], window_[kBlock], p_.state_size * sizeof(window_[0]));
      load_rows(tokens_of(args_.x, start), tokens, channels_, window_[p_.state_size], kConvStrip);
      prefetch_rows<Cache::l2>(tokens_of(args_.x, start + tokens),
                               std::min(kBlock, range_.length - start - tokens), channels_);
      convolve(tokens);
      store_rows(output_[0], kConvStrip, tokens, channels_, tokens_of(args_.output, start));
      for (int64_t done = p_.pool.speculates() ? 1 : tokens; done <= tokens; ++done)
        store_state(slots_.after(start + done), done);
      store_state(slots_.checkpoint(start + tokens), tokens);
    }
  }

 private:
  static constexpr int64_t kBlock = 16;  // It divides the distance between checkpoints.

  // [tokens, channels]
  Matrix tokens_of(const Tensor& tensor, int64_t first) const {
    return matrix_of(tensor, {range_.item, kColumn, kRow})
        .from(range_.start + first, first_channel_);
  }
  Matrix state_in(const Tensor& states, int64_t slot) const {
    return matrix_of(states, {slot, kColumn, kRow}).from(0, first_channel_);
  }

  void load_parameters() {
    load_rows(matrix_of(args_.weight, {kColumn, kRow}).from(0, first_channel_), p_.width, channels_,
              weights_[0], kConvStrip);
    std::fill_n(bias_, kConvStrip, 0.0F);
    if (args_.bias)
      load_row(matrix_of(args_.bias, {kColumn}).from(0, first_channel_), channels_, bias_);
  }

  // The state after `tokens` of the window's block.
  void store_state(int64_t slot, int64_t tokens) const {
    if (slot < 0) return;
    store_rows(window_[tokens], kConvStrip, p_.state_size, channels_,
               state_in(args_.final_state, slot));
  }

  void convolve(int64_t tokens) {
    const int64_t width = p_.width;
    const int64_t channels = channels_;
    const bool has_silu = args_.silu;
    for (int64_t token = 0; token < tokens; ++token) {
      const auto* inputs = window_ + p_.state_size + token - (width - 1);
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vector sum = load(bias_ + channel);
        SOLKERN_UNROLL
        for (int i = 0; i < kMaxConvWidth; ++i) {
          if (i < width)
            sum = hn::MulAdd(load(weights_[i] + channel), load(inputs[i] + channel), sum);
        }
        store(has_silu ? activate<Activation::silu>(sum) : sum, output_[token] + channel);
      }
    }
  }

  const CausalConv1dParams& p_;
  const CausalConv1dArgs& args_;
  Sequences::Range range_;
  SequenceSlots slots_;
  int64_t first_channel_;
  int64_t channels_;
  alignas(kCacheLine) float weights_[kMaxConvWidth][kConvStrip];
  alignas(kCacheLine) float bias_[kConvStrip];
  alignas(kCacheLine) float window_[kMaxConvState + kBlock][kConvStrip];
  alignas(kCacheLine) float output_[kBlock][kConvStrip];
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
void causal_conv1d_cpu<Isa::SOLKERN_ISA>(int threads, const CausalConv1dParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  const Sequences& sequences = params.sequences;
  const int64_t strips = ceil_div(params.channels, kConvStrip);
  const double elements = cpu::product_of(params.args.x.elements()) +
                          cpu::product_of(sequences.count, params.channels, params.state_size);
  cpu::parallel_for(cpu::threads_for_work(threads, 16 * elements, 2 * elements),
                    sequences.count * strips, [&](int, int64_t task) {
                      ConvStrip(params, task / strips, task % strips * kConvStrip).run();
                    });
  zero_tokens(params.args.output.transposed(1, 2), 1, sequences.end(), sequences.tokens);
}

}  // namespace solkern
