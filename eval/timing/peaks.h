// Loops that run at the CPU's limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/instruction_set.h"
#include "core/packed_weight.h"

namespace solkern::eval {

// Issues independent multiply-adds on registers for some microseconds, and returns the operations
// done. Where the instruction set lacks the arithmetic, the kernels' stand-in for it is used.
template <Isa kIsa>
double multiply_at_peak(Arithmetic arithmetic);

// The same, with those of this CPU's instructions that the kernels do not use. Each is at least as
// accurate as TF32, or as bfloat16 if that is allowed.
using PeakLoop = std::function<double()>;
std::vector<PeakLoop> unused_peak_loops(bool allows_bfloat16);

// Reads every cache line of `bytes`, a multiple of 4096.
template <Isa kIsa>
void read_at_peak(const std::byte* memory, int64_t bytes);

}  // namespace solkern::eval
