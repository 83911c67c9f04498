// Shuffles and votes. They exchange registers, and do not order accesses to memory.
#include "instructions/families.h"

namespace ptxsim {
namespace {

enum class Shuffle { up, down, butterfly, index };

// The lane to read, and whether it is in range. `limits` holds a clamp and a mask of segment bits.
std::pair<int, bool> source_lane(Shuffle mode, int lane, uint64_t operand, uint64_t limits) {
  const auto step = static_cast<int>(operand & 31);
  const auto segment_bits = static_cast<int>(limits >> 8 & 31);
  const int segment = lane & segment_bits;
  const int bound = segment | (static_cast<int>(limits & 31) & ~segment_bits);
  int source = segment | (step & ~segment_bits);
  if (mode == Shuffle::up) source = lane - step;
  if (mode == Shuffle::down) source = lane + step;
  if (mode == Shuffle::butterfly) source = lane ^ step;
  const bool is_in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  return {is_in_range ? source : lane, is_in_range};
}

Execute shuffle(Decoder& decoder) {
  static const std::map<std::string_view, Shuffle> modes = {{"up", Shuffle::up},
                                                            {"down", Shuffle::down},
                                                            {"bfly", Shuffle::butterfly},
                                                            {"idx", Shuffle::index}};
  decoder.require({"sync"});
  decoder.require({"b32"});
  const Shuffle mode = modes.at(decoder.require({"up", "down", "bfly", "idx"}));
  const std::vector<Slot> targets = decoder.targets();  // The value, and perhaps a predicate.
  const Slot value = decoder.source();
  const Slot operand = decoder.source();
  const Slot limits = decoder.source();
  const Slot members = decoder.source();
  decoder.waits_for(members);
  return [=](Warp& warp, Mask lanes) {
    const Lanes values = warp.read(value);  // A copy, since it may also be the target.
    for_each_lane(lanes, [&](int lane) {
      const auto [source, is_in_range] =
          source_lane(mode, lane, warp.read(operand)[lane], warp.read(limits)[lane]);
      const bool takes_part = has_lane(lanes & warp.read(members)[lane], source);
      warp.write(targets[0])[lane] = takes_part ? values[source] : kPoisonedValue;
      if (targets.size() > 1) warp.write(targets[1])[lane] = is_in_range ? 1 : 0;
    });
  };
}

Execute vote(Decoder& decoder) {
  decoder.require({"sync"});
  const std::string_view mode = decoder.require({"all", "any", "ballot"});
  decoder.require({"pred", "b32"});
  const Slot target = decoder.target();
  const Predicate predicate = decoder.predicate();
  const Slot members = decoder.source();
  decoder.waits_for(members);
  return [=, is_all = mode == "all", is_any = mode == "any"](Warp& warp, Mask lanes) {
    const Mask in_favour = warp.test(predicate);
    for_each_lane(lanes, [&](int lane) {
      const Mask voters = lanes & warp.read(members)[lane];
      Mask result = in_favour & voters;
      if (is_all) result = result == voters ? 1 : 0;
      if (is_any) result = result != 0 ? 1 : 0;
      warp.write(target)[lane] = result;
    });
  };
}

Execute elect(Decoder& decoder) {
  decoder.require({"sync"});
  const std::vector<Slot> targets = decoder.targets();  // The lane, and whether it is this one.
  const Slot members = decoder.source();
  decoder.waits_for(members);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const int elected = std::countr_zero(static_cast<Mask>(lanes & warp.read(members)[lane]));
      warp.write(targets[0])[lane] = elected;
      warp.write(targets[1])[lane] = lane == elected ? 1 : 0;
    });
  };
}

}  // namespace

Family collective_instructions() { return {{"shfl", shuffle}, {"vote", vote}, {"elect", elect}}; }

}  // namespace ptxsim
