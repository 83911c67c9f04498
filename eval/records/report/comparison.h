#pragma once

#include "records/report/details.h"

namespace solkern::records {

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

  // Why there is no verdict. Empty if there is one.
  std::string obstacle() const;
  std::string verdict() const;
  std::vector<Difference> differences() const;
  std::vector<CasePair> common_cases() const;

  const Details& run_;
  const Details& other_;
};

}  // namespace solkern::records
