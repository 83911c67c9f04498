#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

namespace solkern::cli {

// A line on the terminal, if there is one, that lasts as long as this object.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& text) { show(text); }
  ~ProgressLine() { show(""); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

 private:
  static void show(const std::string& text) {
    // A line that wrapped could not be erased.
    if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%.79s", text.c_str());
  }
};

}  // namespace solkern::cli
