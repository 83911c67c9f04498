#pragma once

#include <stdexcept>
#include <string>

#include "solkern/export.h"

namespace solkern {

enum class ErrorKind {
  invalid_argument,  // The call was wrong, and nothing was written.
  system,            // A device is missing or failed, or memory ran out.
};

// The one exception that solkern throws. Its message is one line that names the cause.
class SOLKERN_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace solkern
