#pragma once

#include <string>

namespace solkern::test {

// A path below the project's root.
std::string source_path(const std::string& relative);

}  // namespace solkern::test
