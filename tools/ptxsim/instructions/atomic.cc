// atom and red
#include "instructions/families.h"
#include "instructions/float_rules.h"
#include "instructions/memory_modifiers.h"

namespace ptxsim {
namespace {

// The new value, from the old one and the operands. All are extended by their type.
using Update = std::function<uint64_t(uint64_t old, uint64_t b, uint64_t c)>;

Update choose_update(Decoder& decoder, std::string_view name, Type type, Space space) {
  if (type.is_float()) {
    if (name != "add" || type.width < 32)
      decoder.unsupported("floats are only added, in 32 or 64 bits");
    const FloatRules rules{type, type.width == 32 && space != Space::shared};
    return [=](uint64_t old, uint64_t b, uint64_t) {
      return rules.write(rules.read(old) + rules.read(b));
    };
  }
  if (name == "min" || name == "max") {
    return [=, wants_less = name == "min"](uint64_t old, uint64_t b, uint64_t) {
      const bool is_less =
          type.is_signed() ? static_cast<int64_t>(b) < static_cast<int64_t>(old) : b < old;
      return is_less == wants_less ? b : old;
    };
  }
  static const std::map<std::string_view, Update> updates = {
      {"add", [](uint64_t old, uint64_t b, uint64_t) { return old + b; }},
      {"and", [](uint64_t old, uint64_t b, uint64_t) { return old & b; }},
      {"or", [](uint64_t old, uint64_t b, uint64_t) { return old | b; }},
      {"xor", [](uint64_t old, uint64_t b, uint64_t) { return old ^ b; }},
      {"inc", [](uint64_t old, uint64_t b, uint64_t) { return old >= b ? 0 : old + 1; }},
      {"exch", [](uint64_t, uint64_t b, uint64_t) { return b; }},
      {"cas", [](uint64_t old, uint64_t b, uint64_t c) { return old == b ? c : old; }}};
  return updates.at(name);
}

template <bool kReturnsOld>
Execute atomic(Decoder& decoder) {
  take_ordering(decoder);
  const Space space = decoder.take_space();
  const std::string_view name =
      decoder.require({"add", "min", "max", "and", "or", "xor", "inc", "exch", "cas"});
  const Type type = decoder.take_type();
  const Update update = choose_update(decoder, name, type, space);
  const Slot target = kReturnsOld ? decoder.target() : Slot{};
  const Address address = decoder.address(space);
  const Slot b = decoder.source(type);
  const Slot c = name == "cas" ? decoder.source(type) : b;
  decoder.may_write_shared(address.space, type.bytes());
  return [=](Warp& warp, Mask lanes) {
    const uint64_t first_address = warp.read(address.base)[std::countr_zero(lanes)];
    const int64_t progress = warp.block().grid().progress;
    const Pointers at = access(warp, lanes, address, type.bytes(), Use::atomic);
    for_each_lane(lanes, [&](int lane) {
      const uint64_t old = type.extend(read_bytes(at[lane], type.bytes()));
      const uint64_t updated =
          update(old, type.extend(warp.read(b)[lane]), type.extend(warp.read(c)[lane]));
      write_bytes(warp, at[lane], updated, type.bytes());
      if (kReturnsOld) warp.write(target)[lane] = old;
    });
    if (kReturnsOld && warp.block().grid().progress == progress) warp.note_poll(first_address);
  };
}

}  // namespace

Family atomic_instructions() { return {{"atom", atomic<true>}, {"red", atomic<false>}}; }

}  // namespace ptxsim
