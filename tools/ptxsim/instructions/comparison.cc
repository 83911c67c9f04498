// setp and selp
#include "instructions/families.h"
#include "instructions/float_rules.h"

namespace ptxsim {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome : unsigned { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
unsigned outcome(T a, T b) {
  if (a < b) return kLess;
  if (a > b) return kGreater;
  return a == b ? kEqual : kUnordered;
}

unsigned take_comparison(Decoder& decoder) {
  static const std::map<std::string, unsigned> ordered = {
      {"eq", kEqual},         {"ne", kLess | kGreater}, {"lt", kLess},
      {"le", kLess | kEqual}, {"gt", kGreater},         {"ge", kGreater | kEqual}};
  for (const auto& [name, outcomes] : ordered) {
    if (decoder.take(name)) return outcomes;
    if (decoder.take(name + "u")) return outcomes | kUnordered;
  }
  return decoder.require({"num", "nan"}) == "nan" ? kUnordered : kLess | kEqual | kGreater;
}

Execute set_predicate(Decoder& decoder) {
  const unsigned holds = take_comparison(decoder);
  const Type type = decoder.take_type();
  const auto compare_as = [&](auto read) {
    return elementwise<2>(decoder, type, [=](uint64_t a, uint64_t b) {
      return (outcome(read(a), read(b)) & holds) != 0;
    });
  };
  if (type.is_float()) {
    return compare_as(
        [rules = FloatRules{type, decoder.take("ftz")}](uint64_t a) { return rules.read(a); });
  }
  if (type.is_signed())
    return compare_as([=](uint64_t a) { return static_cast<int64_t>(type.extend(a)); });
  return compare_as([=](uint64_t a) { return type.extend(a); });
}

Execute select(Decoder& decoder) {
  return elementwise<3>(
      decoder, decoder.take_type(),
      [](uint64_t a, uint64_t b, uint64_t predicate) { return (predicate & 1) != 0 ? a : b; });
}

}  // namespace

Family comparison_instructions() { return {{"setp", set_predicate}, {"selp", select}}; }

}  // namespace ptxsim
