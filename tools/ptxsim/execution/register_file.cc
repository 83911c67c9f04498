#include "execution/register_file.h"

#include <algorithm>
#include <set>
#include <vector>

namespace ptxsim {
namespace {

struct Lifetime {
  RegisterName name;
  int first;
  int last;
  bool starts_with_write;
  bool meets_wgmma = false;  // Which has it for longer than any instruction names it.
};

// In order of first use.
class Lifetimes {
 public:
  explicit Lifetimes(const Entry& entry) : entry_(entry) {
    for (const Instruction& instruction : entry.instructions) {
      if (instruction.guard) note(*instruction.guard, false);
      // An instruction reads before it writes, and only its first operand can be a result.
      for (size_t i = instruction.operands.size(); i-- > 0;) {
        note(instruction.operands[i], i == 0 && !instruction.guard);
      }
      ++pc_;
    }
  }

  std::vector<Lifetime> all;

 private:
  void note(const Operand& operand, bool is_write) {
    for (const Operand& part : operand.parts) note(part, is_write && operand.kind == Operand::list);
    const auto declared = find_declaration(entry_, operand.text, entry_.instructions[pc_].scope);
    if (!declared) return;
    const auto [place, is_new] = index_.try_emplace(declared->name, all.size());
    if (is_new) all.push_back({declared->name, pc_, pc_, is_write});
    all[place->second].last = pc_;
    all[place->second].meets_wgmma |= entry_.instructions[pc_].name.starts_with("wgmma");
  }

  const Entry& entry_;
  std::map<RegisterName, size_t> index_;
  int pc_ = 0;
};

}  // namespace

std::optional<Declaration> find_declaration(const Entry& entry, const std::string& name,
                                            int scope) {
  const std::string_view stem(name.data(), name.find_last_not_of("0123456789") + 1);
  for (; scope >= 0; scope = entry.scopes[scope].parent) {
    const Scope& names = entry.scopes[scope];
    if (const auto named = names.registers.find(name); named != names.registers.end()) {
      return Declaration{{scope, name}, named->second};
    }
    const auto numbered = names.numbered_registers.find(stem);
    if (stem != name && numbered != names.numbered_registers.end()) {
      return Declaration{{scope, name}, numbered->second};
    }
  }
  return std::nullopt;
}

// Only a label lets a lane into the middle of a stretch. One that branches out never comes back but
// through a label.
std::map<RegisterName, Slot> assign_slots(const Entry& entry, int& slot_count) {
  std::set<int> labels;
  for (const Scope& scope : entry.scopes) {
    for (const auto& [name, pc] : scope.labels) labels.insert(pc);
  }
  std::map<RegisterName, Slot> slots;
  std::multimap<int, Slot> busy_until;
  for (const Lifetime& lifetime : Lifetimes(entry).all) {
    const auto next_label = labels.upper_bound(lifetime.first);
    const bool shares = lifetime.starts_with_write && !lifetime.meets_wgmma &&
                        (next_label == labels.end() || *next_label > lifetime.last);
    const bool reuses = shares && !busy_until.empty() && busy_until.begin()->first < lifetime.first;
    const Slot slot = reuses ? busy_until.extract(busy_until.begin()).mapped() : Slot{slot_count++};
    if (shares) busy_until.emplace(lifetime.last, slot);
    slots[lifetime.name] = slot;
  }
  return slots;
}

}  // namespace ptxsim
