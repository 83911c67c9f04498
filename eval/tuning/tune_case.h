#pragma once

#include "cuda/runtime/tuning_table.h"
#include "timing/trial.h"
#include "tuning/search.h"

namespace solkern::eval {

struct TunedCase {
  SearchResult search;
  cuda::TuningTable::Row row;  // Only of use if the search found a right plan.
};

// For a CUDA context. `announce` gets each plan's settings before the plan is measured.
TunedCase tune_case(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                    Timer& timer, FunctionRef<void(const std::string&)> announce);

}  // namespace solkern::eval
