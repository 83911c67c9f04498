#include "records/run.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/text.h"
#include "problems/problem.h"
#include "records/digest.h"
#include "records/plain_text.h"
#include "solkern/error.h"

namespace solkern::records {
namespace {

Latency read_latency(const Field& figures, const std::string& statistic) {
  const Field other = figures["mean"] ? figures["mean"] : figures["median"];
  const double value = read_nanoseconds(figures[statistic] ? figures[statistic] : other);
  const Field interval = figures["confidence95"];
  if (!interval) return Latency{value, value, value};
  const std::vector<Field> ends = interval.elements();
  if (ends.size() != 2 || read_nanoseconds(ends[0]) > read_nanoseconds(ends[1])) {
    interval.fail("confidence95 must be a low end and a high end");
  }
  return Latency{value, read_nanoseconds(ends[0]), read_nanoseconds(ends[1])};
}

// The leaderboard's figures are in sourceNative. Ours are measurements of the same names.
void read_scores(const Field& spec, Run& run) {
  const std::array<std::pair<std::string_view, std::optional<double>*>, 5> figures = {
      {{"sol_score", &run.sol_score},
       {"avg_speedup", &run.speedup},
       {"fast_1_count", &run.cases_faster},
       {"fast_1_total", &run.cases_scored},
       {"limit_share", &run.limit_share}}};
  const Field published = spec["sourceNative"]["metrics"];
  const auto measured =
      spec["measurements"] ? spec["measurements"].elements() : std::vector<Field>();
  for (const auto& [name, figure] : figures) {
    if (published[name]) *figure = published[name].number();
    for (const Field& one : measured) {
      if (one["metric"].text() == name) *figure = one["value"].number();
    }
  }
}

std::string latency_metric(const Run& run) { return format_text("latency:{}:ns", run.statistic); }

std::string key_of(const Run& run, const WorkloadSummary& workload, const std::string& metric) {
  Json key;
  key["v"] = 1;
  key["operation"] = workload.operation;
  key["workload"] = run.workload;
  key["protocol"] = run.protocol;
  key["environment"] = run.environment;
  key["correctness"] = workload.correctness;
  key["metric"] = metric;
  return digest_of_bytes(canonical(key));
}

std::string size_of_workload(const Json& spec) {
  if (const Json& cases = member_at(spec, "cases"); cases.is_array()) {
    return format_text("{} case{}", cases.size(), cases.size() == 1 ? "" : "s");
  }
  const Json& axes = member_at(spec, "axes");
  return axes.is_object() ? axes_text(axes) : "";
}

}  // namespace

std::string axes_text(const Json& axes) {
  std::vector<std::string> sizes;
  for (const auto& [axis, size] : axes.get_ref<const Json::object_t&>()) {
    sizes.push_back(format_text("{}={}", axis, canonical(size)));
  }
  return join(sizes, ",");
}

std::string problem_named(const std::string& name) {
  for (const eval::Problem& problem : eval::problems()) {
    if (name == problem.benchmark_name) return problem.name;
  }
  return name;
}

std::string Run::exclusion() const {
  if (is_retracted) return "retracted";
  if (is_superseded) return "superseded";
  if (!passed()) return "failed: " + status;
  return value() ? "" : "no measurement";
}

std::optional<double> Run::value() const {
  if (latency) return latency->value;
  return measurement ? std::optional(measurement->value) : std::nullopt;
}

std::string Run::metric() const {
  if (!measurement) return latency ? latency_metric(*this) : "none";
  return format_text("{}:{}:{}", measurement->metric, measurement->statistic, measurement->unit);
}

std::string Run::group() const {
  return workload + protocol + environment + (measurement ? metric() : latency_metric(*this));
}

bool Run::ties_with(const Run& other) const {
  return value() == other.value() ||
         (setting.is_ours && latency && other.latency && latency->overlaps(*other.latency));
}

// A number, or text such as "1.5 ms".
double read_nanoseconds(const Field& duration) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits = {
      {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}}};
  double nanoseconds = -1;
  if (duration.is_text()) {
    const std::string& text = duration.text();
    double count = -1;
    std::string_view unit(std::from_chars(text.data(), text.data() + text.size(), count).ptr,
                          text.data() + text.size());
    if (unit.starts_with(' ')) unit.remove_prefix(1);
    for (const auto& [name, scale] : kUnits) {
      if (unit == name) nanoseconds = std::round(count * scale);
    }
  } else {
    nanoseconds = duration.number();
  }
  if (!(nanoseconds >= 0 && nanoseconds <= 0x1p53)) {
    duration.fail_expecting("a duration from 0 to 2^53 ns");
  }
  return nanoseconds;
}

