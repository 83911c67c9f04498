#pragma once

#include "core/state_pool.h"
#include "solkern/causal_conv1d.h"

namespace solkern {

inline constexpr int kMaxConvWidth = 4;
inline constexpr int kMaxConvState = 16;

struct CausalConv1dParams {
  const CausalConv1dArgs& args;
  Sequences sequences;
  StatePool pool;
  int64_t channels;
  int64_t width;
  int64_t state_size;  // width − 1 if there are no states.
};

template <Isa kIsa>
void causal_conv1d_cpu(int threads, const CausalConv1dParams& params);

}  // namespace solkern
