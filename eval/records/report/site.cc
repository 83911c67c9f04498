#include "records/report/site.h"

#include <algorithm>
#include <cmath>
#include <inja/inja.hpp>

#include "core/text.h"
#include "records/digest.h"
#include "records/files.h"
#include "records/listing.h"
#include "records/report/details.h"
#include "site_files.h"

namespace solkern::records {
namespace {

// Charts are laid out in percentages, so that their text keeps its size at any width.
std::string percent(double share) {
  return format_text("{:.2f}%", 100 * std::clamp(share, 0.0, 1.0));
}

std::string page_name(const Run& run) { return hex_of(run.digest) + ".html"; }

// Cases differ a thousandfold, so time is drawn in whole decades.
class TimeAxis {
 public:
  explicit TimeAxis(const std::vector<CaseSamples>& cases) {
    for (const CaseSamples& one : cases) {
      if (!one.latency) continue;
      for (const double time :
           {one.limit_ns > 0 ? one.limit_ns : one.latency->value, one.latency->value}) {
        first_ = std::min(first_, static_cast<int>(std::floor(decades(time))));
        last_ = std::max(last_, static_cast<int>(std::floor(decades(time))) + 1);
      }
    }
  }

  std::string position(double nanoseconds) const {
    return percent((decades(nanoseconds) - first_) / (last_ - first_));
  }

  Json ticks() const {
    constexpr std::array<const char*, 4> kUnits = {"ns", "us", "ms", "s"};
    Json list = Json::array();
    for (int decade = first_; decade <= last_; ++decade) {
      const int unit = std::min(decade / 3, 3);
      list.push_back(
          {{"x", position(std::pow(10, decade))},
           {"label", format_text("{} {}", std::pow(10, decade - 3 * unit), kUnits[unit])}});
    }
    return list;
  }

 private:
  static double decades(double nanoseconds) { return std::log10(std::max(nanoseconds, 1.0)); }

  int first_ = INT_MAX;
  int last_ = 0;
};

Json ranking_row(const Run& run, double highest) {
  return {{"page", page_name(run)},
          {"title", run.title},
          {"digest", short_digest(run.digest)},
          {"implementation", implementation_text(run)},
          {"observed", format_text("{:.10}", run.observed_at)},
          {"rank", rank_text(run.rank)},
          {"published_rank", run.published_rank ? rank_text(run.published_rank) : ""},
          {"exclusion", run.exclusion()},
          {"value", value_text(run)},
          {"bar", percent(run.rank && highest > 0 ? *run.value() / highest : 0)},
          {"scores", score_text(run)}};
}

std::string group_anchor(const Run& run) { return short_digest(digest_of_bytes(run.group())); }

Json group_view(const Group& group) {
  const Run& first = group.front();
  double highest = 0;
  for (const Run& run : group) {
    if (run.rank) highest = std::max(highest, *run.value());
  }
  Json view = {{"anchor", group_anchor(first)},
               {"problem", first.problem},
               {"workload", first.workload_size},
               {"metric", first.measurement ? first.measurement->metric : "Latency"},
               {"hardware", first.setting.hardware},
               {"harness", first.setting.harness},
               {"key", first.comparison_key}};
  for (const Run& run : group) view["runs"].push_back(ranking_row(run, highest));
  return view;
}

Json case_view(const CaseSamples& one, const TimeAxis& axis) {
  std::string name = one.name();
  std::replace(name.begin(), name.end(), ',', ' ');  // So that it can wrap.
  Json view = {{"name", name}, {"timed", one.latency.has_value()}};
  if (!one.latency) return view;
  view.update({{"latency", latency_text(one.latency->value)},
               {"latency_x", axis.position(one.latency->value)},
               {"limit", latency_text(one.limit_ns)},
               {"limit_x", axis.position(one.limit_ns)},
               {"share", format_text("{:.2f}", limit_share(one))},
               {"share_x", percent(limit_share(one))},
               {"bound", one.bound}});
  return view;
}

Json run_view(const Details& details) {
  const Run& run = details.run;
  const Run& first = details.group.front();
  const TimeAxis axis(details.cases);
  Json view = {{"title", run.title},
               {"problem", run.problem},
               {"anchor", group_anchor(run)},
               {"headline", headline(run)},
               {"standing", standing_text(details)},
               {"scores", score_text(run)},
               {"sol_x", run.sol_score ? percent(*run.sol_score) : ""},
               {"first_page", first.rank && &first != &run ? page_name(first) : ""},
               {"first_value", value_with_interval(first)},
               {"failure", run.status.starts_with("incorrect") ? "wrong result" : "failed"},
               {"has_limits", std::any_of(details.cases.begin(), details.cases.end(),
                                          [](const CaseSamples& one) { return one.limit_ns > 0; })},
               {"ticks", axis.ticks()},
               {"cases", Json::array()},
               {"manifest", json_text(details.manifests())},
               {"citation", citation(details)}};
  for (const CaseSamples& one : details.cases) view["cases"].push_back(case_view(one, axis));
  for (const Section& section : sections_of(details)) {
    Json rows = Json::array();
    for (const auto& [name, value] : section.rows)
      rows.push_back({{"name", name}, {"value", value}});
    view["sections"].push_back({{"title", section.title}, {"rows", rows}});
  }
  return view;
}

class SiteWriter {
 public:
  SiteWriter(Store& store, const Ranking& ranking, const std::filesystem::path& folder)
      : store_(store), ranking_(ranking), files_(folder) {
    templates_.set_html_autoescape(true);
    templates_.set_trim_blocks(true);
    templates_.set_lstrip_blocks(true);
    ranking_page_ = templates_.parse(kIndexTemplate);
    run_page_ = templates_.parse(kRunTemplate);
    files_.add("style.css", kStyleSheet);
  }

