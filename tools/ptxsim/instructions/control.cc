// Branches, exits and barriers.
#include "checks/report.h"
#include "execution/block.h"
#include "instructions/families.h"

namespace ptxsim {
namespace {

Execute branch(Decoder& decoder) {
  decoder.take("uni");
  return [target = decoder.label()](Warp& warp, Mask lanes) { warp.branch(lanes, target); };
}

Execute leave(Decoder& decoder) {
  decoder.take("uni");
  return [](Warp& warp, Mask lanes) { warp.exit(lanes); };
}

Execute trap(Decoder& /*decoder*/) {
  return [](Warp&, Mask lanes) {
    throw Stop(Fault::undefined_behaviour, "the kernel trapped", std::countr_zero(lanes));
  };
}

// Any time from none to twice what is asked for is allowed.
Execute sleep(Decoder& decoder) {
  decoder.require({"u32"});
  decoder.source();
  return [](Warp&, Mask) {};
}

Execute warp_barrier(Decoder& decoder) {
  decoder.require({"sync"});
  const Slot members = decoder.source();
  decoder.waits_for(members);
  return [=](Warp& warp, Mask lanes) {
    while (lanes != 0) {
      const auto group = static_cast<Mask>(warp.read(members)[std::countr_zero(lanes)]);
      warp.block().races().synchronise_lanes(warp.number(), group);
      lanes &= ~group;
    }
  };
}

// bar and barrier
Execute barrier(Decoder& decoder) {
  if (decoder.take("warp")) return warp_barrier(decoder);
  if (decoder.take("cluster")) return cluster_barrier(decoder);
  decoder.take("cta");
  decoder.take("aligned");
  const bool waits = decoder.require({"sync", "arrive"}) == "sync";
  const Slot number = decoder.source();
  const Slot threads = decoder.has_operand() ? decoder.source() : decoder.constant(0);
  decoder.waits_for_warp();
  return [=](Warp& warp, Mask lanes) {
    const auto value = [&](Slot slot) {
      return static_cast<uint32_t>(warp.read(slot)[std::countr_zero(lanes)]);
    };
    warp.block().arrive(warp, value(number), value(threads), waits);
  };
}

}  // namespace

Family control_instructions() {
  return {{"bra", branch},      {"ret", leave},   {"exit", leave},     {"trap", trap},
          {"nanosleep", sleep}, {"bar", barrier}, {"barrier", barrier}};
}

}  // namespace ptxsim
