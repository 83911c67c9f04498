// Lets the segments of a long sequence run side by side, so that few heads still fill the GPU.
//
// A segment takes its first state to its last as S ← M·S + B, whatever the gates are. B is the last
// state from S = 0, and the transition matrix M is that from S = I with all values 0. So one scan
// with no output finds both, M as further columns of the state. A small launch then chains the
// segments, and a second scan starts each from its true state.
#pragma once

#include "core/function_ref.h"
#include "ops/gated_delta_rule/cuda/kernels.h"

namespace solkern::cuda {

Segmentation choose_delta_segments(const LaunchPlan& plan, const DeltaKernelParams& p);

// Calls `scan` to launch each pass of a scan whose blocks have that many columns. There is one pass
// if no sequence can be split.
void launch_delta_passes(LaunchPlan& plan, DeltaKernelParams p, int columns,
                         FunctionRef<void(const DeltaKernelParams&)> scan);

// Turns each B of p.segment_states into the state before its segment.
void launch_delta_chain(const LaunchPlan& plan, const DeltaKernelParams& p);

}  // namespace solkern::cuda
