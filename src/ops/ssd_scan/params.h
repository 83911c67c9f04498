#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/ssd_scan.h"

namespace solkern {

inline constexpr int64_t kScanChunk = 64;

struct SsdScanParams {
  const SsdScanArgs& args;
  Tensor d;  // Optional, and always [H, P].
  int64_t sequences;
  int64_t tokens;  // T: in each sequence, or in all of them if they are packed
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state_size;
};

template <Isa kIsa>
size_t ssd_scan_cpu(const Call& call, const SsdScanParams& params);

}  // namespace solkern
