// Float arithmetic of every width. It is done in double and rounded once. Approximate instructions
// give the rounded exact result, which the hardware's is within a few last places of.
#include <cmath>

#include "instructions/families.h"
#include "instructions/float_rules.h"

namespace ptxsim {
namespace {

FloatRules take_rules(Decoder& decoder) {
  const FloatRules rules{decoder.take_float_type(), decoder.take("ftz"), decoder.take("sat"),
                         decoder.take_rounding().value_or(Rounding::nearest_even)};
  if (rules.type.width == 64 && rules.rounding != Rounding::nearest_even) {
    decoder.unsupported("float64 is only rounded to nearest");
  }
  return rules;
}

template <size_t kSources, class Function>
Execute arithmetic(Decoder& decoder, const FloatRules& rules, Function function) {
  if (rules.are_the_hosts()) {
    return elementwise<kSources>(decoder, rules.type, [=](auto... bits) {
      return float32_bits(function(std::bit_cast<float>(static_cast<uint32_t>(bits))...));
    });
  }
  return elementwise<kSources>(decoder, rules.type, [=](auto... bits) {
    const uint64_t low = rules.write(function(rules.read(bits)...));
    return rules.type.count == 1 ? low
                                 : low | rules.write(function(rules.read(bits >> 16)...)) << 16;
  });
}

// Two float32 in each 64-bit register, from sm_100 on.
template <size_t kSources, class Function>
Execute on_pairs(Decoder& decoder, Function function) {
  decoder.take("rn");
  return elementwise<kSources>(decoder, {Type::bits, 64}, [=](auto... pairs) {
    const auto half = [&](int shift) -> uint64_t {
      return float32_bits(function(std::bit_cast<float>(static_cast<uint32_t>(pairs >> shift))...));
    };
    return half(0) | half(32) << 32;
  });
}

template <size_t kSources, class Function>
Execute plain(Decoder& decoder) {
  if (kSources == 2 && decoder.take("f32x2")) return on_pairs<kSources>(decoder, Function());
  return arithmetic<kSources>(decoder, take_rules(decoder), Function());
}

Execute fused_multiply_add(Decoder& decoder) {
  if (decoder.take("f32x2")) {
    return on_pairs<3>(decoder, [](float a, float b, float c) { return std::fma(a, b, c); });
  }
  const FloatRules rules = take_rules(decoder);
  if (rules.type.width == 32 && rules.rounding == Rounding::nearest_even) {
    // Rounding through double could differ in the last place.
    return arithmetic<3>(decoder, rules,
                         [](float a, float b, float c) { return std::fma(a, b, c); });
  }
  return arithmetic<3>(decoder, rules,
                       [](double a, double b, double c) { return std::fma(a, b, c); });
}

Execute absolute(Decoder& decoder) {
  return arithmetic<1>(decoder, take_rules(decoder), [](double a) { return std::abs(a); });
}

Execute copy_sign(Decoder& decoder) {
  return arithmetic<2>(decoder, take_rules(decoder),
                       [](double sign, double size) { return std::copysign(size, sign); });
}

template <bool kIsMaximum>
Execute extreme(Decoder& decoder) {
  const bool keeps_nan = decoder.take("NaN");
  return arithmetic<2>(decoder, take_rules(decoder), [=](double a, double b) {
    if (keeps_nan && std::isunordered(a, b)) return a + b;
    if (a == b) return std::signbit(a) == kIsMaximum ? b : a;  // −0 is below +0.
    return kIsMaximum ? std::fmax(a, b) : std::fmin(a, b);
  });
}

// Those that the special-function unit computes, or starts from.
template <size_t kSources, class Function>
Execute special(Decoder& decoder, Function function) {
  decoder.take_any({"approx", "full"});
  const FloatRules rules = take_rules(decoder);
  decoder.counts_special_functions(rules.type.count);
  return arithmetic<kSources>(decoder, rules, function);
}

// The approximate form multiplies by a reciprocal, which it flushes if that is denormal.
Execute divide(Decoder& decoder) {
  const bool is_approximate = decoder.take("approx");
  return special<2>(decoder, [=](double a, double b) {
    return is_approximate && std::abs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
  });
}

template <double (*kFunction)(double)>
Execute function_of_one(Decoder& decoder) {
  return special<1>(decoder, [](double a) { return kFunction(a); });
}

double reciprocal(double a) { return 1 / a; }
double reciprocal_root(double a) { return 1 / std::sqrt(a); }

}  // namespace

Family float_instructions() {
  return {{"add", plain<2, std::plus<double>>},
          {"sub", plain<2, std::minus<double>>},
          {"mul", plain<2, std::multiplies<double>>},
          {"neg", plain<1, std::negate<double>>},
          {"fma", fused_multiply_add},
          {"abs", absolute},
          {"copysign", copy_sign},
          {"min", extreme<false>},
          {"max", extreme<true>},
          {"div", divide},
          {"rcp", function_of_one<reciprocal>},
          {"sqrt", function_of_one<::sqrt>},
          {"rsqrt", function_of_one<reciprocal_root>},
          {"ex2", function_of_one<::exp2>},
          {"lg2", function_of_one<::log2>},
          {"tanh", function_of_one<::tanh>}};
}

}  // namespace ptxsim
