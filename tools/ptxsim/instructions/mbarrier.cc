#include "execution/mbarrier.h"

#include "instructions/families.h"
#include "instructions/memory_modifiers.h"

namespace ptxsim {
namespace {

constexpr int kBytes = 8;

int64_t count_in(const Warp& warp, Slot slot, int lane) {
  return static_cast<uint32_t>(warp.read(slot)[lane]);
}

Mbarrier& barrier_at(Warp& warp, int lane, const Address& address) {
  return Mbarrier::at(SharedPlace::at(warp, lane, address, kBytes, kBytes), warp, lane);
}

Execute initialise(Decoder& decoder, Space space) {
  const Address address = decoder.address(space);
  const Slot count = decoder.source();
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const SharedPlace place = SharedPlace::at(warp, lane, address, kBytes, kBytes);
      const auto now = warp.block().races().now(warp.thread_number(lane), warp.pc(), Use::write);
      place.block->mbarriers().insert_or_assign(place.offset,
                                                Mbarrier(count_in(warp, count, lane), now));
    });
  };
}

// Its result is an opaque state, for which the phase's parity serves.
Execute arrive(Decoder& decoder, Space space) {
  const bool expects = decoder.take("expect_tx");
  const Slot state = decoder.target();
  const Address address = decoder.address(space);
  const Slot count = decoder.has_operand() ? decoder.source() : decoder.constant(1);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Mbarrier& barrier = barrier_at(warp, lane, address);
      const int64_t number = count_in(warp, count, lane);
      warp.write(state)[lane] = barrier.parity();
      if (expects) barrier.expect_bytes(number);
      barrier.arrive(warp, expects ? 1 : number);
    });
  };
}

Execute expect(Decoder& decoder, Space space) {
  const Address address = decoder.address(space);
  const Slot bytes = decoder.source();
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      barrier_at(warp, lane, address).expect_bytes(count_in(warp, bytes, lane));
    });
  };
}

Execute test(Decoder& decoder, Space space) {
  decoder.take("parity");
  const Slot result = decoder.target();
  const Address address = decoder.address(space);
  const Slot parity = decoder.source();
  if (decoder.has_operand()) decoder.source();  // How long it may wait.
  return [=](Warp& warp, Mask lanes) {
    bool must_wait = false;
    for_each_lane(lanes, [&](int lane) {
      const bool has_ended =
          barrier_at(warp, lane, address).test(warp, warp.read(parity)[lane] & 1);
      warp.write(result)[lane] = has_ended ? 1 : 0;
      must_wait = must_wait || !has_ended;
    });
    if (must_wait) warp.note_poll(0);
  };
}

Execute mbarrier(Decoder& decoder) {
  take_ordering(decoder);
  decoder.require({"b64"});
  const Space space = decoder.take_space();
  const std::string_view action =
      decoder.require({"init", "arrive", "expect_tx", "try_wait", "test_wait"});
  if (action == "init") return initialise(decoder, space);
  if (action == "arrive") return arrive(decoder, space);
  return action == "expect_tx" ? expect(decoder, space) : test(decoder, space);
}

}  // namespace

Family mbarrier_instructions() { return {{"mbarrier", mbarrier}}; }

}  // namespace ptxsim
