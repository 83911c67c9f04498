#pragma once

#include "records/run.h"

namespace solkern::records {

// Two builds that were timed in turns. A run's own interval knows nothing of how a busy machine
// drifts between runs, but the scatter of the turns' ratios does.
class TurnComparison {
 public:
  // The runs of one turn have the same index. Fails, as bad input, unless each run is in one turn.
  TurnComparison(std::vector<const Run*> runs, std::vector<const Run*> others);

  // Whether a run failed, or the median ratio is more than `percent` above 1 and its interval is
  // wholly above 1. Fails, as bad input, if the turns cannot be judged.
  bool is_regression(double percent) const;

  std::string text() const;
  Json json() const;

 private:
  std::vector<const Run*> runs_;
  std::vector<const Run*> others_;
  std::string obstacle_;  // Why there is no verdict. Empty if the figures below are there.
  std::vector<double> ratios_;
  double median_ = 0;
  double low_ = 0;  // The median's 95% interval.
  double high_ = 0;
};

}  // namespace solkern::records
