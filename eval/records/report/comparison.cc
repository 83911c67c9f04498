#include "records/report/comparison.h"

#include <cmath>

#include "core/fail.h"
#include "records/digest.h"
#include "records/listing.h"

namespace solkern::records {
namespace {

// Whatever decides a run's group, by name.
std::map<std::string, std::string> conditions_of(const Details& details) {
  const Json conditions = {
      {"problem", details.run.problem},
      {"statistic", details.run.statistic},
      {"metric", details.run.measurement ? Json(details.run.metric()) : Json()},
      {"protocol", member_at(details.record, "protocol/spec")},
      {"environment", member_at(details.record, "environment/spec")},
      {"workload", {{"digest", short_digest(details.run.workload)}}}};
  const Rows rows = flatten(conditions);
  std::map<std::string, std::string> named(rows.begin(), rows.end());
  const Json workload = details.store.manifest(details.run.workload);
  if (const Json& cases = member_at(workload, "spec/cases"); cases.is_array()) {
    named["workload.cases"] = std::to_string(cases.size());
  } else {
    named["workload.axes"] = details.workload.size;
  }
  return named;
}

double ratio_of(const Latency& run, const Latency& other) {
  return std::max(run.value, 1.0) / std::max(other.value, 1.0);
}

std::string change_text(const Latency& run, const Latency& other) {
  return format_text("{:+.1f}%", 100 * (ratio_of(run, other) - 1));
}

std::string side_text(const char* letter, const Details& details) {
  const std::string scores = score_text(details.run);
  return format_text("{}  {}  {}\n   {}{}\n   {}\n", letter, short_digest(details.run.digest),
                     printable(details.run.title), printable(value_with_interval(details.run)),
                     scores.empty() ? "" : " · " + scores, printable(standing_text(details)));
}

// Sentences are too long for columns.
std::string difference_row(const std::string& field, const std::string& a, const std::string& b) {
  constexpr size_t kColumn = 32;
  const auto cell = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  if (a.size() > kColumn)
    return format_text("  {}\n    A: {}\n    B: {}\n", cell(field), cell(a), cell(b));
  return format_text("  {:<48} {:<{}} {}\n", cell(field), cell(a), kColumn, cell(b));
}

std::string case_latency_text(const CaseSamples& one) {
  return one.latency ? latency_text(one.latency->value) : "FAIL";
}

Json case_latency_json(const CaseSamples& one) {
  return one.latency ? number_json(one.latency->value) : Json();
}

}  // namespace

std::string obstacle_between(const Run& run, const Run& other) {
  if (run.group() != other.group()) return "the runs are in different comparison groups";
  for (const Run* one : {&run, &other}) {
    if (!one->rank) {
      return format_text("run {} does not rank ({})", short_digest(one->digest),
                         printable(one->exclusion()));
    }
  }
  return {};
}

std::optional<double> ratio_of(const Run& run, const Run& other) {
  if (run.latency && other.latency) return ratio_of(*run.latency, *other.latency);
  const double ratio = *run.value() / *other.value();
  return *other.value() > 0 && ratio > 0 && std::isfinite(ratio) ? std::optional(ratio)
                                                                 : std::nullopt;
}

RunComparison::RunComparison(const Details& run, const Details& other) : run_(run), other_(other) {}

bool RunComparison::is_regression(double percent) const {
  const Run& run = run_.run;
  if (!run.passed()) return true;
  if (const std::string why = obstacle(); !why.empty()) {
    fail_argument("--fail-if-slower cannot judge: {}", why);
  }
  // Not as a ratio, whose rounding would make exactly `percent` count as more.
  const double other = *other_.run.value();
  return !run.ties_with(other_.run) && 100 * (*run.value() - other) > percent * std::abs(other);
}

std::string RunComparison::verdict() const {
  if (const std::string why = obstacle(); !why.empty()) return "No winner: " + why + ".";
  if (&run_.run == &other_.run) return "A and B are the same run.";
  if (!run_.run.latency || !other_.run.latency) {
    if (run_.run.ties_with(other_.run)) return "They tie.";
    const std::optional<double> ratio = ratio_of(run_.run, other_.run);
    return format_text("A's {} is {} than B's{}.", printable(value_name(run_.run)),
                       run_.run.value() < other_.run.value() ? "lower" : "higher",
                       ratio ? format_text(" ({:+.1f}%)", 100 * (*ratio - 1)) : "");
  }
  const Latency& run = *run_.run.latency;
  const Latency& other = *other_.run.latency;
  if (run_.run.ties_with(other_.run)) {
    return format_text("They tie: A's latency is {} of B's, within the noise.",
                       change_text(run, other));
  }
  return format_text("A is {}: it takes {:.3f}× as long as B ({}).",
                     run.value < other.value ? "faster" : "slower", ratio_of(run, other),
                     change_text(run, other));
}

std::vector<RunComparison::Difference> RunComparison::differences() const {
  if (run_.run.group() == other_.run.group()) return {};
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [field, value] : conditions_of(run_)) both[field].first = value;
  for (const auto& [field, value] : conditions_of(other_)) both[field].second = value;
  std::vector<Difference> found;
  for (const auto& [field, values] : both) {
    if (values.first != values.second) found.push_back({field, values.first, values.second});
  }
  return found;
}

