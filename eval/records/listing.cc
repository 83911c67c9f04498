#include "records/listing.h"

#include <array>
#include <chrono>

#include "core/text.h"
#include "records/digest.h"
#include "timing/trial.h"

namespace solkern::records {
namespace {

Json optional_json(std::optional<double> figure) { return figure ? number_json(*figure) : Json(); }

// A store may hold other problems than our five.
std::vector<const Run*> runs_of(const Ranking& ranking, const std::string& problem) {
  const std::string name = problem_named(problem);
  std::vector<const Run*> runs;
  for (const Group& group : ranking.groups()) {
    for (const Run& run : group) {
      if (name.empty() || run.problem == name) runs.push_back(&run);
    }
  }
  if (runs.empty() && !name.empty()) eval::find_problem(name);  // Throws if the name is misspelt.
  return runs;
}

std::string group_heading(const Run& run) {
  return format_text(
      "{} on {}, by {}\ncomparison key {}\n  {:>4} {:>9} {:>10} {:>6}  {:<12}  {:<10}  {}\n",
      printable(run.problem), printable(run.setting.hardware), printable(run.setting.harness),
      run.comparison_key.empty() ? "unknown until its workload is imported" : run.comparison_key,
      "rank", "published", "latency", "SOL", "run", "observed", "title");
}

std::string run_row(const Run& run) {
  const std::string exclusion = run.exclusion();
  return format_text("  {:>4} {:>9} {:>10} {:>6}  {}  {:<10.10}  {}{}\n", rank_text(run.rank),
                     rank_text(run.published_rank),
                     run.latency ? latency_text(run.latency->value) : "-",
                     run.sol_score ? format_text("{:.4f}", *run.sol_score) : "-",
                     short_digest(run.digest), printable(run.observed_at), printable(run.title),
                     exclusion.empty() ? "" : " (" + printable(exclusion) + ")");
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too.
    const bool is_c1 = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (is_c1) ++i;
    shown += is_c1 || byte < ' ' || byte == 0x7F ? ' ' : text[i];
  }
  return shown;
}

std::string latency_text(double nanoseconds) { return eval::duration_text(nanoseconds / 1e3); }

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
  if (store.samples(run.samples).is_null()) return "reported";
  const Json implementation = store.manifest(run.implementation);
  const Json& revision = member_at(implementation, "spec/projectRevision");
  return revision.contains("commit") || revision.contains("treeDigest") ? "reproducible"
                                                                        : "reported";
}

Json summary_json(const Run& run) {
  Json json;
  json["digest"] = run.digest;
  json["title"] = run.title;
  json["problem"] = run.problem;
  json["status"] = run.status;
  json["observed_at"] = run.observed_at;
  json["latency_ns"] = run.latency ? number_json(run.latency->value) : Json();
  json["sol_score"] = optional_json(run.sol_score);
  json["rank"] = optional_json(run.rank);
  json["published_rank"] = optional_json(run.published_rank);
  json["retracted"] = run.is_retracted;
  json["superseded"] = run.is_superseded;
  json["comparison_key"] = run.comparison_key.empty() ? Json() : Json(run.comparison_key);
  return json;
}

std::string list_text(const Ranking& ranking, const std::string& problem) {
  std::string text;
  std::string group;
  for (const Run* run : runs_of(ranking, problem)) {
    if (run->group() != group) {
      text.append(text.empty() ? "" : "\n").append(group_heading(*run));
      group = run->group();
    }
    text += run_row(*run);
  }
  return text;
}

std::string list_json(const Ranking& ranking, const std::string& problem) {
  Json list = Json::array();
  for (const Run* run : runs_of(ranking, problem)) list.push_back(summary_json(*run));
  return list.dump(2) + "\n";
}

}  // namespace solkern::records
