// A PTX module as it was written. Nothing here knows what an instruction does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxsim {

// A PTX type such as .s32, .pred or .bf16x2.
struct Type {
  enum Kind { bits, unsigned_integer, signed_integer, ieee_float, brain_float, predicate };

  static std::optional<Type> named(std::string_view name);

  bool is_float() const { return kind == ieee_float || kind == brain_float; }
  bool is_signed() const { return kind == signed_integer; }
  int bytes() const { return width * count / 8; }

  // The value of this type in a register's low bits, sign- or zero-extended.
  uint64_t extend(uint64_t value) const {
    const int unused = std::max(64 - width * count, 0);
    return is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(value << unused) >> unused)
                       : value << unused >> unused;
  }

  Kind kind = bits;
  int width = 32;  // Of each of the `count` elements.
  int count = 1;
};

inline constexpr Type kU32{Type::unsigned_integer, 32};
inline constexpr Type kF32{Type::ieee_float, 32};

enum class Space { generic, global, shared, local, param, constant, cluster };

std::optional<Space> space_named(std::string_view name);

struct Operand {
  enum Kind {
    word,     // A name or a number, in `text`.
    list,     // {a, b}, or a|b
    address,  // [a]
  };

  Kind kind = word;
  std::string text{};
  bool is_negated = false;  // !p
  int64_t offset = 0;       // a+4
  std::vector<Operand> parts{};
};

struct SourceLine {
  int file = 0;
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

struct Instruction {
  std::string name;  // With its modifiers: "ld.global.f32"
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  int scope;
  SourceLine line;
  SourceLine kernel_line;  // Where that was inlined into the kernel's body.
};

struct Variable {
  std::string name;
  Space space;
  Type type;
  int64_t alignment;
  int64_t bytes;  // 0 for dynamic shared memory.
  std::vector<std::string> initial_values;
};

// The names that one pair of braces declares.
struct Scope {
  int parent = -1;
  std::map<std::string, Type, std::less<>> registers{};
  std::map<std::string, Type, std::less<>> numbered_registers{};  // %r<9> declares %r0 to %r8.
  std::map<std::string, int, std::less<>> labels{};
};

struct Entry {
  std::vector<Variable> variables;  // Its parameters come first, in order.
  std::vector<Scope> scopes;
  std::vector<Instruction> instructions;
  int64_t most_threads = 0;  // From __launch_bounds__, or 0.
  SourceLine line;
};

struct Module {
  int capability = 0;  // 80 for sm_80
  std::map<std::string, Entry, std::less<>> entries;
  std::map<std::string, Variable, std::less<>> variables;
  std::map<int, std::string> files;

  std::string describe(SourceLine line) const;
};

// Throws a Stop at any directive that it does not know.
Module parse_module(std::string_view ptx);

}  // namespace ptxsim
