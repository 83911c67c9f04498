// Runs in brief, as `runs list` prints them.
#pragma once

#include "records/plain_text.h"
#include "records/ranking.h"

namespace solkern::records {

std::string latency_text(double nanoseconds);
// Its latency or measurement with the unit, or "-".
std::string value_text(const Run& run);
// "latency", or the name of its measurement.
std::string value_name(const Run& run);
// "solkern 0.2.0 (1a2b3c4d)", with the start of its source's digest. Empty if the store lacks it.
std::string implementation_text(const Run& run);
// "3", or "-"
std::string rank_text(std::optional<double> rank);
// The time in UTC, as a manifest writes it.
std::string time_now();

// "reproducible" if the store has its source revision and raw samples, and otherwise "reported".
const char* evidence_level(Store& store, const Run& run);

Json summary_json(const Run& run);

struct ListFilter {
  std::string problem;  // Empty for all of them.
  int64_t top = 0;      // The last rank to list, or 0 for every run.
};
std::string list_text(const Ranking& ranking, const ListFilter& filter = {});
std::string list_json(const Ranking& ranking, const ListFilter& filter = {});

// The name of each problem, and how many groups and runs it has.
Json problems_json(const Ranking& ranking);
std::string problems_text(const Ranking& ranking);

}  // namespace solkern::records
