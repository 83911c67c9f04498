#include <tuple>

#include "parser/lexer.h"
#include "parser/syntax.h"

namespace ptxsim {
namespace {

Type parse_type(Lexer& lexer) {
  const std::optional<Type> type = Type::named(lexer.peek().substr(1));
  if (!type) lexer.fail("a type");
  lexer.take();
  return *type;
}

std::optional<Space> take_space(Lexer& lexer) {
  if (!lexer.peek().starts_with('.')) return std::nullopt;
  const std::optional<Space> space = space_named(lexer.peek().substr(1));
  if (space) lexer.take();
  return space;
}

std::string parse_signed_word(Lexer& lexer) {
  const std::string sign = lexer.take_if("-") ? "-" : "";
  return sign + std::string(lexer.take());
}

// .align 16 .b8 name[64] = {1, 2}
Variable parse_variable(Lexer& lexer, Space space) {
  const int64_t alignment = lexer.take_if(".align") ? lexer.take_integer() : 0;
  const Type type = parse_type(lexer);
  if (lexer.take_if(".ptr")) {  // Facts about what a parameter points to.
    take_space(lexer);
    if (lexer.take_if(".align")) lexer.take_integer();
  }
  Variable variable{std::string(lexer.take()),
                    space,
                    type,
                    alignment > 0 ? alignment : type.bytes(),
                    type.bytes(),
                    {}};
  while (lexer.take_if("[")) {
    variable.bytes *= lexer.peek() == "]" ? 0 : lexer.take_integer();
    lexer.expect("]");
  }
  if (lexer.take_if("=")) {
    while (lexer.peek() != ";") {
      if (lexer.take_if("{") || lexer.take_if("}") || lexer.take_if(",")) continue;
      variable.initial_values.push_back(parse_signed_word(lexer));
    }
  }
  return variable;
}

Operand parse_operand(Lexer& lexer);

Operand parse_group(Lexer& lexer, Operand::Kind kind, std::string_view end) {
  Operand group{.kind = kind};
  while (!lexer.take_if(end)) {
    group.parts.push_back(parse_operand(lexer));
    lexer.take_if(",");
  }
  return group;
}

Operand parse_operand(Lexer& lexer) {
  if (lexer.take_if("{")) return parse_group(lexer, Operand::list, "}");
  if (lexer.take_if("(")) return parse_group(lexer, Operand::list, ")");
  if (lexer.take_if("[")) return parse_group(lexer, Operand::address, "]");
  Operand operand;
  operand.is_negated = lexer.take_if("!");
  operand.text = parse_signed_word(lexer);
  if (lexer.take_if("+")) operand.offset = lexer.take_integer();
  if (!lexer.take_if("|")) return operand;
  return {.kind = Operand::list, .parts = {operand, parse_operand(lexer)}};
}

class EntryParser {
 public:
  explicit EntryParser(Lexer& lexer) : lexer_(lexer) {}

  Entry parse() {
    parse_header();
    do {
      parse_statement();
    } while (scope_ >= 0);
    return std::move(entry_);
  }

 private:
  using Position = std::tuple<int, int, int>;  // File, line and column.

  void parse_header() {
    lexer_.expect("(");
    while (!lexer_.take_if(")")) {
      lexer_.expect(".param");
      entry_.variables.push_back(parse_variable(lexer_, Space::param));
      lexer_.take_if(",");
    }
    while (lexer_.peek() != "{") {
      if (lexer_.take_if(".maxntid")) {
        entry_.most_threads = lexer_.take_integer();
        while (lexer_.take_if(",")) entry_.most_threads *= lexer_.take_integer();
      } else if (lexer_.take_if(".minnctapersm") || lexer_.take_if(".maxnreg")) {
        lexer_.take_integer();  // These only guide ptxas.
      } else {
        lexer_.fail("a kernel's body");
      }
    }
  }

  void parse_statement() {
    if (lexer_.take_if("{")) {
      entry_.scopes.push_back({.parent = scope_});
      scope_ = static_cast<int>(entry_.scopes.size()) - 1;
    } else if (lexer_.take_if("}")) {
      scope_ = entry_.scopes[scope_].parent;
    } else if (lexer_.take_if(".loc")) {
      parse_location();
    } else if (lexer_.take_if(".reg")) {
      parse_registers();
    } else if (lexer_.take_if(".pragma")) {
      lexer_.take();
    } else if (const std::optional<Space> space = take_space(lexer_)) {
      entry_.variables.push_back(parse_variable(lexer_, *space));
    } else if (!lexer_.take_if(";")) {
      parse_label_or_instruction();
    }
  }

