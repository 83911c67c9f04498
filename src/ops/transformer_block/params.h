#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/transformer_block.h"

namespace solkern {

struct TransformerBlockParams {
  const TransformerBlockArgs& args;
  int64_t batch;
  int64_t tokens;
  int64_t width;
  int64_t context_tokens;
  int64_t context_width;
  int64_t self_width;  // heads · head size
  int64_t cross_width;
  int64_t hidden;
};

template <Isa kIsa>
size_t transformer_block_cpu(const Call& call, const TransformerBlockParams& params);

}  // namespace solkern
