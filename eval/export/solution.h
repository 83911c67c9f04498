// A problem's solution in the format of SOL-ExecBench, made from the library's own sources.
#pragma once

#include <string>
#include <string_view>

#include "problems/problem.h"

namespace solkern::solution {

struct Target {
  std::string hardware;  // "B200" or "LOCAL"
  int capability;        // Such as 100. With 0, the builder chooses, and products use mma.sync.
};

std::string solution_json(const eval::Problem& problem, const Target& target,
                          const std::string& author);

// A file of include/ or src/ as it was at the build, by the path that includes name. Empty if it is
// not one that a solution can have.
std::string_view library_source(std::string_view path);

}  // namespace solkern::solution
