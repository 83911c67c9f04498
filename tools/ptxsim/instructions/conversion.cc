// mov, cvt and cvta
#include <cmath>

#include "instructions/families.h"
#include "instructions/float_rules.h"

namespace ptxsim {
namespace {

// With a list on one side, it packs or unpacks equal parts, lowest first.
Execute move(Decoder& decoder) {
  const Type type = decoder.take_type();
  const std::vector<Slot> targets = decoder.targets();
  const std::vector<Slot> sources = decoder.sources(type);
  if (targets.size() == 1 && sources.size() == 1) {
    decoder.has_role(Operation::Role::moves);
    return lanewise(
        targets[0], [](uint64_t a) { return a; }, sources[0]);
  }
  const Type source_part{Type::bits, type.width / static_cast<int>(sources.size())};
  const int target_width = type.width / static_cast<int>(targets.size());
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      uint64_t whole = 0;
      for (size_t i = 0; i < sources.size(); ++i) {
        whole |= source_part.extend(warp.read(sources[i])[lane]) << i * source_part.width;
      }
      for (size_t i = 0; i < targets.size(); ++i)
        warp.write(targets[i])[lane] = whole >> i * target_width;
    });
  };
}

// Saturates, and turns NaN into 0.
uint64_t to_integer(double whole, Type type) {
  const int value_bits = type.width - (type.is_signed() ? 1 : 0);
  const double end = std::ldexp(1, value_bits);
  if (std::isnan(whole)) return 0;
  if (whole >= end) return UINT64_MAX >> (64 - value_bits);
  if (!type.is_signed()) return static_cast<uint64_t>(std::max(whole, 0.0));
  return static_cast<int64_t>(std::max(whole, -end));
}

Execute convert_float(Decoder& decoder, Type to, Type from) {
  const bool flushes = decoder.take("ftz");  // It concerns only float32.
  const FloatRules input{from, flushes && from.width == 32};
  const std::optional<Rounding> to_whole = decoder.take_rounding("i");
  const auto read = [=](uint64_t a) {
    return to_whole ? round_to_integer(input.read(a), *to_whole) : input.read(a);
  };
  if (!to.is_float())
    return elementwise<1>(decoder, from, [=](uint64_t a) { return to_integer(read(a), to); });
  const FloatRules output{to, flushes && to.width == 32, decoder.take("sat"),
                          decoder.take_rounding().value_or(Rounding::nearest_even)};
  if (to.count == 1)
    return elementwise<1>(decoder, from, [=](uint64_t a) { return output.write(read(a)); });
  return elementwise<2>(decoder, from, [=](uint64_t high, uint64_t low) {
    return output.write(read(high)) << 16 | output.write(read(low));
  });
}

Execute convert(Decoder& decoder) {
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  if (from.is_float()) return convert_float(decoder, to, from);
  if (!to.is_float())
    return elementwise<1>(decoder, from, [=](uint64_t a) { return to.extend(from.extend(a)); });
  const Rounding rounding = decoder.take_rounding().value_or(Rounding::nearest_even);
  return elementwise<1>(decoder, from, [=](uint64_t a) {
    const uint64_t value = from.extend(a);
    return encode(from.is_signed() ? static_cast<double>(static_cast<int64_t>(value))
                                   : static_cast<double>(value),
                  to, rounding);
  });
}

Execute convert_address(Decoder& decoder) {
  const bool to_space = decoder.take("to");
  const uint64_t window = window_of(decoder.take_space());
  decoder.require({"u64"});
  return elementwise<1>(decoder, kU32,
                        [change = to_space ? -window : window](uint64_t a) { return a + change; });
}

}  // namespace

Family conversion_instructions() {
  return {{"mov", move}, {"cvt", convert}, {"cvta", convert_address}};
}

}  // namespace ptxsim
