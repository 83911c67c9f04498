#include "records/listing.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

#include "core/text.h"
#include "records/digest.h"
#include "timing/trial.h"

namespace solkern::records {
namespace {

Json optional_json(std::optional<double> figure) { return figure ? number_json(*figure) : Json(); }

// A store may hold other problems than our five.
std::vector<const Run*> runs_of(const Ranking& ranking, const ListFilter& filter) {
  const std::string name = problem_named(filter.problem);
  std::vector<const Run*> runs;
  for (const Group& group : ranking.groups()) {
    for (const Run& run : group) {
      if (name.empty() || run.problem == name) runs.push_back(&run);
    }
  }
  if (runs.empty() && !name.empty()) eval::find_problem(name);  // Throws if the name is misspelt.
  if (filter.top > 0) {
    std::erase_if(runs, [&](const Run* run) { return !run->rank || *run->rank > filter.top; });
  }
  return runs;
}

std::string implementation_cell(const Run& run) {
  return run.source.name.empty() ? short_digest(run.implementation)
                                 : printable(implementation_text(run));
}

std::string group_heading(const Run& run, size_t width) {
  const std::string what = format_text(
      "{}{} on {}, by {}{}", run.problem,
      run.workload_size.empty() ? "" : " (" + run.workload_size + ")", run.setting.hardware,
      run.setting.harness, run.measurement ? ", lowest " + run.metric() + " first" : "");
  return format_text(
      "{}\ncomparison key {}\n  {:>4} {:>9} {:>10} {:>6}  {:<12}  {:<10}  {:<{}}  {}\n",
      printable(what),
      run.comparison_key.empty() ? "unknown until its workload is imported" : run.comparison_key,
      "rank", "published", printable(value_name(run)), "SOL", "run", "observed", "implementation",
      width, "title");
}

std::string run_row(const Run& run, size_t width) {
  const std::string exclusion = run.exclusion();
  return format_text("  {:>4} {:>9} {:>10} {:>6}  {}  {:<10.10}  {:<{}}  {}{}\n",
                     rank_text(run.rank), rank_text(run.published_rank), printable(value_text(run)),
                     run.sol_score ? format_text("{:.4f}", *run.sol_score) : "-",
                     short_digest(run.digest), printable(run.observed_at), implementation_cell(run),
                     width, printable(run.title),
                     exclusion.empty() ? "" : " (" + printable(exclusion) + ")");
}

std::string group_table(std::span<const Run* const> runs) {
  size_t width = std::string_view("implementation").size();
  for (const Run* run : runs) width = std::max(width, implementation_cell(*run).size());
  std::string text = group_heading(*runs.front(), width);
  for (const Run* run : runs) text += run_row(*run, width);
  return text;
}

}  // namespace

// Hundreds of runs may lie within a few microseconds.
std::string latency_text(double nanoseconds) {
  return nanoseconds < 1e5 ? format_text("{:.2f} us", nanoseconds / 1e3)
                           : eval::duration_text(nanoseconds / 1e3);
}

std::string value_text(const Run& run) {
  if (!run.measurement) return run.latency ? latency_text(run.latency->value) : "-";
  const Measurement& one = *run.measurement;
  const bool is_time = one.unit == "s" && one.value >= 1e-8 && one.value < 1e6;
  return is_time ? latency_text(1e9 * one.value)
                 : format_text("{:.4g} {}", one.value, clipped(one.unit, kLongestName));
}

std::string value_name(const Run& run) {
  return run.measurement ? run.measurement->metric : "latency";
}

std::string implementation_text(const Run& run) {
  constexpr size_t kLongestCell = 40;
  const ImplementationSummary& source = run.source;
  return clipped(source.name, kLongestCell) +
         (is_digest(source.tree) ? format_text(" ({:.8})", hex_of(source.tree)) : "");
}

std::string rank_text(std::optional<double> rank) { return rank ? format_text("{}", *rank) : "-"; }

std::string time_now() {
  using std::chrono::system_clock;
  const system_clock::time_point now = system_clock::now();
  const std::time_t seconds = system_clock::to_time_t(now);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&seconds, &parts));
  return format_text("{}.{:03}Z", text.data(),
                     now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

const char* evidence_level(Store& store, const Run& run) {
  const bool has_revision = !run.source.commit.empty() || !run.source.tree.empty();
  return has_revision && store.has_samples(run.samples) ? "reproducible" : "reported";
}

Json summary_json(const Run& run) {
  Json json;
  json["digest"] = run.digest;
  json["title"] = run.title;
  json["problem"] = run.problem;
  json["status"] = run.status;
  json["observed_at"] = run.observed_at;
  json["latency_ns"] = run.latency ? number_json(run.latency->value) : Json();
  json["metric"] = run.metric();
  json["value"] = optional_json(run.value());
  json["implementation_name"] = run.source.name.empty() ? Json() : Json(run.source.name);
  json["implementation_digest"] = run.implementation;
  json["sol_score"] = optional_json(run.sol_score);
  json["rank"] = optional_json(run.rank);
  json["published_rank"] = optional_json(run.published_rank);
  json["retracted"] = run.is_retracted;
  json["superseded"] = run.is_superseded;
  json["comparison_key"] = run.comparison_key.empty() ? Json() : Json(run.comparison_key);
  return json;
}

std::string list_text(const Ranking& ranking, const ListFilter& filter) {
  const std::vector<const Run*> runs = runs_of(ranking, filter);
  std::string text;
  for (auto first = runs.begin(); first != runs.end();) {
    const std::string group = (*first)->group();
    const auto end =
        std::find_if(first, runs.end(), [&](const Run* run) { return run->group() != group; });
    text.append(text.empty() ? "" : "\n").append(group_table({first, end}));
    first = end;
  }
  return text;
}

std::string list_json(const Ranking& ranking, const ListFilter& filter) {
  Json list = Json::array();
  for (const Run* run : runs_of(ranking, filter)) list.push_back(summary_json(*run));
  return json_text(list) + "\n";
}

Json problems_json(const Ranking& ranking) {
  Json list = Json::array();
  for (const auto& [problem, groups] : ranking.problems()) {
    size_t runs = 0;
    for (const Group* group : groups) runs += group->size();
    list.push_back({{"problem", problem}, {"groups", groups.size()}, {"runs", runs}});
  }
  return list;
}

std::string problems_text(const Ranking& ranking) {
  std::string rows;
  for (const Json& one : problems_json(ranking)) {
    rows += format_text("{:>6} {:>6}  {}\n", text_at(one, "runs"), text_at(one, "groups"),
                        printable(text_at(one, "problem")));
  }
  return rows.empty() ? "" : "  runs groups  problem\n" + rows;
}

}  // namespace solkern::records
