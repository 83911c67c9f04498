#pragma once

#include "records/report/details.h"

namespace solkern::records {

// Why two runs have no verdict. Empty if they have one.
std::string obstacle_between(const Run& run, const Run& other);
// Of their values. There is none for a measurement of zero or less.
std::optional<double> ratio_of(const Run& run, const Run& other);

// A run beside another. Only within a group is there a ratio or a winner.
class RunComparison {
 public:
  RunComparison(const Details& run, const Details& other);

  // Whether the run failed, or is slower by more than `percent` and does not tie. Fails, as bad
  // input, if the two cannot be judged.
  bool is_regression(double percent) const;

  std::string text() const;
  Json json() const;

 private:
  struct Difference {
    std::string field;
    std::string of_run;
    std::string of_other;
  };
  struct CasePair {
    const CaseSamples* of_run;
    const CaseSamples* of_other;
  };

  std::string obstacle() const { return obstacle_between(run_.run, other_.run); }
  std::string verdict() const;
  std::vector<Difference> differences() const;
  std::vector<CasePair> common_cases() const;

  const Details& run_;
  const Details& other_;
};

}  // namespace solkern::records
