#pragma once

#include "problems/adapters/adapter.h"
#include "solkern/ssd_diagonal.h"

namespace solkern::eval {

// Despite its name, the benchmark uses A_cumsum as each step's log decay.
inline SsdDiagonalArgs ssd_diagonal_arguments(const Views& tensors) {
  return {.x = tensors.at("hidden_states"),
          .a = tensors.at("A_cumsum"),
          .b = tensors.at("B"),
          .c = tensors.at("C"),
          .output = tensors.at("Y_diag")};
}

}  // namespace solkern::eval
