#pragma once

#include <initializer_list>
#include <string_view>
#include <tuple>
#include <vector>

#include "checks/memory_access.h"
#include "execution/float_formats.h"
#include "execution/symbols.h"
#include "execution/warp.h"

namespace ptxsim {

// Reads one instruction for its family. A family takes each modifier and operand that it honours;
// any that is left over makes the instruction unsupported, so nothing is ever ignored by accident.
class Decoder {
 public:
  using Choices = std::initializer_list<std::string_view>;

  Decoder(const Instruction& instruction, Kernel& kernel, Symbols& symbols);

  std::string_view opcode() const { return opcode_; }

  bool take(std::string_view modifier);
  // The first of these that is there, or nothing.
  std::string_view take_any(Choices modifiers);
  std::string_view require(Choices modifiers);
  // What follows the prefix, in the modifier that has it.
  std::string_view take_starting(std::string_view prefix);
  Space take_space();
  // "rn", "rz", "rm" or "rp", each followed by `suffix`.
  std::optional<Rounding> take_rounding(std::string_view suffix = "");
  // The first type that is left.
  Type take_type();
  Type take_integer_type();
  Type take_float_type();
  bool has_float_type() const;

  // Each of these takes the next operand.
  bool has_operand() const { return next_operand_ < instruction_.operands.size(); }
  bool next_is_list() const;
  bool next_is_address() const;
  bool next_is_predicate();
  Slot target();
  Slot source(Type type = kU32);
  // A list, or a single operand.
  std::vector<Slot> targets();
  std::vector<Slot> sources(Type type = kU32);
  Predicate predicate() { return predicate_of(next_operand()); }
  Address address(Space space);
  // [map, {coordinates}]
  std::pair<Address, std::vector<Slot>> tensor_address();
  int label();
  int64_t number();

  // The instruction waits for the lanes in this mask, or for the whole warp.
  void waits_for(Slot members) { members_ = members; }
  void waits_for_warp() { members_ = symbols_.constant(kAllLanes); }
  void counts_special_functions(int in_lane) { special_functions_ = in_lane; }
  void has_role(Operation::Role role) { role_ = role; }
  void uses_tensor_memory() { kernel_.uses_tensor_memory = true; }
  void may_write_shared(Space space, int bytes);
  Slot constant(uint64_t value) { return symbols_.constant(value); }

  Operation finish(Execute execute);
  [[noreturn]] void unsupported(std::string_view why) const;

 private:
  const Operand& next_operand();
  Address address_of(const Operand& base, Space space);
  Slot target_of(const Operand& operand);
  Slot source_of(const Operand& operand, Type type);
  Predicate predicate_of(const Operand& operand);

  const Instruction& instruction_;
  Kernel& kernel_;
  Symbols& symbols_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  size_t next_operand_ = 0;
  std::optional<Slot> members_;
  int special_functions_ = 0;
  Operation::Role role_ = Operation::Role::computes;
  std::vector<Slot> reads_;
  std::vector<Slot> writes_;
};

// target = function(sources...), in each active lane.
template <class Function, class... Slots>
Execute lanewise(Slot target, Function function, Slots... sources) {
  return [=](Warp& warp, Mask lanes) {
    Lanes& results = warp.write(target);
    [&](const auto&... values) {
      for_each_lane(lanes, [&](int lane) { results[lane] = function(values[lane]...); });
    }(warp.read(sources)...);
  };
}

// Takes a target and kSources sources of one type, and applies `function` lanewise.
template <size_t kSources, class Function>
Execute elementwise(Decoder& decoder, Type type, Function function) {
  const Slot target = decoder.target();
  std::array<Slot, kSources> sources;
  for (Slot& source : sources) source = decoder.source(type);
  return std::apply([&](auto... slots) { return lanewise(target, function, slots...); }, sources);
}

}  // namespace ptxsim
