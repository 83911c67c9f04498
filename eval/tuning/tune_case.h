// Finds the fastest settings for one case of a problem, on a CUDA context.
#pragma once

#include "cuda/runtime/tuning_table.h"
#include "timing/trial.h"
#include "tuning/shared_settings.h"

namespace solkern::eval {

// A line for each.
std::string dropped_plans_text(const std::vector<DroppedPlan>& plans);

struct TunedCase {
  // A line on the choice, and a line for each dropped plan.
  std::string text() const;

  SearchResult search;
  cuda::TuningTable::Row row;  // Only of use if the search found a right plan.
};

// The case's row in a table, with no settings yet. Several cases can share a row.
cuda::TuningTable::Row untuned_row(const Context& context, const Problem& problem,
                                   const Case& which);

// Gets each plan's settings before the plan is measured.
using Announce = FunctionRef<void(const std::string&)>;

// Adds the case to the search.
void compare_shared_settings(SharedSettingsSearch& search, Context& context, const Problem& problem,
                             const Case& which, uint64_t seed, Timer& timer, Announce announce);

TunedCase tune_case(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                    Timer& timer, Announce announce);

}  // namespace solkern::eval
