// Runs in brief, as `runs list` prints them.
#pragma once

#include "records/ranking.h"

namespace solkern::records {

// Text from a record with its control characters made harmless, for a terminal.
std::string printable(std::string_view text);

std::string latency_text(double nanoseconds);
// "3", or "-"
std::string rank_text(std::optional<double> rank);
// The time in UTC, as a manifest writes it.
std::string time_now();

// "reproducible" if the store has its source revision and raw samples, and otherwise "reported".
const char* evidence_level(Store& store, const Run& run);

Json summary_json(const Run& run);

// `problem` may be empty, for all of them.
std::string list_text(const Ranking& ranking, const std::string& problem);
std::string list_json(const Ranking& ranking, const std::string& problem);

}  // namespace solkern::records
