#pragma once

#include "core/text.h"
#include "solkern/error.h"

namespace solkern {

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail_argument(fmt::format_string<const Args&...> format,
                                                          const Args&... args) {
  throw Error(ErrorKind::invalid_argument, format_text(format, args...));
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail_system(fmt::format_string<const Args&...> format,
                                                        const Args&... args) {
  throw Error(ErrorKind::system, format_text(format, args...));
}

}  // namespace solkern
