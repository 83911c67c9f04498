#include "execution/symbols.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <set>

#include "checks/report.h"
#include "execution/block.h"
#include "execution/float_formats.h"
#include "execution/special_registers.h"

namespace ptxsim {
namespace {

// Adds a variable to the end of a space, and returns its offset.
int64_t append(int64_t& size, const Variable& variable) {
  const int64_t offset = (size + variable.alignment - 1) / variable.alignment * variable.alignment;
  size = offset + variable.bytes;
  return offset;
}

void collect_words(const std::vector<Operand>& operands, std::set<std::string>& words) {
  for (const Operand& operand : operands) {
    words.insert(operand.text);
    collect_words(operand.parts, words);
  }
}

}  // namespace

std::optional<uint64_t> parse_number(const std::string& word, Type type) {
  if (word == "WARP_SZ") return kWarpSize;
  const size_t first = word.starts_with('-') ? 1 : 0;
  if (word.size() <= first || std::isdigit(static_cast<unsigned char>(word[first])) == 0) {
    return std::nullopt;
  }
  const auto hexadecimal = [&] { return std::strtoull(word.c_str() + 2, nullptr, 16); };
  if (word.starts_with("0f") || word.starts_with("0F")) return hexadecimal();
  if (word.starts_with("0d") || word.starts_with("0D")) {
    return type.width == 64 ? hexadecimal()
                            : encode(std::bit_cast<double>(uint64_t{hexadecimal()}), kF32);
  }
  if (word.find('.') != std::string::npos) {
    return encode(std::strtod(word.c_str(), nullptr), {Type::ieee_float, type.width});
  }
  return std::strtoull(word.c_str(), nullptr, 0);
}

Symbols::Symbols(Kernel& kernel, DeviceMemory& memory, Globals& globals)
    : kernel_(kernel),
      memory_(memory),
      globals_(globals),
      registers_(assign_slots(*kernel.entry, kernel.registers)) {
  place_variables();
}

void Symbols::place_variables() {
  for (const Variable& variable : kernel_.entry->variables) place(variable);
  // A module's shared variables take room only in the kernels that name them.
  std::set<std::string> words;
  for (const Instruction& instruction : kernel_.entry->instructions) {
    collect_words(instruction.operands, words);
  }
  std::vector<std::string> dynamic_names;
  Variable dynamic{"", Space::shared, {}, 1, 0, {}};
  for (const auto& [name, variable] : kernel_.module->variables) {
    if (variable.space != Space::shared || !words.contains(name)) continue;
    if (variable.bytes > 0) {
      place(variable);
    } else {
      dynamic_names.push_back(name);
      dynamic.alignment = std::max(dynamic.alignment, variable.alignment);
    }
  }
  int64_t end = kernel_.static_shared_bytes;
  kernel_.dynamic_shared_offset = append(end, dynamic);
  for (const std::string& name : dynamic_names) {
    places_[name] = {Space::shared, static_cast<uint64_t>(kSharedStart + end)};
  }
}

void Symbols::place(const Variable& variable) {
  int64_t address = 0;
  if (variable.space == Space::param) {
    address = append(kernel_.parameter_bytes, variable);
    kernel_.parameters.push_back({address, variable.bytes});
  } else if (variable.space == Space::local) {
    address = append(kernel_.local_bytes, variable);
  } else if (variable.space == Space::shared) {
    address = kSharedStart + append(kernel_.static_shared_bytes, variable);
  } else {
    address = static_cast<int64_t>(global_address(variable));
  }
  places_[variable.name] = {variable.space, static_cast<uint64_t>(address)};
}

uint64_t Symbols::global_address(const Variable& variable) {
  if (globals_.contains(variable.name)) return globals_[variable.name];
  const uint64_t address = memory_.allocate(variable.bytes);
  std::byte* bytes = memory_.find(address, variable.bytes);
  std::fill_n(bytes, variable.bytes, std::byte{0});
  for (const std::string& word : variable.initial_values) {
    const std::optional<uint64_t> value = parse_number(word, variable.type);
    if (!value) throw Stop(Fault::unsupported, text("{} as a value of {}", word, variable.name));
    std::memcpy(bytes, &*value, variable.type.bytes());
    bytes += variable.type.bytes();
  }
  return globals_[variable.name] = address;
}

std::optional<Symbols::Place> Symbols::find_variable(const std::string& name) {
  if (!places_.contains(name)) {
    const auto global = kernel_.module->variables.find(name);
    if (global == kernel_.module->variables.end()) return std::nullopt;
    place(global->second);
  }
  return places_[name];
}

std::optional<Symbols::Register> Symbols::find_register(const std::string& name, int scope) {
  if (const std::optional<Declaration> declared = find_declaration(*kernel_.entry, name, scope)) {
    return Register{registers_.at(declared->name), declared->type};
  }
  const SpecialValue special = find_special_register(name);
  if (special == nullptr && name != "_") return std::nullopt;
  const auto [entry, is_new] = registers_.try_emplace({-1, name}, Slot{kernel_.registers});
  if (is_new) ++kernel_.registers;
  if (special != nullptr && is_new) kernel_.special_registers.emplace_back(entry->second, special);
  return Register{entry->second, kU32};
}

std::optional<int> Symbols::find_label(const std::string& name, int scope) const {
  for (; scope >= 0; scope = kernel_.entry->scopes[scope].parent) {
    const auto& labels = kernel_.entry->scopes[scope].labels;
    if (const auto label = labels.find(name); label != labels.end()) return label->second;
  }
  return std::nullopt;
}

Slot Symbols::address_of(const Place& place, int64_t offset) {
  const uint64_t address = place.address + offset;
  if (place.space != Space::shared) return constant(address);
  const auto [entry, is_new] =
      registers_.try_emplace({-1, std::to_string(address)}, Slot{kernel_.registers});
  if (is_new) {
    kernel_.special_registers.emplace_back(
        Slot{kernel_.registers++}, [address](const Warp& warp, int) {
          return address + (static_cast<uint64_t>(warp.block().rank()) << kRankShift);
        });
  }
  return entry->second;
}

Slot Symbols::constant(uint64_t value) {
  const auto [entry, is_new] =
      constants_.try_emplace(value, Slot{~static_cast<int>(kernel_.constants.size())});
  if (is_new) kernel_.constants.emplace_back().fill(value);
  return entry->second;
}

}  // namespace ptxsim