std::vector<RunComparison::CasePair> RunComparison::common_cases() const {
  if (run_.run.problem != other_.run.problem) return {};
  std::multimap<std::string, const CaseSamples*> unmatched;
  for (const CaseSamples& one : other_.cases) unmatched.emplace(one.name(), &one);
  std::vector<CasePair> pairs;
  for (const CaseSamples& one : run_.cases) {
    const auto [match, end] = unmatched.equal_range(one.name());
    if (match == end) continue;
    pairs.push_back({&one, match->second});
    unmatched.erase(match);
  }
  return pairs;
}

std::string RunComparison::text() const {
  std::string text = side_text("A", run_) + side_text("B", other_);
  const std::vector<Difference> different = differences();
  if (!different.empty()) text += "\n" + difference_row("what differs", "A", "B");
  for (const Difference& one : different)
    text += difference_row(one.field, one.of_run, one.of_other);
  const std::vector<CasePair> pairs = common_cases();
  const bool is_judged = obstacle().empty();
  if (!pairs.empty()) {
    text += format_text("\n  {:>10} {:>10} {:>14}  case\n", "A", "B", is_judged ? "change" : "");
  }
  for (const auto& [ours, theirs] : pairs) {
    std::string change;
    if (is_judged && ours->latency && theirs->latency) {
      change = (ours->latency->overlaps(*theirs->latency) ? "tie, " : "") +
               change_text(*ours->latency, *theirs->latency);
    }
    text += format_text("  {:>10} {:>10} {:>14}  {}\n", case_latency_text(*ours),
                        case_latency_text(*theirs), change, printable(ours->name()));
  }
  return text + "\n" + verdict() + "\n";
}

Json RunComparison::json() const {
  const bool is_judged = obstacle().empty();
  Json json = {{"run", summary_json(run_.run)},
               {"other", summary_json(other_.run)},
               {"comparable", is_judged},
               {"ratio", nullptr},
               {"winner", nullptr},
               {"differences", Json::array()},
               {"cases", Json::array()}};
  if (is_judged) {
    const Run& run = run_.run;
    const Run& other = other_.run;
    if (const std::optional<double> ratio = ratio_of(run, other)) json["ratio"] = *ratio;
    if (!run.ties_with(other)) {
      json["winner"] = (run.value() < other.value() ? run : other).digest;
    }
  }
  for (const Difference& one : differences()) {
    json["differences"].push_back(
        {{"field", one.field}, {"run", one.of_run}, {"other", one.of_other}});
  }
  for (const auto& [ours, theirs] : common_cases()) {
    const bool has_ratio = is_judged && ours->latency && theirs->latency;
    json["cases"].push_back(
        {{"axes", ours->axes},
         {"latency_ns", case_latency_json(*ours)},
         {"other_latency_ns", case_latency_json(*theirs)},
         {"ratio", has_ratio ? Json(ratio_of(*ours->latency, *theirs->latency)) : Json()}});
  }
  return json;
}

}  // namespace solkern::records
