#include "instructions/decoder.h"

#include <algorithm>

#include "checks/report.h"

namespace ptxsim {

Decoder::Decoder(const Instruction& instruction, Kernel& kernel, Symbols& symbols)
    : instruction_(instruction), kernel_(kernel), symbols_(symbols) {
  const std::string_view name = instruction.name;
  size_t dot = name.find('.');
  opcode_ = name.substr(0, dot);
  while (dot != std::string_view::npos) {
    const size_t start = dot + 1;
    dot = name.find('.', start);
    modifiers_.push_back(name.substr(start, dot - start));
  }
}

std::string_view Decoder::take_starting(std::string_view prefix) {
  const auto found =
      std::find_if(modifiers_.begin(), modifiers_.end(),
                   [&](std::string_view modifier) { return modifier.starts_with(prefix); });
  if (found == modifiers_.end()) unsupported(text("a modifier like .{}... was expected", prefix));
  const std::string_view rest = found->substr(prefix.size());
  modifiers_.erase(found);
  return rest;
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::take_any(Choices modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (take(modifier)) return modifier;
  }
  return {};
}

std::string_view Decoder::require(Choices modifiers) {
  const std::string_view modifier = take_any(modifiers);
  if (modifier.empty()) unsupported(text("only forms like .{} are known", *modifiers.begin()));
  return modifier;
}

Space Decoder::take_space() {
  return space_named(take_any({"global", "shared", "shared::cta", "shared::cluster", "local",
                               "param", "const"}))
      .value_or(Space::generic);
}

std::optional<Rounding> Decoder::take_rounding(std::string_view suffix) {
  for (const auto& [name, rounding] : {std::pair{"rn", Rounding::nearest_even},
                                       {"rz", Rounding::toward_zero},
                                       {"rm", Rounding::down},
                                       {"rp", Rounding::up}}) {
    if (take(name + std::string(suffix))) return rounding;
  }
  return std::nullopt;
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = Type::named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  unsupported("its type is unknown");
}

Type Decoder::take_integer_type() {
  const Type type = take_type();
  if (type.is_float()) unsupported("only integer types are known");
  return type;
}

Type Decoder::take_float_type() {
  const Type type = take_type();
  if (!type.is_float()) unsupported("only float types are known");
  return type;
}

bool Decoder::has_float_type() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(), [](std::string_view modifier) {
    return modifier == "f32x2" || Type::named(modifier).value_or(kU32).is_float();
  });
}

const Operand& Decoder::next_operand() {
  if (!has_operand()) unsupported("it has too few operands");
  return instruction_.operands[next_operand_++];
}

bool Decoder::next_is_list() const {
  return has_operand() && instruction_.operands[next_operand_].kind == Operand::list;
}

bool Decoder::next_is_predicate() {
  if (!has_operand()) return false;
  const auto found =
      symbols_.find_register(instruction_.operands[next_operand_].text, instruction_.scope);
  return found && found->type.kind == Type::predicate;
}

Slot Decoder::target_of(const Operand& operand) {
  const auto found = symbols_.find_register(operand.text, instruction_.scope);
  if (!found) unsupported(text("it cannot write to \"{}\"", operand.text));
  return writes_.emplace_back(found->slot);
}

Slot Decoder::source_of(const Operand& operand, Type type) {
  if (operand.is_negated) unsupported(text("it cannot negate {}", operand.text));
  if (const auto value = parse_number(operand.text, type)) return constant(*value + operand.offset);
  if (const auto found = symbols_.find_register(operand.text, instruction_.scope)) {
    if (operand.offset != 0) unsupported(text("it cannot add an offset to {}", operand.text));
    return reads_.emplace_back(found->slot);
  }
  if (const auto place = symbols_.find_variable(operand.text)) {
    return symbols_.address_of(*place, operand.offset);
  }
  unsupported(text("the operand \"{}\" is unknown", operand.text));
}

Predicate Decoder::predicate_of(const Operand& operand) {
  return {source_of({.text = operand.text}, kU32), operand.is_negated};
}

Slot Decoder::target() { return target_of(next_operand()); }

Slot Decoder::source(Type type) { return source_of(next_operand(), type); }

std::vector<Slot> Decoder::targets() {
  if (!next_is_list()) return {target()};
  std::vector<Slot> slots;
  for (const Operand& part : next_operand().parts) slots.push_back(target_of(part));
  return slots;
}

std::vector<Slot> Decoder::sources(Type type) {
  if (!next_is_list()) return {source(type)};
  std::vector<Slot> slots;
  for (const Operand& part : next_operand().parts) slots.push_back(source_of(part, type));
  return slots;
}

Address Decoder::address(Space space) {
  const Operand& operand = next_operand();
  if (operand.kind != Operand::address || operand.parts.size() != 1)
    unsupported("an address was expected");
  return address_of(operand.parts[0], space);
}

std::pair<Address, std::vector<Slot>> Decoder::tensor_address() {
  const Operand& operand = next_operand();
  if (operand.kind != Operand::address || operand.parts.size() != 2)
    unsupported("a tensor map and coordinates were expected");
  std::vector<Slot> coordinates;
  for (const Operand& part : operand.parts[1].parts) coordinates.push_back(source_of(part, kU32));
  return {address_of(operand.parts[0], Space::generic), coordinates};
}

bool Decoder::next_is_address() const {
  return has_operand() && instruction_.operands[next_operand_].kind == Operand::address;
}

Address Decoder::address_of(const Operand& base, Space space) {
  if (const auto found = symbols_.find_register(base.text, instruction_.scope)) {
    return {space, found->slot, base.offset, found->type.width == 32};
  }
  const auto place = symbols_.find_variable(base.text);
  return {place ? place->space : space, source_of(base, kU32), 0, false};
}

int Decoder::label() {
  const std::string& name = next_operand().text;
  const std::optional<int> pc = symbols_.find_label(name, instruction_.scope);
  if (!pc) unsupported(text("the label {} is unknown", name));
  return *pc;
}

int64_t Decoder::number() {
  const std::optional<uint64_t> value = parse_number(next_operand().text, kU32);
  if (!value) unsupported("a number was expected");
  return static_cast<int64_t>(*value);
}

void Decoder::may_write_shared(Space space, int bytes) {
  if (space != Space::shared && space != Space::cluster && space != Space::generic) return;
  kernel_.shared_granule = std::min(kernel_.shared_granule, bytes);
}

Operation Decoder::finish(Execute execute) {
  if (!modifiers_.empty()) unsupported(text("the modifier .{} is unknown", modifiers_.front()));
  if (has_operand()) unsupported("it has too many operands");
  std::optional<Predicate> guard;
  if (instruction_.guard) guard = predicate_of(*instruction_.guard);
  return {std::move(execute), guard, members_, special_functions_, role_, std::move(reads_),
          std::move(writes_)};
}

void Decoder::unsupported(std::string_view why) const {
  throw Stop(Fault::unsupported, text("{}: {}", instruction_.name, why));
}

}  // namespace ptxsim