void read_result(const Field& spec, Run& run) {
  const Field figures = spec["timing"]["latencyNs"];
  if (figures["mean"] || figures["median"]) {
    run.latency = read_latency(figures, run.statistic);
  } else if (spec["measurements"]) {
    const std::vector<Field> all = spec["measurements"].elements();
    if (all.empty()) return;
    run.measurement = Measurement{all[0]["metric"].text(), all[0]["statistic"].text(),
                                  all[0]["unit"].text(), all[0]["value"].number()};
  }
}

Run read_run(const Field& manifest) {
  const Field spec = manifest["spec"];
  const Field metadata = manifest["metadata"];
  Run run;
  run.digest = digest_of_manifest(manifest.object());
  run.title = metadata["title"].text_or(metadata["name"].text());
  run.problem = problem_named(
      spec["sourceNative"]["benchmark"].text_or(metadata["labels"]["benchmark"].text_or("")));
  run.status = spec["status"].text();
  run.observed_at = spec["observedAt"].text();
  run.workload = read_digest(spec["workloadDigest"]);
  run.protocol = read_digest(spec["protocolDigest"]);
  run.environment = read_digest(spec["environmentDigest"]);
  run.implementation = read_digest(spec["implementationDigest"]);
  for (const Field& samples : {spec["evidence"]["rawSamples"], spec["timing"]["rawSamples"]}) {
    if (samples) run.samples = read_digest(samples["digest"]);
  }
  if (const Field timing = spec["timing"]) run.statistic = timing["primaryStatistic"].text();
  try {
    read_result(spec, run);
  } catch (const Error&) {
    run.latency.reset();
  }
  read_scores(spec, run);
  return run;
}

Setting read_setting(const Field& protocol, const Field& environment) {
  const Field harness = protocol["spec"]["harness"];
  const Field machine = environment["spec"];
  Setting setting{.harness = harness["name"].text(),
                  .hardware = machine["hardware"]["product"].text(),
                  .statistic = protocol["spec"]["measurement"]["primaryStatistic"].text(),
                  .is_ours = harness["name"].text() == kOurHarness};
  if (harness["version"]) setting.harness += " " + harness["version"].text();
  if (const Field libraries = machine["software"]["libraries"]; libraries["threads"]) {
    const std::string& threads = libraries["threads"].text();
    setting.hardware += format_text(", {}, {} thread{}", libraries["instruction_set"].text_or("?"),
                                    threads, threads == "1" ? "" : "s");
  }
  return setting;
}

WorkloadSummary read_workload(const Field& manifest) {
  const Field spec = manifest["spec"];
  return {.operation = read_digest(spec["operationSpecDigest"]),
          .correctness = digest_of_bytes(
              format_text(R"({{"correctness":{}}})", canonical(spec["correctness"].object()))),
          .size = clipped(size_of_workload(spec.object()), kLongestName),
          .statistic = clipped(text_at(spec.object(), "aggregation/statistic"), kLongestName),
          .comparator = clipped(text_at(spec.object(), "correctness/comparator"), kLongestName),
          .description =
              clipped(text_at(spec.object(), "correctness/description"), kLongestDescription)};
}

ImplementationSummary read_implementation(const Field& manifest) {
  const auto text = [&](std::string_view path) {
    return clipped(text_at(manifest.object(), path), kLongestName);
  };
  const std::string title = text("metadata/title");
  return {title.empty() ? text("metadata/name") : title, text("spec/projectRevision/commit"),
          text("spec/projectRevision/treeDigest")};
}

void apply_setting(Run& run, const Setting& setting) {
  run.setting = setting;
  if (run.statistic.empty()) run.statistic = setting.statistic;
}

Run check_record(const Field& run, const Field& protocol, const Field& environment) {
  check_manifest(run, "BenchmarkRun");
  const std::string protocol_digest = check_manifest(protocol, "BenchmarkProtocol");
  const std::string environment_digest = check_manifest(environment, "ExecutionEnvironment");
  Run checked = read_run(run);
  check_printed(run["spec"]["protocolDigest"].place(), "protocolDigest", checked.protocol,
                protocol_digest);
  check_printed(run["spec"]["environmentDigest"].place(), "environmentDigest", checked.environment,
                environment_digest);
  apply_setting(checked, read_setting(protocol, environment));
  return checked;
}

std::string comparison_key(const Run& run, const WorkloadSummary& workload) {
  return key_of(run, workload, run.metric());
}

bool is_former_key(std::string_view printed, const Run& run, const WorkloadSummary& workload) {
  return key_of(run, workload, latency_metric(run)).starts_with(printed);
}

}  // namespace solkern::records
