// Text for messages. Formatting goes through one compiled copy of fmt, which is slow to compile.
#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>

#include "solkern/tensor.h"

namespace solkern {

[[gnu::cold]] std::string format_erased(fmt::string_view format, fmt::format_args args);

template <class... Args>
std::string format_text(fmt::format_string<const Args&...> format, const Args&... args) {
  return format_erased(format.get(), fmt::make_format_args(args...));
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  for (const auto& item : items) text += format_text("{}{}", text.empty() ? "" : separator, item);
  return text;
}

std::string_view to_string(DType dtype);
std::string to_string(Device device);
std::string to_string(const Extents& extents);

}  // namespace solkern
