// For instructions that all lanes of a warp must run together.
#pragma once

#include "checks/report.h"
#include "instructions/decoder.h"

namespace ptxsim {

inline void take_whole_warp(Decoder& decoder) {
  decoder.require({"sync"});
  decoder.require({"aligned"});
  decoder.waits_for_warp();
}

inline void require_whole_warp(Mask lanes) {
  if (lanes == kAllLanes) return;
  throw Stop(Fault::undefined_behaviour,
             text("only lanes {:#010x} run an instruction that needs all", lanes),
             std::countr_zero(lanes));
}

}  // namespace ptxsim
