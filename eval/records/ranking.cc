#include "records/ranking.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

void mark_superseded(std::vector<Run>& runs) {
  std::set<std::string> superseded;
  for (const Run& run : runs) {
    if (!run.supersedes_id.empty()) superseded.insert(run.supersedes_id);
  }
  for (Run& run : runs) run.is_superseded = superseded.contains(run.catalog_id);
}

// Ranks are dense. Overlap is not transitive, so a run joins a tie only if it ties with all of it.
void assign_ranks(Group& group) {
  int64_t rank = 1;
  auto tie = group.begin();
  for (auto run = group.begin(); run != group.end() && run->exclusion().empty(); ++run) {
    if (run->value() != tie->value() &&
        !std::all_of(tie, run, [&](const Run& member) { return run->ties_with(member); })) {
      tie = run;
      ++rank;
    }
    run->rank = rank;
  }
}

// Sorts keys, since a Run is slow to move.
Group in_order(const std::vector<Run*>& members) {
  std::multimap<std::tuple<double, std::string_view, std::string_view>, Run*> sorted;
  for (Run* run : members) {
    const double value = run->exclusion().empty() ? *run->value() : HUGE_VAL;
    sorted.emplace(std::tuple<double, std::string_view, std::string_view>(value, run->observed_at,
                                                                          run->digest),
                   run);
  }
  Group group;
  group.reserve(members.size());
  for (const auto& [key, run] : sorted) group.push_back(std::move(*run));
  return group;
}

}  // namespace

Ranking::Ranking(std::vector<Run> runs) {
  mark_superseded(runs);
  std::map<std::string, std::vector<Run*>> members;
  for (Run& run : runs) members[run.group()].push_back(&run);
  std::multimap<std::string, Group> by_problem;
  for (const auto& [key, list] : members) {
    Group group = in_order(list);
    assign_ranks(group);
    const Run& first = group.front();
    std::string order = first.problem + '\n' + first.setting.harness + '\n' +
                        first.setting.hardware + '\n' + first.workload_size;
    by_problem.emplace(std::move(order), std::move(group));
  }
  for (auto& [order, group] : by_problem) {
    indices_.emplace(group.front().group(), groups_.size());
    groups_.push_back(std::move(group));
  }
}

std::map<std::string, std::vector<const Group*>> Ranking::problems() const {
  std::map<std::string, std::vector<const Group*>> named;
  for (const Group& group : groups_) named[group.front().problem].push_back(&group);
  return named;
}

const Run& find_run(Store& store, const Ranking& ranking, std::string_view prefix) {
  std::string start(prefix);
  if (start.ends_with("…")) start.resize(start.rfind("…"));  // As copied from a page.
  std::transform(start.begin(), start.end(), start.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  if (!start.starts_with(kDigestPrefix)) start.insert(0, kDigestPrefix);
  if (start == kDigestPrefix) fail_argument("a run's digest is needed, got {}", excerpt(prefix));

  std::vector<std::string> matches = store.digests(Category::runs);
  std::erase_if(matches, [&](const std::string& digest) { return !digest.starts_with(start); });
  if (matches.size() > 1) {
    fail_argument("{} is ambiguous: {} runs start with it, such as {} and {}", excerpt(prefix),
                  matches.size(), short_digest(matches[0]), short_digest(matches[1]));
  }
  if (!matches.empty()) {
    for (const Group& group : ranking.groups()) {
      for (const Run& run : group) {
        if (run.digest == matches[0]) return run;
      }
    }
    const auto damage = store.damage().find(store.path_of(Category::runs, matches[0]));
    if (damage != store.damage().end()) fail_argument("{}", damage->second);
  }
  fail_argument("no run in {:?} starts with {}", store.folder().native(), excerpt(prefix));
}

}  // namespace solkern::records
