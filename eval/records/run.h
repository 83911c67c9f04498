// What ranking and listing need to know of a run.
#pragma once

#include <optional>
#include <string>

#include "records/document.h"

namespace solkern::records {

inline constexpr std::string_view kOurHarness = "solkern";
// In characters, as in KernelIndex's schemas.
inline constexpr size_t kLongestName = 200;
inline constexpr size_t kLongestDescription = 500;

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

// What ranks a run that has no latency.
struct Measurement {
  std::string metric;
  std::string statistic;
  std::string unit;
  double value;
};

// Any number of runs may show one workload or implementation, so these two hold clipped text.
struct WorkloadSummary {
  std::string operation;  // These two digests are its part in a comparison key.
  std::string correctness;
  std::string size;  // "16 cases", or the axes of its one case
  std::string statistic;
  std::string comparator;
  std::string description;
};

struct ImplementationSummary {
  std::string name;
  std::string commit;
  std::string tree;  // The digest of its source.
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
  std::optional<Latency> latency;  // It has at most one of these two.
  std::optional<Measurement> measurement;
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
  std::string comparison_key;  // These two are empty while the workload is not there.
  std::string workload_size;
  ImplementationSummary source;  // Empty if neither its manifest nor a page is there.
  bool is_superseded = false;
  std::optional<int64_t> rank;

  bool passed() const { return status == "passed"; }
  // Why the run cannot be ranked. Empty if it can.
  std::string exclusion() const;
  // What it ranks by, lowest first.
  std::optional<double> value() const;
  // As in its comparison key: "latency:mean:ns", "score:geomean:s" or "none".
  std::string metric() const;
  // Equal for runs that may be ranked together. One without a value joins those with a latency.
  std::string group() const;
  bool ties_with(const Run& other) const;
};

// "batch_size=2,seq_len=512"
std::string axes_text(const Json& axes);

// The short name of one of our problems, and any other name as it is.
std::string problem_named(const std::string& name);

// Each fails, naming the line, if a field that it reads is missing or malformed.
Run read_run(const Field& manifest);
Setting read_setting(const Field& protocol, const Field& environment);
WorkloadSummary read_workload(const Field& manifest);
ImplementationSummary read_implementation(const Field& manifest);
// Its latency or measurement. Version 0.1 stored runs without checking all of that, so read_run()
// takes a malformed result for none.
void read_result(const Field& spec, Run& run);
double read_nanoseconds(const Field& duration);

// A run without a timing is grouped by its protocol's statistic.
void apply_setting(Run& run, const Setting& setting);

// Checks all three manifests, and that the run names the digests of the other two.
Run check_record(const Field& run, const Field& protocol, const Field& environment);

std::string comparison_key(const Run& run, const WorkloadSummary& workload);
// Version 0.1 gave every run the key of one with a latency. `printed` may be a key's start.
bool is_former_key(std::string_view printed, const Run& run, const WorkloadSummary& workload);

}  // namespace solkern::records
