#pragma once

#include <string>

namespace solkern::eval {

// Someone's solution, as tables and records name it.
struct Implementation {
  std::string name;
  std::string language;
  std::string symbol;
  std::string source_digest;  // "sha256:...", or empty if its source is unknown.
};

}  // namespace solkern::eval
