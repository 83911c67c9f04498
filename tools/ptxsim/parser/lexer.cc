#include "parser/lexer.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "checks/report.h"

namespace ptxsim {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_$%.").find(letter) != std::string_view::npos;
}

void drop_through(std::string_view& rest, std::string_view end) {
  const size_t found = rest.find(end);
  rest.remove_prefix(found == std::string_view::npos ? rest.size() : found + end.size());
}

}  // namespace

void Lexer::advance() {
  for (;;) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (rest_.starts_with("//")) {
      drop_through(rest_, "\n");
    } else if (rest_.starts_with("/*")) {
      drop_through(rest_, "*/");
    } else {
      break;
    }
  }
  size_t length = 0;
  if (rest_.starts_with('"')) length = rest_.find('"', 1) + 1;
  while (length < rest_.size()) {
    if (rest_.substr(length).starts_with("::")) {  // As in .L2::128B
      length += 2;
    } else if (is_in_word(rest_[length])) {
      ++length;
    } else {
      break;
    }
  }
  next_ = rest_.substr(0, std::max<size_t>(length, 1));
  rest_.remove_prefix(next_.size());
}

std::string_view Lexer::take() {
  const std::string_view token = next_;
  if (token.empty()) fail("more");
  advance();
  return token;
}

bool Lexer::take_if(std::string_view token) {
  if (next_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!take_if(token)) fail(token);
}

int64_t Lexer::take_integer() {
  const bool is_negative = take_if("-");
  if (next_.empty() || std::isdigit(static_cast<unsigned char>(next_[0])) == 0) fail("a number");
  const int64_t value = std::strtoll(std::string(take()).c_str(), nullptr, 0);
  return is_negative ? -value : value;
}

void Lexer::skip_line() {
  drop_through(rest_, "\n");
  advance();
}

void Lexer::skip_braces() {
  while (take() != "{") {
  }
  for (int depth = 1; depth > 0;) {
    const std::string_view token = take();
    if (token == "{") ++depth;
    if (token == "}") --depth;
  }
}

void Lexer::fail(std::string_view expected) const {
  throw Stop(Fault::unsupported, text(R"(expected {}, found "{}" before "{}")", expected, next_,
                                      rest_.substr(0, std::min<size_t>(rest_.find('\n'), 60))));
}

}  // namespace ptxsim
