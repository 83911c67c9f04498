// The simulator's lower bounds, as tables and as JSON. A bound is never shown as if it were a time.
#pragma once

#include <optional>
#include <span>

#include "cli/json.h"
#include "cli/selection.h"
#include "timing/bound.h"

namespace solkern::cli {

// The geometric mean of a suite's bounds.
struct SuiteBound {
  explicit SuiteBound(std::span<const ptxsim::Bound> cases);

  std::string text() const;
  Json json() const;

  double microseconds = 0;
  bool is_estimate = false;
};

// A line for the case, and one for each launch.
void print_bound(const ptxsim::Bound& bound);
void print_bound_notes();
Json bound_json(const ptxsim::Bound& bound);

// `bench --sample-blocks`, which neither checks nor times.
void report_estimated_bounds(Context& context, const Selection& selection, int64_t sampled_blocks,
                             bool as_json);

}  // namespace solkern::cli
