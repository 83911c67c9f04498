#pragma once

#include "bench/problem.h"
#include "core/buffer.h"
#include "core/instruction_set.h"
#include "solkern/context.h"

namespace solkern::bench {

// Measures the CPU's peaks with a context's threads and instruction set, and flushes its caches.
class CpuProbe {
 public:
  explicit CpuProbe(const Context& context);

  // Operations each second, with the fastest instructions that these operands allow.
  double measure_rate(Operands operands) const;

  // Reads enough memory to evict everything else, and returns the bytes each second of doing so.
  double flush_caches() const;

 private:
  Isa isa_;
  int threads_;
  Buffer flush_;
};

}  // namespace solkern::bench
