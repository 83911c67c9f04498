// `solkern tune` learns which kernels a call would use by measuring its workspace. An op that has
// no workspace offers one of these in its place, which chooses the kernels and launches nothing.
#pragma once

#include "solkern/ssd_scan.h"

namespace solkern {

void plan_ssd_step(const Context& context, const SsdStepArgs& args);

}  // namespace solkern
