#pragma once

#include <map>
#include <optional>
#include <string>

#include "execution/register_file.h"

namespace ptxsim {

// Gives a kernel's registers, constants and variables their places.
class Symbols {
 public:
  Symbols(Kernel& kernel, DeviceMemory& memory, Globals& globals);

  struct Register {
    Slot slot;
    Type type;
  };
  // Also finds special registers, and "_", which takes results that are not wanted.
  std::optional<Register> find_register(const std::string& name, int scope);
  std::optional<int> find_label(const std::string& name, int scope) const;

  struct Place {
    Space space;
    uint64_t address;  // Within that space.
  };
  std::optional<Place> find_variable(const std::string& name);

  Slot constant(uint64_t value);
  // A shared variable's address depends on the block.
  Slot address_of(const Place& place, int64_t offset);

 private:
  void place_variables();
  void place(const Variable& variable);
  uint64_t global_address(const Variable& variable);

  Kernel& kernel_;
  DeviceMemory& memory_;
  Globals& globals_;
  std::map<RegisterName, Slot> registers_;
  std::map<uint64_t, Slot> constants_;
  std::map<std::string, Place> places_;
};

// The bits of a number as an operand of this type. Nothing if the word is not a number.
std::optional<uint64_t> parse_number(const std::string& word, Type type);

}  // namespace ptxsim
