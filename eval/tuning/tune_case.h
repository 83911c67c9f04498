// Finds the fastest settings for one case of a problem, on a CUDA context.
#pragma once

#include "cuda/runtime/tuning_table.h"
#include "timing/trial.h"
#include "tuning/search.h"

namespace solkern::eval {

struct TunedCase {
  // A line on the choice, and a line for each dropped plan.
  std::string text() const;

  SearchResult search;
  cuda::TuningTable::Row row;  // Only of use if the search found a right plan.
};

// The case's row in a table, with no settings yet. Several cases can share a row.
cuda::TuningTable::Row untuned_row(const Context& context, const Problem& problem,
                                   const Case& which);

// `announce` gets each plan's settings before the plan is measured.
TunedCase tune_case(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                    Timer& timer, FunctionRef<void(const std::string&)> announce);

}  // namespace solkern::eval
