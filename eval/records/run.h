// What ranking and listing need to know of a run.
#pragma once

#include <optional>
#include <string>

#include "records/document.h"

namespace solkern::records {

inline constexpr std::string_view kOurHarness = "solkern";

// A latency in nanoseconds, with its 95% interval. Without one, `low` and `high` are the value.
struct Latency {
  double value;
  double low;
  double high;

  bool overlaps(const Latency& other) const { return low <= other.high && other.low <= high; }
};

// From a protocol and an environment, which many runs share.
struct Setting {
  std::string harness;
  std::string hardware;
  std::string statistic;
  bool is_ours = false;
};

// A workload's part in a comparison key.
struct WorkloadKeys {
  std::string operation;
  std::string correctness;
};

struct Run {
  std::string digest;
  std::string title;
  std::string problem;
  std::string status;
  std::string observed_at;
  std::string workload;  // These four are digests.
  std::string protocol;
  std::string environment;
  std::string implementation;
  std::string samples;  // A digest too, or empty.
  std::string statistic;
  Setting setting;
  std::optional<Latency> latency;
  std::optional<double> sol_score;
  std::optional<double> speedup;
  std::optional<double> cases_faster;
  std::optional<double> cases_scored;
  std::optional<double> limit_share;

  // From a page or the catalog.
  std::optional<double> published_rank;
  std::string catalog_id;
  std::string supersedes_id;
  bool is_retracted = false;

  // From the rest of the store.
  std::string comparison_key;  // Empty while the workload is not there.
  bool is_superseded = false;
  std::optional<int64_t> rank;

  bool passed() const { return status == "passed"; }
  // Why the run cannot be ranked. Empty if it can.
  std::string exclusion() const;
  // Equal for runs that may be ranked together.
  std::string group() const { return workload + protocol + environment + statistic; }
  bool ties_with(const Run& other) const;
};

// The short name of one of our problems, and any other name as it is.
std::string problem_named(const std::string& name);

// Each fails, naming the line, if a field that it reads is missing or malformed.
Run read_run(const Field& manifest);
Setting read_setting(const Field& protocol, const Field& environment);
WorkloadKeys read_workload_keys(const Field& manifest);
double read_nanoseconds(const Field& duration);

// A run without a timing is grouped by its protocol's statistic.
void apply_setting(Run& run, const Setting& setting);

// Checks all three manifests, and that the run names the digests of the other two.
Run check_record(const Field& run, const Field& protocol, const Field& environment);

std::string comparison_key(const Run& run, const WorkloadKeys& workload);

}  // namespace solkern::records
