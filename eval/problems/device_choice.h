#pragma once

#include <string>

#include "solkern/context.h"

namespace solkern::eval {

// Where kernels run, in a form that another process can be told.
struct DeviceChoice {
  // It also sets the threads of the reference and of the inputs' generation.
  Context open() const;

  bool is_cuda = false;
  int threads = 0;
  std::string config;
  std::string tuning_table;
};

}  // namespace solkern::eval