  Position parse_position() {
    return Position{lexer_.take_integer(), lexer_.take_integer(), lexer_.take_integer()};
  }

  // .loc 2 209 9, function_name $L, inlined_at 1 84 3
  void parse_location() {
    const Position position = parse_position();
    line_ = {std::get<0>(position), std::get<1>(position)};
    kernel_line_ = line_;
    if (lexer_.take_if(",")) {
      lexer_.expect("function_name");
      parse_operand(lexer_);
      lexer_.expect(",");
      lexer_.expect("inlined_at");
      const Position caller = parse_position();
      const SourceLine callers_line{std::get<0>(caller), std::get<1>(caller)};
      kernel_line_ = kernel_lines_.try_emplace(caller, callers_line).first->second;
    }
    kernel_lines_[position] = kernel_line_;
    if (entry_.line.file == 0) entry_.line = kernel_line_;
  }

  void parse_registers() {
    const Type type = parse_type(lexer_);
    Scope& scope = entry_.scopes[scope_];
    do {
      const std::string name(lexer_.take());
      if (lexer_.take_if("<")) {
        lexer_.take_integer();
        lexer_.expect(">");
        scope.numbered_registers[name] = type;
      } else {
        scope.registers[name] = type;
      }
    } while (lexer_.take_if(","));
  }

  void parse_label_or_instruction() {
    if (lexer_.peek().starts_with('.')) lexer_.fail("a known directive");
    std::optional<Operand> guard;
    if (lexer_.take_if("@")) guard = parse_operand(lexer_);
    std::string name(lexer_.take());
    if (lexer_.take_if(":")) {
      entry_.scopes[scope_].labels[name] = static_cast<int>(entry_.instructions.size());
      return;
    }
    entry_.instructions.push_back({std::move(name), std::move(guard),
                                   parse_group(lexer_, Operand::list, ";").parts, scope_, line_,
                                   kernel_line_});
  }

  Lexer& lexer_;
  Entry entry_;
  int scope_ = -1;
  SourceLine line_;
  SourceLine kernel_line_;
  std::map<Position, SourceLine> kernel_lines_;
};

// A kernel that calls a function fails at the call, so functions need no reading.
void skip_function(Lexer& lexer) {
  while (lexer.peek() != "{" && lexer.peek() != ";") lexer.take();
  if (!lexer.take_if(";")) lexer.skip_braces();
}

}  // namespace

Module parse_module(std::string_view ptx) {
  Lexer lexer(ptx);
  Module module;
  while (!lexer.peek().empty()) {
    if (lexer.take_if(".visible") || lexer.take_if(".extern") || lexer.take_if(".weak")) continue;
    if (lexer.take_if(".version")) {
      lexer.take();
    } else if (lexer.take_if(".target")) {
      if (!lexer.peek().starts_with("sm_")) lexer.fail("an architecture");
      module.capability = std::stoi(std::string(lexer.peek().substr(3)));
      lexer.skip_line();
    } else if (lexer.take_if(".address_size")) {
      lexer.expect("64");
    } else if (lexer.take_if(".file")) {
      const auto number = static_cast<int>(lexer.take_integer());
      module.files[number] = lexer.peek().substr(1, lexer.peek().size() - 2);
      lexer.skip_line();
    } else if (lexer.take_if(".section")) {
      lexer.skip_braces();
    } else if (lexer.take_if(".func")) {
      skip_function(lexer);
    } else if (lexer.take_if(".entry")) {
      const std::string name(lexer.take());
      module.entries[name] = EntryParser(lexer).parse();
    } else if (const std::optional<Space> space = take_space(lexer)) {
      const Variable variable = parse_variable(lexer, *space);
      module.variables.emplace(variable.name, variable);
      lexer.expect(";");
    } else {
      lexer.fail("a known directive");
    }
  }
  return module;
}

}  // namespace ptxsim
