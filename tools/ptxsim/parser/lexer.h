#pragma once

#include <cstdint>
#include <string_view>

namespace ptxsim {

// Cuts PTX into words (names, directives, numbers, strings) and single punctuation marks.
class Lexer {
 public:
  explicit Lexer(std::string_view ptx) : rest_(ptx) { advance(); }

  // Empty at the end.
  std::string_view peek() const { return next_; }
  std::string_view take();
  bool take_if(std::string_view token);
  void expect(std::string_view token);
  int64_t take_integer();
  // Drops the next token and the rest of its line.
  void skip_line();
  // Drops everything through the brace that closes the next one.
  void skip_braces();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void advance();

  std::string_view rest_;
  std::string_view next_;
};

}  // namespace ptxsim
