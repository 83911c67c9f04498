#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/mla_decode.h"

namespace solkern {

inline constexpr int64_t kLatent = 512;
inline constexpr int64_t kRotary = 64;

struct MlaDecodeParams {
  const MlaDecodeArgs& args;
  int64_t batch;
  int64_t heads;
  int64_t pages;
  int64_t page_size;
  float sm_scale;
};

template <Isa kIsa>
size_t mla_decode_cpu(const Call& call, const MlaDecodeParams& params);

}  // namespace solkern
