// y[t] = silu(bias + Σ weight[i]·x[t − (W − 1) + i]), for each channel.
//
// A thread takes one channel, and a tile of tokens at a time in registers. The splits of a sequence
// take its tiles in turns. Only the first split touches the states, so an update in place is safe.
// It keeps the state that it read in shared memory.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/activations.cuh"
#include "cuda/tile/state_tile.cuh"
#include "ops/causal_conv1d/cuda/kernel.h"

namespace solkern::cuda {
namespace {

constexpr int kThreads = ConvParams::kChannels;
constexpr int kTokens = ConvParams::kTokens;
constexpr int kTaps = ConvParams::kTaps;
constexpr int kEarlier = kTaps - 1;

class Channel {
 public:
  SOLKERN_DEVICE explicit Channel(const ConvParams& p) : p_(p), n_(blockIdx.x) {
    channel_ = int64_t{kThreads} * p.groups.take_remainder(n_) + thread_index();
    split_ = p.splits.take_remainder(n_);
    exists_ = channel_ < p.channels;
    slots_ = {p.pool, n_};
    range_ = TokenRange::of_sequence(p.cu_seqlens, p.tokens, n_);
    slots_.settle(p.pool, n_, range_.length);
  }

  SOLKERN_DEVICE void run() {
    RawFloat weights[kTaps];  // The last is for the token itself.
    SOLKERN_UNROLL
    for (int i = 0; i < kTaps; ++i)
      weights[i] =
          RawFloat::load_if(exists_ && has_tap(i), p_.weight, channel_, i - kTaps + p_.width);
    const RawFloat bias = RawFloat::load_if(exists_ && p_.bias.data != nullptr, p_.bias, channel_);
    if (split_ == 0) load_state();
#pragma unroll 1
    for (int64_t first = kTokens * split_; first < range_.length;
         first += kTokens * p_.splits.value()) {
      convolve(first, weights, bias);
    }
    if (split_ == 0 && slots_.is_computed()) store_states();
  }

 private:
  SOLKERN_DEVICE bool has_tap(int i) const { return i >= kTaps - p_.width; }

  // The input `back` tokens before the sequence's first.
  static SOLKERN_DEVICE float& before_start(int back) {
    __shared__ float inputs[ConvParams::kMostState][kThreads];
    return inputs[back - 1][thread_index()];
  }

  SOLKERN_DEVICE void load_state() const {
    const bool reads = exists_ && slots_.is_computed() && slots_.reads(p_.pool);
#pragma unroll 1
    for (int first = 0; first < max(p_.state_size, 1); first += kTaps) {
      RawFloat raw[kTaps];
      SOLKERN_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const int place = p_.state_size - 1 - first - i;
        raw[i] = RawFloat::load_if(reads && place >= 0, p_.initial_state, slots_.source(), channel_,
                                   place);
      }
      SOLKERN_UNROLL
      for (int i = 0; i < kTaps; ++i) before_start(first + i + 1) = raw[i].value();
    }
  }

  SOLKERN_DEVICE RawFloat load_x(int64_t token) const {
    return RawFloat::load_if(exists_ && token >= 0 && token < range_.length, p_.x, range_.item,
                             channel_, range_.start + token);
  }

  SOLKERN_DEVICE void convolve(int64_t first, const RawFloat (&weights)[kTaps],
                               RawFloat bias) const {
    RawFloat raw[kEarlier + kTokens];
    SOLKERN_UNROLL
    for (int i = 0; i < kEarlier + kTokens; ++i) raw[i] = load_x(first - kEarlier + i);
    float x[kEarlier + kTokens];
    SOLKERN_UNROLL
    for (int i = 0; i < kEarlier + kTokens; ++i)
      x[i] = i < kEarlier && first == 0 ? before_start(kEarlier - i) : raw[i].value();
    SOLKERN_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      if (!exists_ || first + token >= range_.length) break;
      float y = bias.value();
      SOLKERN_UNROLL
      for (int i = 0; i < kTaps; ++i)
        y = has_tap(i) ? fmaf(weights[i].value(), x[token + i], y) : y;
      if (p_.silu) y = silu(y);
      store_float(slots_.is_computed() ? y : slots_.filler(), p_.output, range_.item, channel_,
                  range_.start + first + token);
    }
  }

  SOLKERN_DEVICE void store_states() const {
    const int64_t length = range_.length;
#pragma unroll 1
    for (int64_t tokens = p_.pool.most_drafts > 0 ? 1 : length; tokens <= length; ++tokens)
      store_state(slots_.after(p_.pool, n_, tokens, length), tokens);
#pragma unroll 1
    for (int64_t m = 1; m <= p_.pool.most_checkpoints && m * p_.pool.checkpoint_every <= length;
         ++m) {
      const int64_t tokens = m * p_.pool.checkpoint_every;
      store_state(SequenceSlots::checkpoint(p_.pool, n_, static_cast<unsigned>(tokens / 64)),
                  tokens);
    }
  }

  // The state after that many tokens.
  SOLKERN_DEVICE void store_state(int64_t slot, int64_t tokens) const {
    if (slot < 0 || !exists_) return;
#pragma unroll 1
    for (int place = 0; place < p_.state_size; ++place) {
      const int64_t token = tokens - p_.state_size + place;
      store_float(token < 0 ? before_start(static_cast<int>(-token)) : load_x(token).value(),
                  p_.final_state, slot, channel_, place);
    }
  }

  const ConvParams& p_;
  unsigned n_;
  unsigned split_;
  int64_t channel_;
  bool exists_;
  TokenRange range_;
  SequenceSlots slots_;
};

__global__ void __launch_bounds__(kThreads, 3) causal_conv1d(const __grid_constant__ ConvParams p) {
  follow_earlier_launch();
  Channel(p).run();
}

}  // namespace

Kernel<ConvParams> causal_conv1d_kernel() { return {causal_conv1d, kThreads}; }

}  // namespace solkern::cuda
