#pragma once

#include "core/buffer.h"
#include "core/instruction_set.h"
#include "solkern/context.h"

namespace solkern {

inline constexpr int kMaxThreads = 1024;

struct Context::State {
  Device device{};
  int threads = 0;
  Isa isa{};
  Buffer workspace{};  // For calls that supply none. It only grows.
};

}  // namespace solkern
