#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace solkern::cpu {

// 1 for a call that one thread finishes in about 30 µs, which would not repay waking the others,
// and otherwise `threads`. `elements` counts what the call reads and writes in memory.
constexpr int threads_for_work(int threads, double multiply_adds, double elements) {
  return multiply_adds + 16 * elements < 0x1p20 ? 1 : threads;
}

// Sizes multiplied in floating point, where they cannot overflow.
template <class... Sizes>
constexpr double product_of(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

// Calls work(thread, task) once for each task, with `thread` below `threads`. Each thread takes a
// range of consecutive tasks in order, then steals from the other ranges, so a slow core delays
// little. Denormals are flushed to zero, and each thread's floating-point mode is restored.
void parallel_for(int threads, int64_t tasks, FunctionRef<void(int, int64_t)> work);

}  // namespace solkern::cpu
