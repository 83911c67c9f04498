#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "solkern/context.h"

namespace solkern::cli {

// --device and --threads
class DeviceOptions {
 public:
  void add_to(CLI::App& command);
  Context make_context() const;

 private:
  std::string device_ = "cpu";
  int threads_ = 0;
};

// "AMD EPYC, avx2, 8 threads"
std::string describe(const Context& context);

}  // namespace solkern::cli
