// The choices that all scans share. Each of their options gives the same bits.
#pragma once

#include "ops/gated_delta_rule/cuda/kernels.h"

namespace solkern::cuda {

struct DeltaScan {
  Kernel<DeltaKernelParams> kernel;  // With the shared memory of one stage.
  int columns;
  int shared_bytes_with_two_stages;
  int shared_bytes_when_fused;
};

// Calls of one token, and of drafts, are left to the float32 step, which rounds differently.
inline bool has_tokens_to_scan(const DeviceInfo& /*device*/, const DeltaKernelParams& p) {
  return p.tokens > 1 && p.pool.most_drafts == 0;
}

// `products` is what a block's busiest tensor core does for a chunk.
double delta_scan_cost(const DeviceInfo& device, const DeltaKernelParams& p, int columns,
                       int products);

// Launches the first pass too, unless the scan is to prepare its own chunks.
void launch_delta_scan(LaunchPlan& plan, DeltaKernelParams p, const DeltaScan& scan);

}  // namespace solkern::cuda
