#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "execution/kernel.h"

namespace ptxsim {

// A register's name, with the scope that declares it.
using RegisterName = std::pair<int, std::string>;

struct Declaration {
  RegisterName name;
  Type type;
};
std::optional<Declaration> find_declaration(const Entry& entry, const std::string& name, int scope);

// PTX names thousands of registers, most of which live for a few instructions. Those that are
// written and read within one stretch without branches share slots, which keeps a warp in the
// host's cache. Any that could be read before it is written has a slot of its own, and so starts as
// poison.
std::map<RegisterName, Slot> assign_slots(const Entry& entry, int& slot_count);

}  // namespace ptxsim
