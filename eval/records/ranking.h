#pragma once

#include <map>
#include <vector>

#include "records/store.h"

namespace solkern::records {

// Runs that may be ranked together: those that rank, lowest value first, and then the others.
using Group = std::vector<Run>;

class Ranking {
 public:
  explicit Ranking(std::vector<Run> runs);

  // In the order of their problems.
  const std::vector<Group>& groups() const { return groups_; }
  // The groups of each problem.
  std::map<std::string, std::vector<const Group*>> problems() const;
  const Group& group_of(const Run& run) const { return groups_[indices_.at(run.group())]; }

 private:
  std::vector<Group> groups_;
  std::map<std::string, size_t> indices_;
};

inline Ranking rank_store(Store& store) { return Ranking(store.runs()); }

// By its digest or an unambiguous prefix, with or without "sha256:".
const Run& find_run(Store& store, const Ranking& ranking, std::string_view prefix);

}  // namespace solkern::records