  // A page that ranks these groups, and a page for each of their runs.
  void add_ranking(const std::string& name, const std::string& title,
                   const std::vector<const Group*>& groups) {
    Json view = {{"title", title}, {"is_index", name == "index.html"}, {"groups", Json::array()}};
    size_t runs = 0;
    for (const Group* group : groups) {
      view["groups"].push_back(group_view(*group));
      for (const Run& run : *group) add_run(run, name);
      runs += group->size();
    }
    view["runs"] = runs;
    add_page(name, ranking_page_, view);
  }

  void add_problems(size_t runs) {
    const auto groups = ranking_.problems();
    Json problems = problems_json(ranking_);
    for (Json& one : problems) {
      const std::string problem = one["problem"];
      const std::string name = "problem-" + hex_of(digest_of_bytes(problem)) + ".html";
      add_ranking(name, problem, groups.at(problem));
      one["page"] = name;
    }
    add_page("index.html", templates_.parse(kProblemsTemplate),
             {{"runs", runs}, {"problems", problems}});
  }

  void commit() { files_.commit(); }

 private:
  // Any number of runs may name the same samples, so only the first one's page draws them.
  void add_run(const Run& run, const std::string& ranking_name) {
    const auto [drawn, is_new] = pages_of_samples_.try_emplace(run.samples, page_name(run));
    Json view = run_view(Details(store_, ranking_, run, is_new));
    view["ranking_page"] = ranking_name;
    view["cases_page"] = !is_new && store_.has_samples(run.samples) ? drawn->second : "";
    add_page("runs/" + page_name(run), run_page_, view);
  }

  void add_page(const std::string& name, const inja::Template& page, const Json& view) {
    files_.add(name, printable(templates_.render(page, view), /*kept=*/"\n\t"));
  }

  Store& store_;
  const Ranking& ranking_;
  FileBatch files_;
  inja::Environment templates_;
  inja::Template ranking_page_;
  inja::Template run_page_;
  std::map<std::string, std::string> pages_of_samples_;
};

}  // namespace

size_t write_site(Store& store, const Ranking& ranking, const std::filesystem::path& folder) {
  constexpr size_t kMostRunsOnIndex = 500;
  std::vector<const Group*> groups;
  size_t runs = 0;
  for (const Group& group : ranking.groups()) {
    groups.push_back(&group);
    runs += group.size();
  }
  SiteWriter site(store, ranking, folder);
  if (runs <= kMostRunsOnIndex) {
    site.add_ranking("index.html", "Runs", groups);
  } else {
    site.add_problems(runs);
  }
  site.commit();
  return runs;
}

}  // namespace solkern::records
