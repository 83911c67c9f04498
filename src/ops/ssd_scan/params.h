#pragma once

#include <cstdint>

#include "core/state_pool.h"
#include "solkern/ssd_scan.h"

namespace solkern {

struct SsdScanParams {
  const SsdScanArgs& args;
  Tensor d;  // Optional, and always [H, P].
  Sequences sequences;
  StatePool pool;
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state_size;
};

template <Isa kIsa>
size_t ssd_scan_cpu(const Call& call, const SsdScanParams& params);

}  // namespace solkern
