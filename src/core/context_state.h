#pragma once

#include "core/buffer.h"
#include "core/instruction_set.h"
#include "solkern/context.h"

namespace solkern {

namespace cuda {
struct Gpu;
}

inline constexpr int kMaxThreads = 1024;

struct Context::State {
  Device device{};
  int threads = 0;
  Isa isa{};
  std::string instruction_set{};
  Buffer workspace{};  // For calls that supply none. It only grows.
  std::shared_ptr<cuda::Gpu> gpu{};
};

}  // namespace solkern
