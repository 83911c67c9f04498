#include "records/report/turns.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "records/digest.h"
#include "records/listing.h"
#include "records/report/comparison.h"
#include "timing/trial.h"

namespace solkern::records {
namespace {

// Five ratios all fall on one side of their median once in 16 times.
constexpr size_t kFewestTurns = 6;

// How many of the sorted ratios to drop at each end, so that the rest span the true median 95% of
// the time. Each falls below it as a coin falls, whatever the shape of the noise.
size_t ratios_outside_interval(size_t turns) {
  double log_chance = -static_cast<double>(turns) * std::log(2);  // That exactly `below` do.
  double tail = std::exp(log_chance);
  for (size_t below = 1;; ++below) {
    log_chance += std::log(static_cast<double>(turns - below + 1) / static_cast<double>(below));
    tail += std::exp(log_chance);
    if (tail > 0.025) return below - 1;
  }
}

std::string percent_text(double ratio) { return format_text("{:+.1f}%", 100 * (ratio - 1)); }

}  // namespace

TurnComparison::TurnComparison(std::vector<const Run*> runs, std::vector<const Run*> others)
    : runs_(std::move(runs)), others_(std::move(others)) {
  const size_t turns = runs_.size();
  if (others_.size() != turns) {
    fail_argument("RUN and OTHER need one run for each turn, got {} and {}", turns, others_.size());
  }
  std::set<const Run*> seen;
  for (size_t i = 0; i < turns; ++i) {
    for (const Run* run : {runs_[i], others_[i]}) {
      if (!seen.insert(run).second)
        fail_argument("run {} is given twice", short_digest(run->digest));
      if (obstacle_.empty()) obstacle_ = obstacle_between(*run, *runs_.front());
    }
  }
  if (obstacle_.empty() && turns < kFewestTurns) {
    obstacle_ = format_text("it takes at least {} turns, got {}", kFewestTurns, turns);
  }
  for (size_t i = 0; i < turns && obstacle_.empty(); ++i) {
    const std::optional<double> ratio = ratio_of(*runs_[i], *others_[i]);
    if (!ratio) obstacle_ = format_text("turn {} has a value of zero or less", i + 1);
    ratios_.push_back(ratio.value_or(0));
  }
  if (!obstacle_.empty()) return;
  std::vector<double> sorted = ratios_;
  std::sort(sorted.begin(), sorted.end());
  const size_t outside = ratios_outside_interval(turns);
  median_ = eval::quantile(sorted, 0.5);
  low_ = sorted[outside];
  high_ = sorted[turns - 1 - outside];
}

bool TurnComparison::is_regression(double percent) const {
  if (!std::all_of(runs_.begin(), runs_.end(), std::mem_fn(&Run::passed))) return true;
  if (!obstacle_.empty()) fail_argument("--fail-if-slower cannot judge: {}", obstacle_);
  return low_ > 1 && median_ > (100 + percent) / 100;
}

std::string TurnComparison::text() const {
  std::string text;
  for (const auto& [letter, run] :
       {std::pair('A', runs_.front()), std::pair('B', others_.front())}) {
    text +=
        printable(format_text("{}  {}  {}", letter, run->title, implementation_text(*run))) + "\n";
  }
  text += format_text("\n  turn {:>10} {:>10} {:>8}\n", "A", "B", "change");
  for (size_t i = 0; i < runs_.size(); ++i) {
    text += format_text("  {:>4} {:>10} {:>10} {:>8}\n", i + 1, printable(value_text(*runs_[i])),
                        printable(value_text(*others_[i])),
                        obstacle_.empty() ? percent_text(ratios_[i]) : "");
  }
  if (!obstacle_.empty()) return text + "\nNo winner: " + obstacle_ + ".\n";
  return text + format_text("\n{}: the median change is {} (95%: {} to {}).\n",
                            low_ > 1    ? "A is slower"
                            : high_ < 1 ? "A is faster"
                                        : "They tie",
                            percent_text(median_), percent_text(low_), percent_text(high_));
}

Json TurnComparison::json() const {
  const bool is_judged = obstacle_.empty();
  Json json = {{"comparable", is_judged},
               {"ratio", is_judged ? Json(median_) : Json()},
               {"interval", is_judged ? Json::array({low_, high_}) : Json()}};
  for (size_t i = 0; i < runs_.size(); ++i) {
    json["turns"].push_back({{"run", summary_json(*runs_[i])},
                             {"other", summary_json(*others_[i])},
                             {"ratio", is_judged ? Json(ratios_[i]) : Json()}});
  }
  return json;
}

}  // namespace solkern::records
