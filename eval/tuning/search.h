// The search for the fastest settings of one call.
#pragma once

#include <string>
#include <vector>

#include "core/function_ref.h"
#include "cuda/runtime/tuning.h"

namespace solkern::eval {

// A smaller gain is within the noise between two measurements.
inline constexpr double kLeastGain = 1.02;

// The setting that "setting=option" names, which must exist.
const cuda::Setting& setting_of(const std::string& assignment);

// Whether all rows of the op must agree on that setting, so that no single call can choose it.
bool is_shared_by_rows(const cuda::CallShape& shape, const std::string& assignment);

struct Measurement {
  std::string failure;  // Why the result is wrong, or empty.
  double microseconds = 0;
  size_t hash_of_outputs = 0;
};

struct DroppedPlan {
  std::string settings;
  std::string cause;
};

struct SearchResult {
  bool has_right_plan = false;
  std::string settings{};  // What to force for the fastest plan. Empty if that is the default.
  double microseconds = 0;
  double default_microseconds = 0;  // 0 if the default was dropped.
  int measured_plans = 0;
  std::vector<DroppedPlan> dropped{};
};

// A plan is one combination of options. `plan` goes through the call without launching anything,
// and `measure` checks and times it, both under the current state of `tuning`. Settings that are
// forced already stay so. `tuning` ends as it began.
//
// Up to kMostPlansToTryAll plans are all measured. Beyond that the search changes one setting at a
// time, from the best plan so far, until no change helps.
inline constexpr size_t kMostPlansToTryAll = 48;
SearchResult search_settings(cuda::Tuning& tuning, FunctionRef<void()> plan,
                             FunctionRef<Measurement()> measure);

}  // namespace solkern::eval
