// Everything about one run, arranged as its page is. The terminal and the site both show this.
#pragma once

#include "records/ranking.h"

namespace solkern::records {

struct Details {
  Details(Store& of_store, const Ranking& ranking, const Run& of, bool with_cases = true);

  Store& store;
  const Run& run;
  const Group& group;
  Json record;
  WorkloadSummary workload;  // Empty if the store lacks it.
  std::vector<CaseSamples> cases;
  std::vector<Attestation> attestations;
  std::string evidence;

  // The run, protocol and environment manifests.
  Json manifests() const;
};

// Names and values.
using Rows = std::vector<std::pair<std::string, std::string>>;

struct Section {
  std::string title;
  Rows rows;
};

// A row for each value in `json`, named by its path, as in "harness.version". An object whose
// path is long gets one row, since a row for each member would repeat that path.
Rows flatten(const Json& json);

// "1.86 ms", with the interval if there is one.
std::string value_with_interval(const Run& run);
// "Latency 1.86 ms"
std::string headline(const Run& run);
// "Rank 2 of 3 in its comparison group · published rank 11 · observed 2026-05-16"
std::string standing_text(const Details& details);
// "SOL 0.0743 · 0.10× reference · 0/16 cases faster". Empty for a run with no scores.
std::string score_text(const Run& run);
std::vector<Section> sections_of(const Details& details);
std::string citation(const Details& details);

// Limit ÷ latency, at most 1.
double limit_share(const CaseSamples& timed);

std::string show_text(const Details& details);
// It is also a record that can be imported.
std::string show_json(const Details& details);

}  // namespace solkern::records
