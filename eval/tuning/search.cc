#include "tuning/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "core/text.h"

namespace solkern::eval {
namespace {

class Search {
 public:
  Search(cuda::Tuning& tuning, FunctionRef<void()> plan, FunctionRef<Measurement()> measure)
      : tuning_(tuning), original_(tuning), plan_(plan), measure_(measure) {}
  ~Search() { tuning_ = original_; }
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;

  SearchResult run() {
    cuda::Tuning untuned = original_;
    untuned.use_no_table();
    const Plan first = planned(untuned, "");
    Plan best = first;
    consider(first, best);
    if (const std::optional<std::vector<Plan>> all = all_plans(first)) {
      for (const Plan& plan : *all) consider(plan, best);
    } else {
      descend(best);
    }

    // The fastest of many noisy times is too good, so it must beat the default a second time.
    if (best.describe() != first.describe() && is_right(first)) {
      times_.erase(first.describe());
      times_.erase(best.describe());
      if (time_of(first) <= kLeastGain * time_of(best)) best = first;
    }
    result_.has_right_plan = is_right(best);
    result_.microseconds = time_of(best);
    result_.default_microseconds = is_right(first) ? time_of(first) : 0;
    result_.measured_plans = static_cast<int>(times_.size());
    std::vector<std::string> settings = best.followed();
    std::erase_if(settings,
                  [&](const std::string& one) { return is_shared_by_rows(best.shape(), one); });
    result_.settings = join(settings, ",");
    return result_;
  }

 private:
  // The state of the tuning after the call was planned: what was forced, and what was chosen.
  using Plan = cuda::Tuning;

  Plan planned(const Plan& from, const std::string& assignment) {
    tuning_ = from;
    tuning_.force(assignment);
    tuning_.forget();
    plan_();
    return tuning_;
  }

  // The plans that differ from this one in a single setting, and in what follows from that.
  std::vector<std::string> changes_to(const Plan& plan) const {
    std::vector<std::string> changes = plan.alternatives();
    std::erase_if(changes, [&](const std::string& change) {
      return original_.is_forced(setting_of(change)) || is_shared_by_rows(plan.shape(), change);
    });
    return changes;
  }

  // Nothing if there are too many. A plan is reached by forcing the fewest settings.
  std::optional<std::vector<Plan>> all_plans(const Plan& first) {
    std::vector<Plan> plans = {first};
    std::set<std::string> seen = {first.describe()};
    for (size_t next = 0; next < plans.size(); ++next) {
      for (const std::string& change : changes_to(plans[next])) {
        Plan plan = planned(plans[next], change);
        if (seen.insert(plan.describe()).second) plans.push_back(std::move(plan));
      }
      if (plans.size() > kMostPlansToTryAll) return std::nullopt;
    }
    return plans;
  }

  void descend(Plan& best) {
    for (std::string before; before != best.describe();) {
      before = best.describe();
      for (const std::string& change : changes_to(best)) consider(planned(best, change), best);
    }
  }

  void consider(const Plan& plan, Plan& best) {
    if (kLeastGain * time_of(plan) < time_of(best)) best = plan;
  }

  bool is_right(const Plan& plan) { return std::isfinite(time_of(plan)); }

  // Infinite for a plan that is dropped.
  double time_of(const Plan& plan) {
    const auto [entry, is_new] = times_.try_emplace(plan.describe(), INFINITY);
    if (!is_new) return entry->second;
    tuning_ = plan;
    Measurement measured = measure_();
    if (measured.failure.empty() && plan.shape().is_batch_invariant) {
      if (!first_hash_) first_hash_ = measured.hash_of_outputs;
      if (measured.hash_of_outputs != *first_hash_)
        measured.failure = "its bits are not the default's";
    }
    if (measured.failure.empty()) return entry->second = measured.microseconds;
    result_.dropped.push_back({entry->first, measured.failure});
    return entry->second;
  }

  cuda::Tuning& tuning_;
  const cuda::Tuning original_;
  FunctionRef<void()> plan_;
  FunctionRef<Measurement()> measure_;
  std::map<std::string, double> times_;  // By each plan's description.
  std::optional<size_t> first_hash_;
  SearchResult result_;
};

}  // namespace

const cuda::Setting& setting_of(const std::string& assignment) {
  return *cuda::Setting::find(assignment.substr(0, assignment.find('=')));
}

bool is_shared_by_rows(const cuda::CallShape& shape, const std::string& assignment) {
  return shape.is_batch_invariant && setting_of(assignment).bits() != cuda::Bits::same;
}

SearchResult search_settings(cuda::Tuning& tuning, FunctionRef<void()> plan,
                             FunctionRef<Measurement()> measure) {
  return Search(tuning, plan, measure).run();
}

}  // namespace solkern::eval
