#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "problems/device_choice.h"

namespace solkern::cli {

// --device, --threads, --config and --tuning-table
class DeviceOptions {
 public:
  void add_to(CLI::App& command);
  eval::DeviceChoice choose() const;
  Context make_context() const { return choose().open(); }
  // Refuses --device cpu, in the name of `command`.
  Context make_cuda_context(std::string_view command) const;
  const std::string& tuning_table() const { return tuning_table_; }

 private:
  std::string device_;
  std::string config_;
  std::string tuning_table_;
  int threads_ = 0;
};

// Why CUDA cannot be used, or nothing. A bad tuning table is no such reason, and throws.
std::string cuda_problem(const std::string& tuning_table = {});

// "AMD EPYC, avx2, 8 threads", or "NVIDIA H100, sm_90"
std::string describe(const Context& context);

}  // namespace solkern::cli
