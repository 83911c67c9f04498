#include "tuning/shared_settings.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace solkern::eval {

void SharedSettingsSearch::add_call(cuda::Tuning& tuning, FunctionRef<void()> plan,
                                    FunctionRef<Measurement()> measure) {
  const cuda::Tuning original = tuning;
  const auto plan_with = [&](const std::string& assignment) {
    tuning = original;
    tuning.use_no_table();
    tuning.force(assignment);
    tuning.forget();
    plan();
    return tuning;
  };
  const cuda::Tuning usual = plan_with("");
  ++calls_;
  for (const std::string& assignment : usual.followed()) {
    if (is_shared_by_rows(usual.shape(), assignment)) forced_.insert(assignment);
  }

  std::optional<Measurement> usual_time;
  for (const std::string& change : usual.alternatives()) {
    if (!is_shared_by_rows(usual.shape(), change) || usual.is_forced(setting_of(change))) continue;
    const std::string settings = plan_with(change).describe();
    if (settings == usual.describe()) continue;
    const Measurement changed = measure();
    if (!usual_time) {
      tuning = usual;
      usual_time = measure();
    }
    if (!changed.failure.empty()) {
      dropped_.push_back({settings, changed.failure});
      log_time_ratios_[change] = INFINITY;
    } else if (usual_time->failure.empty()) {  // The call's own search reports a wrong default.
      log_time_ratios_[change] += std::log(changed.microseconds / usual_time->microseconds);
    }
  }
  tuning = original;
}

std::vector<std::string> SharedSettingsSearch::choices() const {
  std::vector<std::string> choices(forced_.begin(), forced_.end());
  const auto best = std::ranges::min_element(log_time_ratios_, {},
                                             [](const auto& entry) { return entry.second; });
  if (best != log_time_ratios_.end() && kLeastGain * std::exp(best->second / calls_) < 1)
    choices.push_back(best->first);
  return choices;
}

}  // namespace solkern::eval
