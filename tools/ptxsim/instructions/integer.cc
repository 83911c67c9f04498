// Integer arithmetic. Results may keep stray high bits, since every reader extends by its own type.
#include "instructions/families.h"

namespace ptxsim {
namespace {

// Holds every value of every integer type, signed or not.
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

Wide value_of(uint64_t bits, Type type) {
  return type.is_signed() ? Wide{static_cast<int64_t>(type.extend(bits))} : Wide{type.extend(bits)};
}

// For operations whose low bits do not depend on the type.
template <class Function>
Execute wrapping(Decoder& decoder) {
  return elementwise<2>(decoder, decoder.take_integer_type(), Function());
}

template <class Function>
Execute on_values(Decoder& decoder, Function function) {
  const Type type = decoder.take_integer_type();
  return elementwise<2>(decoder, type, [=](uint64_t a, uint64_t b) {
    return static_cast<uint64_t>(function(value_of(a, type), value_of(b, type)));
  });
}

// mul and mad
template <bool kAdds>
Execute multiply(Decoder& decoder) {
  const std::string_view part = decoder.require({"lo", "hi", "wide"});
  const Type type = decoder.take_integer_type();
  const auto finish = [&](auto product) {
    if constexpr (kAdds) {
      return elementwise<3>(decoder, type,
                            [=](uint64_t a, uint64_t b, uint64_t c) { return product(a, b) + c; });
    } else {
      return elementwise<2>(decoder, type, product);
    }
  };
  if (part == "lo") return finish(std::multiplies<uint64_t>());
  const int shift = part == "hi" ? type.width : 0;
  return finish([=](uint64_t a, uint64_t b) {
    return static_cast<uint64_t>(static_cast<UnsignedWide>(value_of(a, type)) * value_of(b, type) >>
                                 shift);
  });
}

// PTX leaves a division by zero unspecified, so it gives poison.
Execute divide(Decoder& decoder) {
  return on_values(decoder, [](Wide a, Wide b) { return b != 0 ? a / b : -1; });
}

Execute remainder(Decoder& decoder) {
  return on_values(decoder, [](Wide a, Wide b) { return b != 0 ? a % b : -1; });
}

Execute minimum(Decoder& decoder) {
  return on_values(decoder, [](Wide a, Wide b) { return a < b ? a : b; });
}

Execute maximum(Decoder& decoder) {
  return on_values(decoder, [](Wide a, Wide b) { return a > b ? a : b; });
}

Execute negate(Decoder& decoder) {
  return elementwise<1>(decoder, decoder.take_integer_type(), std::negate<>());
}

Execute absolute(Decoder& decoder) {
  const Type type = decoder.take_integer_type();
  return elementwise<1>(decoder, type, [=](uint64_t a) { return value_of(a, type) < 0 ? -a : a; });
}

}  // namespace

Family integer_instructions() {
  return {{"add", wrapping<std::plus<uint64_t>>},
          {"sub", wrapping<std::minus<uint64_t>>},
          {"mul", multiply<false>},
          {"mad", multiply<true>},
          {"div", divide},
          {"rem", remainder},
          {"min", minimum},
          {"max", maximum},
          {"neg", negate},
          {"abs", absolute}};
}

}  // namespace ptxsim
