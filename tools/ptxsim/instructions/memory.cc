// ld, st, prefetch and fences
#include "checks/report.h"
#include "execution/tensor_map.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"

namespace ptxsim {
namespace {

Execute load(Decoder& decoder) {
  const bool polls = take_ordering(decoder);
  const Space space = decoder.take_space();
  take_cache_hints(decoder);
  decoder.take("nc");
  decoder.take_any({"v2", "v4"});
  const Type type = decoder.take_type();
  const std::vector<Slot> targets = decoder.targets();
  const Address address = decoder.address(space);
  const int size = type.bytes();
  return [=](Warp& warp, Mask lanes) {
    const uint64_t first_address = warp.read(address.base)[std::countr_zero(lanes)];
    const Pointers from =
        access(warp, lanes, address, size * static_cast<int>(targets.size()), Use::read);
    for (size_t i = 0; i < targets.size(); ++i) {
      Lanes& values = warp.write(targets[i]);
      for_each_lane(lanes, [&](int lane) {
        values[lane] = type.extend(read_bytes(from[lane] + i * size, size));
      });
    }
    if (polls) warp.note_poll(first_address);
  };
}

Execute store(Decoder& decoder) {
  take_ordering(decoder);
  const Space space = decoder.take_space();
  if (space == Space::param)
    decoder.unsupported("calls of functions that were not inlined are unknown");
  take_cache_hints(decoder);
  decoder.take_any({"v2", "v4"});
  const Type type = decoder.take_type();
  if (type.width > 64) decoder.unsupported("only opaque 128-bit values are known");
  const Address address = decoder.address(space);
  const std::vector<Slot> sources = decoder.sources(type);
  const int size = type.bytes();
  const int bytes = size * static_cast<int>(sources.size());
  decoder.may_write_shared(address.space, bytes);
  return [=](Warp& warp, Mask lanes) {
    const Pointers to = access(warp, lanes, address, bytes, Use::write);
    for (size_t i = 0; i < sources.size(); ++i) {
      const Lanes& values = warp.read(sources[i]);
      for_each_lane(lanes,
                    [&](int lane) { write_bytes(warp, to[lane] + i * size, values[lane], size); });
    }
  };
}

// Hardware ignores a bad address here. It is reported all the same, as a likely mistake.
Execute prefetch(Decoder& decoder) {
  if (decoder.take("tensormap")) {
    return [address = decoder.address(decoder.take_space())](Warp& warp, Mask lanes) {
      for_each_lane(lanes, [&](int lane) { TensorMap::at(warp, lane, address); });
    };
  }
  decoder.require({"global"});
  decoder.require({"L2"});
  return [address = decoder.address(Space::global)](Warp& warp, Mask lanes) {
    const Lanes addresses = address.evaluate(warp);
    DeviceMemory& memory = warp.block().grid().memory;
    for_each_lane(lanes, [&](int lane) {
      if (memory.find(addresses[lane], 1) != nullptr) return;
      throw Stop(Fault::out_of_bounds, "a prefetch of " + memory.describe(addresses[lane]), lane);
    });
  };
}

// membar and fence. Only a proxy fence orders anything for the race detector.
Execute fence(Decoder& decoder) {
  if (decoder.take("proxy")) {
    decoder.require({"async"});
    if (decoder.take_space() == Space::global) return [](Warp&, Mask) {};
    return [](Warp& warp, Mask) { warp.block().races().fence_proxies(warp.number()); };
  }
  decoder.take("mbarrier_init");
  take_ordering(decoder);
  decoder.take("gl");
  return [](Warp&, Mask) {};
}

}  // namespace

Family memory_instructions() {
  return {{"ld", load}, {"st", store}, {"prefetch", prefetch}, {"membar", fence}, {"fence", fence}};
}

}  // namespace ptxsim
