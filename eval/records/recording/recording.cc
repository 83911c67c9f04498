#include "records/recording/recording.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "io/machine.h"
#include "problems/gpu.h"
#include "records/digest.h"
#include "records/import.h"
#include "records/listing.h"
#include "records/recording/problem_manifests.h"

namespace solkern::records {
namespace {

// Runs are comparable only while a protocol's text is the same, so it names no release. Raise its
// version when the way of timing changes.
Json protocol_manifest(const eval::Protocol& protocol) {
  const char* version = protocol.holds_stream ? "protocol 4" : "protocol 3";
  std::string notes = format_text(
      "A run's latency is the geometric mean over its cases of each case's median. A case has up "
      "to {} warm-up calls, then {} to {} samples; each phase ends after {} s. Before every call "
      "the caches are flushed, every tensor is moved, and the values of every floating-point input "
      "change. The outputs of one sample at random and of the last are checked.",
      protocol.warm_ups, protocol.least_samples, protocol.most_samples, protocol.seconds);
  if (protocol.holds_stream) {
    notes +=
        " A sample counts only if the stream was held until the whole call was queued, unless the "
        "call itself waits for the GPU.";
  }
  return make_manifest(
      "BenchmarkProtocol", format_text("solkern-{}", protocol.timer),
      format_text("solkern bench, timed by {}", protocol.timer),
      {{"harness", {{"name", kOurHarness}, {"version", version}}},
       {"measurement",
        {{"timer", protocol.timer},
         {"compileIncluded", false},
         {"inputRegeneration", "changed_each_sample"},
         {"outlierPolicy", "none are dropped"},
         {"primaryStatistic", "mean"}}},
       {"correctness", {{"reference", "solkern's float64 reference"}, {"comparator", kComparator}}},
       {"comparability", {{"family", "solkern_bench"}, {"notes", notes}}}});
}

Json environment_manifest(const Context& context) {
  utsname system{};
  uname(&system);
  Json software = {{"operatingSystem", system.sysname}};
  Json hardware;
  if (const cuda::Gpu* gpu = eval::gpu_of(context)) {
    hardware = {{"vendor", "nvidia"},
                {"product", gpu->device.name},
                {"architecture", gpu->device.architecture}};
    // A MIG slice has the whole GPU's name.
    software["libraries"]["multiprocessors"] = std::to_string(gpu->device.multiprocessors);
    if (const std::string driver = eval::gpu_driver_version(); !driver.empty()) {
      software["driver"] = driver;
    }
  } else {
    hardware = {{"vendor", eval::cpu_vendor()},
                {"product", eval::cpu_model()},
                {"architecture", system.machine}};
    software["libraries"] = {{"instruction_set", context.instruction_set()},
                             {"threads", std::to_string(context.threads())}};
  }
  return make_manifest("ExecutionEnvironment", "solkern-host", hardware["product"],
                       {{"hardware", hardware}, {"software", software}});
}

Json implementation_manifest(const Benchmark& benchmark, const Json& operation,
                             const Json& environment) {
  Json spec = {
      {"operation", {{"specDigest", digest_of_manifest(operation)}}},
      {"support",
       {{"hardwareArchitectures", Json::array({environment["spec"]["hardware"]["architecture"]})},
        {"dtypes", Json::array({dtype_name(benchmark.problem.inputs.front().dtype)})}}}};
  if (const eval::Implementation* solution = benchmark.solution) {
    spec["projectRevision"] = {{"treeDigest", solution->source_digest}};
    spec["callable"] = {{"language", solution->language}, {"symbol", solution->symbol}};
    spec["licensing"] = Json::object();
    return make_manifest("ImplementationRevision", "solution", solution->name, spec);
  }
  const Revision& revision = benchmark.revision;
  spec["projectRevision"] = {{"version", version()}, {"treeDigest", revision.tree_digest}};
  if (*revision.commit != '\0') spec["projectRevision"]["commit"] = revision.commit;
  spec["callable"] = {{"language", eval::gpu_of(benchmark.context) != nullptr ? "cuda" : "cpp"}};
  const Json build = {{"name", "source"},
                      {"install", {{"kind", "source"}}},
                      {"requirements", {{"compiler", revision.compiler}}}};
  spec["buildVariants"] = Json::array({build});
  spec["licensing"] = {{"declared", "Apache-2.0"}};
  return make_manifest("ImplementationRevision", "solkern", format_text("solkern {}", version()),
                       spec);
}

// A record's score stands beside the leaderboard's, so one from another clock is left out.
bool keeps_score(const eval::CaseResult& result) {
  return result.score &&
         (!result.is_scored_on_b200 || eval::is_leaderboards_clock(result.timing->clock_mhz));
}

CaseSamples samples_of(const eval::Problem& problem, const eval::CaseResult& result) {
  const auto nanoseconds = [](double microseconds) { return std::round(1e3 * microseconds); };
  CaseSamples one;
  one.axes = case_axes(problem, result.which);
  one.config = result.config;
  one.failure = join(failures_of(problem, result), "; ");
  if (keeps_score(result)) one.baseline_ns = nanoseconds(result.score->baseline_us);
  if (!result.timing) return one;
  for (const double sample : result.timing->samples_us) {
    one.samples_ns.push_back(std::max(nanoseconds(sample), 1.0));
  }
  one.latency = estimate_latency({&one.samples_ns, 1});
  one.limit_ns = nanoseconds(result.timing->limit_us());
  one.bound = result.timing->bound();
  return one;
}

Json timing_json(const std::vector<CaseSamples>& cases) {
  std::vector<std::vector<double>> lists;
  size_t samples = 0;
  for (const CaseSamples& one : cases) {
    lists.push_back(one.samples_ns);
    samples += one.samples_ns.size();
  }
  const Latency latency = estimate_latency(lists);
  return {{"primaryStatistic", "mean"},
          {"samples", samples},
          {"latencyNs", {{"mean", latency.value}, {"confidence95", {latency.low, latency.high}}}}};
}

// The scores have the leaderboard's names.
Json measurements_json(std::span<const eval::CaseResult> cases) {
  Json list;
  const auto add = [&](const char* metric, const char* unit, const char* statistic, double value) {
    list.push_back(
        {{"metric", metric}, {"unit", unit}, {"statistic", statistic}, {"value", value}});
  };
  const auto count = static_cast<double>(cases.size());
  double log_share = 0;
  double log_needed_share = 0;
  std::vector<double> clocks;
  std::vector<eval::ScoredCase> scored;
  for (const eval::CaseResult& result : cases) {
    log_share += std::log(result.timing->limit_share()) / count;
    log_needed_share += std::log(result.timing->needed_share()) / count;
    if (keeps_score(result)) scored.push_back(*result.score);
    clocks.push_back(result.timing->clock_mhz);
  }
  add("limit_share", "ratio", "geometric_mean", std::exp(log_share));
  add("needed_share", "ratio", "geometric_mean", std::exp(log_needed_share));
  if (clocks.front() > 0) add("sm_clock", "MHz", "median", eval::quantile(clocks, 0.5));
  if (scored.size() == cases.size()) {
    const eval::SuiteScore score = eval::score_suite(scored);
    add("sol_score", "ratio", "mean", score.sol_score);
    add("avg_speedup", "ratio", "mean", score.speedup);
    add("fast_1_count", "cases", "count", static_cast<double>(score.cases_faster));
    add("fast_1_total", "cases", "count", count);
  }
  return list;
}

// All of a run's spec but the digests of its manifests.
Json outcome_json(const Benchmark& benchmark, Json& samples) {
  std::vector<CaseSamples> cases;
  double matched = 1;
  std::string status = "passed";  // Or that of the first case that did not.
  for (const eval::CaseResult& result : benchmark.cases) {
    cases.push_back(samples_of(benchmark.problem, result));
    if (status == "passed") status = result.status();
    if (result.breakdown) matched = 0;
    for (const eval::Comparison& output : result.outputs) {
      matched = std::min(matched, output.within_tolerance);
    }
  }
  samples = samples_json(cases, benchmark.seed);
  const std::string digest = digest_of_bytes(canonical(samples));
  const Json artifact = {{"uri", file_name(Category::samples, digest)}, {"digest", digest}};
  Json spec = {{"status", status},
               {"correctness", {{"comparator", kComparator}, {"matchedRatio", matched}}},
               {"evidence", {{"rawSamples", artifact}}},
               {"observedAt", time_now()}};
  if (status == "passed") {
    spec["timing"] = timing_json(cases);
    spec["timing"]["rawSamples"] = artifact;
    spec["measurements"] = measurements_json(benchmark.cases);
  }
  return spec;
}

}  // namespace

void require_recordable(const Context& context, const Store& store) {
  if (eval::is_simulated(context)) {
    fail_argument("a simulated run is never recorded: its times say nothing of a GPU");
  }
  StoreWriter(store).commit();
}

std::string make_record(const Benchmark& benchmark) {
  const eval::Problem& problem = benchmark.problem;
  Json record;
  record["operation"] = operation_manifest(problem);
  record["workload"] = workload_manifest(problem, benchmark.cases);
  record["protocol"] = protocol_manifest(benchmark.protocol);
  record["environment"] = environment_manifest(benchmark.context);
  record["implementation"] =
      implementation_manifest(benchmark, record["operation"], record["environment"]);
  Json spec = outcome_json(benchmark, record["samples"]);
  for (const std::string part : {"workload", "protocol", "environment", "implementation"}) {
    spec[part + "Digest"] = digest_of_manifest(record[part]);
  }
  const size_t cases = benchmark.cases.size();
  record["run"] =
      make_manifest("BenchmarkRun", "solkern-" + problem.name,
                    format_text("{} · {} · {} case{}",
                                record["implementation"]["metadata"]["title"].get<std::string>(),
                                problem.name, cases, cases == 1 ? "" : "s"),
                    spec);
  record["run"]["metadata"]["labels"]["benchmark"] = problem.benchmark_name;
  return canonical(record);
}

// Our own record passes the same checks as anyone's.
std::string store_record(Store& store, const std::string& record) {
  Importer importer(store);
  std::string digest = importer.read_record(record, {"the new record"});
  importer.commit();
  return digest;
}

}  // namespace solkern::records
