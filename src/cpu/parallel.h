#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace solkern::cpu {

// Calls work(thread, task) once for each task, with `thread` below `threads`. Each thread takes a
// run of neighbouring tasks in order, then helps with the others' runs, so a slow core delays
// little. Denormals are flushed to zero, and each thread's floating-point mode is restored.
void parallel_for(int threads, int64_t tasks, FunctionRef<void(int, int64_t)> work);

}  // namespace solkern::cpu
