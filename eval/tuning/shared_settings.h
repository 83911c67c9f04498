// In the delta rule and the scan, a sequence's bits may not depend on its batch. So a setting that
// changes bits, such as the family of kernels, is chosen once for all of the op's calls.
#pragma once

#include <map>
#include <set>

#include "tuning/search.h"

namespace solkern::eval {

class SharedSettingsSearch {
 public:
  // Measures one call with each such option, beside its default. The arguments are those of
  // search_settings().
  void add_call(cuda::Tuning& tuning, FunctionRef<void()> plan, FunctionRef<Measurement()> measure);

  // As "setting=option" each: those that were forced, and the change with the best geometric mean
  // over the calls, if that is a gain.
  std::vector<std::string> choices() const;
  const std::vector<DroppedPlan>& dropped() const { return dropped_; }

 private:
  int calls_ = 0;
  std::set<std::string> forced_;
  std::map<std::string, double> log_time_ratios_;  // Summed over the calls.
  std::vector<DroppedPlan> dropped_;
};

}  // namespace solkern::eval
