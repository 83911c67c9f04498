#include "records/report/details.h"

#include <algorithm>

#include "core/fail.h"
#include "records/digest.h"
#include "records/listing.h"

namespace solkern::records {
namespace {

std::string first_of(std::initializer_list<std::string> texts) {
  for (const std::string& text : texts) {
    if (!text.empty()) return text;
  }
  return {};
}

void flatten_into(Rows& rows, const std::string& name, const Json& json) {
  constexpr size_t kLongestRepeatedPath = 100;
  if (!json.is_object() || name.size() > kLongestRepeatedPath) {
    if (!json.is_null()) rows.emplace_back(name, plain_text(json));
    return;
  }
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    flatten_into(rows, name.empty() ? key : format_text("{}.{}", name, key), value);
  }
}

Rows joined(Rows rows, const Rows& more) {
  rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

std::string source_of(const Details& details) {
  return first_of({text_at(details.record, "page/source"),
                   text_at(details.record, "run/spec/sourceNative/source"),
                   details.run.setting.harness});
}

Rows identity_rows(const Details& details) {
  const Run& run = details.run;
  const auto said = [&](std::string_view path) { return text_at(details.record, path); };
  const std::string printed_key =
      first_of({said("catalog/comparisonKey"), said("page/comparisonKey")});
  const std::string unknown_key = "unknown until its workload is imported" +
                                  (printed_key.empty() ? "" : "; published as " + printed_key);
  return {{"run", run.digest},
          {"problem", run.problem},
          {"implementation",
           first_of({said("page/implementation"), run.source.name, run.implementation})},
          {"project", said("page/project")},
          {"revision", first_of({said("page/revision"), run.source.commit})},
          {"source tree", run.source.tree},
          {"comparison key", first_of({run.comparison_key, unknown_key})},
          {"source", source_of(details)},
          {"external id",
           first_of({said("page/externalId"), said("run/spec/sourceNative/externalId")})},
          {"KernelIndex id", first_of({said("catalog/id"), said("page/id")})},
          {"observed", run.observed_at},
          {"published", first_of({said("page/published"), said("catalog/publishedAt")})},
          {"retracted", said("catalog/retractedAt")},
          {"retraction reason", said("catalog/retractionReason")},
          {"evidence level", details.evidence},
          {"description", said("run/metadata/description")}};
}

Rows correctness_rows(const Details& details) {
  Rows rows = joined({{"status", details.run.status},
                      {"source says", text_at(details.record, "page/correctness")}},
                     flatten(member_at(details.record, "run/spec/correctness")));
  for (const CaseSamples& one : details.cases) rows.emplace_back(one.name(), one.failure);
  return rows;
}

Rows workload_rows(const Details& details) {
  const WorkloadSummary& workload = details.workload;
  const auto page = [&](const char* key) {
    return text_at(member_at(details.record, "page"), key);
  };
  const bool is_suite = !workload.statistic.empty();
  return {{"suite", is_suite ? format_text("{} · {} latency", workload.size, workload.statistic)
                             : page("workload")},
          {"case", is_suite ? "" : workload.size},
          {"comparator", first_of({workload.comparator, page("comparator")})},
          {"description", first_of({workload.description, page("description")})},
          {"digest", details.run.workload}};
}

Rows measurement_rows(const Details& details) {
  const Run& run = details.run;
  const std::string& statistic = run.measurement ? run.measurement->statistic : run.statistic;
  return joined({{value_name(run) + " · " + statistic, value_with_interval(run)},
                 {"samples", text_at(details.record, "run/spec/timing/samples")}},
                flatten(member_at(details.record, "run/spec/sourceNative/metrics")));
}

Rows artifact_rows(const Details& details) {
  Rows rows = flatten(member_at(details.record, "run/spec/evidence"));
  if (!details.run.samples.empty()) {
    rows.emplace_back("raw samples", details.store.has_samples(details.run.samples)
                                         ? "in the store"
                                         : "not in the store");
  }
  rows.emplace_back("on its page", text_at(details.record, "page/artifacts"));
  return rows;
}

Rows attestation_rows(const Details& details) {
  Rows rows = {{"on its page", text_at(details.record, "page/attestations")}};
  for (const Attestation& one : details.attestations) {
    rows.emplace_back(format_text("{}, {:.10}", one.kind, one.at),
                      one.note + (one.author.empty() ? "" : " (" + one.author + ")"));
  }
  return rows;
}

std::string case_table(const std::vector<CaseSamples>& cases) {
  std::string text = format_text("\nCases\n  {:>10} {:>10} {:>6} {:>8}  {:<7}  {}\n", "latency",
                                 "limit", "share", "samples", "bound", "case");
  for (const CaseSamples& one : cases) {
    text += one.latency && one.limit_ns > 0
                ? format_text("  {:>10} {:>10} {:>6.2f} {:>8}  {:<7}",
                              latency_text(one.latency->value), latency_text(one.limit_ns),
                              limit_share(one), one.samples_ns.size(), printable(one.bound))
                : format_text("  {:>10} {:>35}",
                              one.latency ? latency_text(one.latency->value) : "FAIL", "");
    text += format_text("  {}\n",
                        printable(one.name() + (one.config.empty() ? "" : "  ") + one.config));
  }
  return text;
}

}  // namespace

Details::Details(Store& of_store, const Ranking& ranking, const Run& of, bool with_cases)
    : store(of_store),
      run(of),
      group(ranking.group_of(of)),
      record(store.record(of.digest)),
      workload(store.workload(of.workload).value_or(WorkloadSummary())),
      evidence(evidence_level(store, of)) {
  if (with_cases) cases = store.cases(of.samples);
  const auto& all = store.attestations();
  if (const auto found = all.find(of.digest); found != all.end()) attestations = found->second;
}

Json Details::manifests() const {
  Json three;
  for (const char* name : {"run", "protocol", "environment"}) three[name] = member_at(record, name);
  return three;
}

Rows flatten(const Json& json) {
  Rows rows;
  flatten_into(rows, "", json);
  return rows;
}

std::string value_with_interval(const Run& run) {
  const std::optional<Latency>& latency = run.latency;
  if (!run.value()) return "none";
  if (!latency || latency->low == latency->high) return value_text(run);
  return format_text("{} (95%: {} to {})", latency_text(latency->value), latency_text(latency->low),
                     latency_text(latency->high));
}

std::string headline(const Run& run) {
  std::string text = value_name(run) + " " + value_with_interval(run);
  if (text[0] >= 'a' && text[0] <= 'z') text[0] += 'A' - 'a';
  return text;
}

std::string standing_text(const Details& details) {
  const Run& run = details.run;
  std::string text = "Not ranked: " + run.exclusion();
  if (run.rank) {
    const auto ranked = std::partition_point(details.group.begin(), details.group.end(),
                                             [](const Run& one) { return one.rank.has_value(); });
    text = format_text("Rank {} of {} in its comparison group", *run.rank,
                       ranked - details.group.begin());
  }
  if (run.published_rank) text += " · published rank " + rank_text(run.published_rank);
  return text + format_text(" · observed {:.10}", run.observed_at);
}

std::string score_text(const Run& run) {
  std::vector<std::string> parts;
  if (run.sol_score) parts.push_back(format_text("SOL {:.4f}", *run.sol_score));
  if (run.speedup) parts.push_back(format_text("{:.2f}× reference", *run.speedup));
  if (run.cases_faster && run.cases_scored) {
    parts.push_back(format_text("{}/{} cases faster", *run.cases_faster, *run.cases_scored));
  }
  if (run.limit_share) parts.push_back(format_text("{:.2f} of the limit", *run.limit_share));
  return join(parts, " · ");
}

std::vector<Section> sections_of(const Details& details) {
  const Json& record = details.record;
  std::vector<Section> sections = {
      {"Identity",
       joined(identity_rows(details), flatten(member_at(record, "run/metadata/labels")))},
      {"Correctness", correctness_rows(details)},
      {"Workload", workload_rows(details)},
      {"Measurements", measurement_rows(details)},
      {"Protocol", flatten(member_at(record, "protocol/spec"))},
      {"Environment", flatten(member_at(record, "environment/spec"))},
      {"Artifacts", artifact_rows(details)},
      {"Attestations", attestation_rows(details)}};
  for (Section& section : sections) {
    std::erase_if(section.rows, [](const auto& row) { return row.second.empty(); });
  }
  return sections;
}

std::string citation(const Details& details) {
  const Run& run = details.run;
  const std::string id =
      first_of({text_at(details.record, "catalog/id"), text_at(details.record, "page/id")});
  return format_text("{}. {}, observed {:.10} on {}. {} {}. Accessed {:.10}.", run.title,
                     source_of(details), run.observed_at, run.setting.hardware,
                     id.empty() ? "Run" : "KernelIndex (kernelindex.com) run " + id + ",",
                     run.digest, time_now());
}

double limit_share(const CaseSamples& timed) {
  return timed.limit_ns < timed.latency->value ? timed.limit_ns / timed.latency->value : 1;
}

std::string show_text(const Details& details) {
  const Run& run = details.run;
  std::string text = format_text("{}\n{}\n{}\n", printable(run.title), printable(headline(run)),
                                 printable(standing_text(details)));
  if (const std::string scores = score_text(run); !scores.empty()) text += scores + "\n";
  if (!details.cases.empty()) text += case_table(details.cases);
  for (const Section& section : sections_of(details)) {
    text += format_text("\n{}\n{}", section.title, section.rows.empty() ? "  none\n" : "");
    for (const auto& [name, value] : section.rows) {
      text += format_text("  {:<36} {}\n", printable(name), printable(value));
    }
  }
  return text + format_text("\nCanonical manifest\n{}\n\nCitation\n{}\n",
                            json_text(details.manifests()), printable(citation(details)));
}

std::string show_json(const Details& details) {
  const Run& run = details.run;
  Json json = summary_json(run);
  json.update(details.manifests());
  for (const auto& [key, figure] :
       {std::pair("speedup", run.speedup), std::pair("cases_faster", run.cases_faster),
        std::pair("limit_share", run.limit_share)}) {
    json[key] = figure ? number_json(*figure) : Json();
  }
  Store& store = details.store;
  const bool has_workload = !details.workload.operation.empty();
  json["workload"] = has_workload ? store.manifest(run.workload) : Json();
  json["operation"] = has_workload ? store.manifest(details.workload.operation) : Json();
  json["implementation"] = store.manifest(run.implementation);
  json["samples"] = store.samples(run.samples);
  json["evidence"] = details.evidence;
  json["citation"] = citation(details);
  json["attestations"] = Json::array();
  for (const Attestation& one : details.attestations) {
    json["attestations"].push_back(attestation_json(one));
  }
  return json_text(json) + "\n";
}

}  // namespace solkern::records
