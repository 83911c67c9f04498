// A problem's solution in the format of SOL-ExecBench, made from the library's own sources.
#pragma once

#include <string>
#include <vector>

#include "cuda/runtime/tuning_table.h"
#include "problems/problem.h"

namespace solkern::solution {

struct Target {
  std::string hardware;  // "B200" or "LOCAL"
  int capability;        // Such as 100. With 0, the builder chooses, and products use mma.sync.
};

// The solution carries the tables' rows for its op, and uses the table that names the GPU it meets.
std::string solution_json(const eval::Problem& problem, const Target& target,
                          const std::string& author, std::vector<cuda::TuningTable> tables);

}  // namespace solkern::solution
