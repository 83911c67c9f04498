// The side that holds the solution. It runs each case as the command runs its own.
#pragma once

#include <memory>

#include "problems/implementation.h"
#include "problems/problem.h"

namespace solkern::solutions {

struct Solution {
  eval::Implementation implementation;
  // The tensors' memory lasts as long as `owner`. This and the call's functions may throw a
  // Breakdown.
  std::function<eval::BoundCall(const eval::Views&, const std::shared_ptr<void>& owner)> bind;
};

// It throws an Error if the solution cannot be found or read, and a Breakdown if it does not build.
using Loader = std::function<Solution(const eval::Problem&, const Context&)>;

// Answers the command until it hangs up. Returns its report, which is empty if it made none.
std::string serve(int socket, const Loader& load);

}  // namespace solkern::solutions
