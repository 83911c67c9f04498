// Pieces of a file, made fit for a one-line message.
#pragma once

#include <algorithm>

#include "core/text.h"

namespace solkern::eval {

// The start of some text, quoted.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 80;
  return format_text("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

// nlohmann-json's messages end with raw input, of any length.
inline std::string_view without_input(std::string_view message) {
  constexpr size_t kLongest = 200;
  return message.substr(0, std::min(message.find("; last read"), kLongest));
}

}  // namespace solkern::eval
