// What lies between a solution's binding, which knows torch, and the rest, which does not.
#pragma once

#include <span>

#include "core/function_ref.h"
#include "solkern/export.h"
#include "solkern/tensor.h"

// The arguments are the problem's inputs and then its outputs. Scalars are 0-d float32 tensors on
// the host. What `allocate` returns must be safe to use on the stream until the work has run.
extern "C" SOLKERN_API void solkern_solve(std::span<const solkern::MutableTensor> arguments,
                                          void* stream,
                                          solkern::FunctionRef<void*(size_t bytes)> allocate);
