#include "records/trace.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"
#include "records/digest.h"
#include "records/plain_text.h"
#include "records/store.h"

namespace solkern::records {
namespace {

constexpr const char* kTraceComparator = "sol_execbench_eval";

using TracedCases = std::vector<const TracedCase*>;

// By KernelIndex's name for it.
std::string read_trace_status(const Field& status) {
  constexpr std::array<std::pair<std::string_view, const char*>, 9> kStatuses = {
      {{"PASSED", "passed"},
       {"INCORRECT_SHAPE", "incorrect_shape"},
       {"INCORRECT_NUMERICAL", "incorrect_numerical"},
       {"INCORRECT_DTYPE", "incorrect_dtype"},
       {"RUNTIME_ERROR", "runtime_error"},
       {"COMPILE_ERROR", "compile_error"},
       {"TIMEOUT", "timeout"},
       {"REWARD_HACK", "suspected_reward_hack"},
       {"INVALID_REFERENCE", "invalid_reference"}}};
  for (const auto& [theirs, ours] : kStatuses) {
    if (status.text() == theirs) return ours;
  }
  status.fail_expecting("one of the evaluator's, such as PASSED or TIMEOUT");
}

// In nanoseconds.
double read_milliseconds(const Field& time) {
  const double nanoseconds = std::round(1e6 * time.number());
  if (nanoseconds < 1 || nanoseconds > 0x1p53) time.fail_expecting("a time from 1 ns to 2^53 ns");
  return nanoseconds;
}

std::string failure_of(const Field& evaluation, const std::string& status) {
  constexpr size_t kLongestLog = 2000;
  std::vector<std::string> parts = {status};
  if (const Field correctness = evaluation["correctness"]) {
    for (const char* key : {"max_absolute_error", "max_relative_error", "has_nan", "has_inf"}) {
      const std::string value = text_at(correctness.object(), key);
      if (!value.empty() && value != "false") parts.push_back(format_text("{} {}", key, value));
    }
  }
  if (const std::string log = evaluation["log"].text_or(""); !log.empty()) parts.push_back(log);
  return clipped(join(parts, "; "), kLongestLog);
}

TracedCase read_traced_case(const Field& line) {
  const Field workload = line["workload"];
  const Field evaluation = line["evaluation"];
  TracedCase one;
  one.line = line.place().line;
  one.line_digest = digest_of_bytes(canonical(line.object()));
  one.workload_digest = digest_of_bytes(canonical(workload.object()));
  one.uuid = workload["uuid"].text();
  one.status = read_trace_status(evaluation["status"]);
  one.timestamp = evaluation["timestamp"].text();
  one.result.axes = workload["axes"].object();
  if (!std::all_of(one.result.axes.begin(), one.result.axes.end(),
                   [](const Json& size) { return size.is_number(); })) {
    workload.fail("the sizes in axes must be numbers");
  }
  if (one.status != "passed") {
    one.result.failure = failure_of(evaluation, one.status);
    return one;
  }
  const Field performance = evaluation["performance"];
  performance.object();
  const double latency = read_milliseconds(performance["latency_ms"]);
  one.result.latency = {latency, latency, latency};
  // It is 0 if the reference was not timed.
  if (const Field reference = performance["reference_latency_ms"];
      reference && reference.number() != 0) {
    one.result.baseline_ns = read_milliseconds(reference);
  }
  return one;
}

// Runs are comparable only while this text stays the same.
Json trace_protocol() {
  return make_manifest(
      "BenchmarkProtocol", "sol-execbench-trace", "A trace of SOL-ExecBench's evaluator",
      {{"harness", {{"name", "SOL-ExecBench evaluator"}}},
       {"measurement", {{"timer", "harness_reported"}, {"primaryStatistic", "mean"}}},
       {"correctness",
        {{"reference", "definition reference implementation"}, {"comparator", kTraceComparator}}},
       {"comparability",
        {{"family", "sol_execbench_trace"},
         {"notes",
          "A run's latency is the geometric mean over its workloads. A trace does not say which "
          "version of the evaluator made it, or whether clocks were locked."}}}});
}

// A trace gives only the names of its definition and its solution, so these stand for them.
std::string operation_digest(const TracedRun& run) {
  return digest_of_bytes(canonical({{"definition", run.definition}}));
}

Json trace_implementation(const TracedRun& run) {
  return make_manifest(
      "ImplementationRevision", "sol-execbench-solution", run.solution,
      {{"projectRevision", {{"version", run.solution}}},
       {"operation", {{"specDigest", operation_digest(run)}}},
       {"callable", {{"language", "unknown"}}},
       {"support", {{"hardwareArchitectures", Json::array()}, {"dtypes", Json::array()}}},
       {"licensing", Json::object()}});
}

Json trace_environment(const TracedRun& run) {
  return make_manifest(
      "ExecutionEnvironment", "sol-execbench-host", run.hardware,
      {{"hardware",
        {{"vendor", "unknown"}, {"product", run.hardware}, {"architecture", "unknown"}}},
       {"software", {{"libraries", run.libraries}}}});
}

// A suite's case has no field for its inputs or tolerance, yet other ones make another workload.
Json trace_workload(const TracedRun& run, const TracedCases& cases) {
  Json list;
  std::string digests;
  for (const TracedCase* one : cases) {
    list.push_back({{"externalId", one->uuid}, {"axes", one->result.axes}});
    digests += one->workload_digest;
  }
  const std::string rule =
      "Every case passes in the evaluator. The cases, with their inputs and tolerances, hash to " +
      digest_of_bytes(digests);
  return make_manifest("WorkloadSuite", "sol-execbench-workloads", run.definition,
                       {{"operationSpecDigest", operation_digest(run)},
                        {"cases", list},
                        {"correctness", {{"comparator", kTraceComparator}, {"description", rule}}},
                        {"aggregation", {{"metric", "latency"}, {"statistic", "geometric_mean"}}}});
}

// The figures have the leaderboard's names and meanings.
void add_trace_timing(const TracedCases& cases, Json& spec) {
  const auto count = static_cast<double>(cases.size());
  double log_latency = 0;
  double speedup = 0;
  size_t scored = 0;
  size_t faster = 0;
  for (const TracedCase* one : cases) {
    const double latency = one->result.latency->value;
    log_latency += std::log(latency) / count;
    if (!one->result.baseline_ns) continue;
    speedup += *one->result.baseline_ns / latency / count;
    ++scored;
    faster += latency < *one->result.baseline_ns ? 1 : 0;
  }
  spec["timing"] = {{"primaryStatistic", "mean"},
                    {"latencyNs", {{"mean", std::round(std::exp(log_latency))}}}};
  if (scored < cases.size()) return;
  spec["sourceNative"]["metrics"] = {
      {"avg_speedup", speedup}, {"fast_1_count", faster}, {"fast_1_total", scored}};
}

// All of a run's spec but the digests of its manifests.
Json trace_outcome(const TracedRun& run, const TracedCases& cases, Json& samples) {
  std::vector<CaseSamples> results;
  std::string status = "passed";
  std::string latest;
  for (const TracedCase* one : cases) {
    results.push_back(one->result);
    if (status == "passed") status = one->status;
    latest = std::max(latest, one->timestamp);
  }
  samples = samples_json(results, 0);
  samples.erase("seed");
  const std::string digest = digest_of_bytes(canonical(samples));
  Json spec = {{"status", status}, {"observedAt", latest}};
  spec["sourceNative"] = {{"source", "sol-execbench-trace"}, {"benchmark", run.definition}};
  spec["evidence"]["rawSamples"] = {{"uri", file_name(Category::samples, digest)},
                                    {"digest", digest}};
  if (status == "passed") add_trace_timing(cases, spec);
  return spec;
}

Json trace_record(const TracedRun& run) {
  std::multimap<Json, const TracedCase*> by_axes;
  for (const auto& [uuid, one] : run.cases) by_axes.emplace(one.result.axes, &one);
  TracedCases cases;
  for (const auto& [axes, one] : by_axes) cases.push_back(one);

  Json record;
  record["workload"] = trace_workload(run, cases);
  record["protocol"] = trace_protocol();
  record["environment"] = trace_environment(run);
  record["implementation"] = trace_implementation(run);
  Json spec = trace_outcome(run, cases, record["samples"]);
  for (const std::string part : {"workload", "protocol", "environment", "implementation"}) {
    spec[part + "Digest"] = digest_of_manifest(record[part]);
  }
  record["run"] = make_manifest("BenchmarkRun", "sol-execbench-trace",
                                format_text("{} · {}", run.solution, run.definition), spec);
  return record;
}

}  // namespace

std::string quote_non_finite(std::string_view line) {
  constexpr std::array<std::string_view, 3> kWords = {"NaN", "Infinity", "-Infinity"};
  std::string json;
  bool is_quoted = false;
  while (!line.empty()) {
    const auto* word = std::find_if(kWords.begin(), kWords.end(), [&](std::string_view one) {
      return !is_quoted && line.starts_with(one);
    });
    if (word != kWords.end()) {
      json += format_text("\"{}\"", *word);
      line.remove_prefix(word->size());
      continue;
    }
    const std::string_view piece = line.substr(0, line.front() == '\\' ? 2 : 1);
    if (piece == "\"") is_quoted = !is_quoted;
    json += piece;
    line.remove_prefix(piece.size());
  }
  return json;
}

bool Traces::add(const Field& line) {
  TracedRun named;
  named.definition = line["definition"].text();
  if (!line["evaluation"]) {
    line["workload"].object();  // Without one it is no trace at all.
    return false;
  }
  const Field environment = line["evaluation"]["environment"];
  named.place = line.place();
  named.solution = line["solution"].text();
  named.hardware = environment["hardware"].text();
  if (const Field libraries = environment["libs"]) named.libraries = libraries.object();
  const std::string key =
      canonical(Json::array({named.definition, named.solution, named.hardware, named.libraries}));
  TracedRun& run = runs_.try_emplace(key, std::move(named)).first->second;

  const TracedCase one = read_traced_case(line);
  const TracedCase& known = run.cases.try_emplace(one.uuid, one).first->second;
  if (known.line_digest != one.line_digest) {
    line.fail(format_text(
        "line {} has another result of this solution for the workload {}; give each evaluation "
        "a file of its own",
        known.line, excerpt(one.uuid)));
  }
  return true;
}

void Traces::for_each_record(FunctionRef<void(const Json&, const Place&)> use) const {
  for (const auto& [key, run] : runs_) use(trace_record(run), run.place);
}

}  // namespace solkern::records
