#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "solkern/context.h"

namespace solkern::cli {

// --device, --threads and --config
class DeviceOptions {
 public:
  void add_to(CLI::App& command);
  Context make_context() const;

 private:
  std::string device_;
  std::string config_;
  int threads_ = 0;
};

// Why CUDA cannot be used, or nothing.
std::string cuda_problem();

// "AMD EPYC, avx2, 8 threads", or "NVIDIA H100, sm_90"
std::string describe(const Context& context);

}  // namespace solkern::cli
