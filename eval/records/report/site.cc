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
      for (const double time : {one.limit_ns, one.latency->value}) {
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

Json ranking_row(const Run& run, double slowest) {
  return {{"page", page_name(run)},
          {"title", run.title},
          {"digest", short_digest(run.digest)},
          {"observed", format_text("{:.10}", run.observed_at)},
          {"rank", rank_text(run.rank)},
          {"published_rank", run.published_rank ? rank_text(run.published_rank) : ""},
          {"exclusion", run.exclusion()},
          {"latency", run.latency ? latency_text(run.latency->value) : "-"},
          {"bar", percent(run.rank ? run.latency->value / slowest : 0)},
          {"scores", score_text(run)}};
}

std::string group_anchor(const Run& run) { return short_digest(digest_of_bytes(run.group())); }

Json group_view(const Group& group) {
  const Run& first = group.front();
  double slowest = 1;
  for (const Run& run : group) {
    if (run.rank) slowest = std::max(slowest, run.latency->value);
  }
  Json view = {{"anchor", group_anchor(first)},
               {"problem", first.problem},
               {"hardware", first.setting.hardware},
               {"harness", first.setting.harness},
               {"key", first.comparison_key}};
  for (const Run& run : group) view["runs"].push_back(ranking_row(run, slowest));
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
               {"latency", latency_with_interval(run.latency)},
               {"standing", standing_text(details)},
               {"scores", score_text(run)},
               {"sol_x", run.sol_score ? percent(*run.sol_score) : ""},
               {"first_page", first.rank && &first != &run ? page_name(first) : ""},
               {"first_latency", latency_with_interval(first.latency)},
               {"ticks", axis.ticks()},
               {"cases", Json::array()},
               {"manifest", details.manifests().dump(2)},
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

}  // namespace

size_t write_site(Store& store, const Ranking& ranking, const std::filesystem::path& folder) {
  inja::Environment templates;
  templates.set_html_autoescape(true);
  templates.set_trim_blocks(true);
  templates.set_lstrip_blocks(true);
  const inja::Template run_page = templates.parse(kRunTemplate);

  FileBatch files(folder);
  files.add("style.css", kStyleSheet);
  Json index = {{"groups", Json::array()}};
  size_t runs = 0;
  for (const Group& group : ranking.groups()) {
    index["groups"].push_back(group_view(group));
    for (const Run& run : group) {
      files.add("runs/" + page_name(run),
                templates.render(run_page, run_view(Details(store, ranking, run))));
    }
    runs += group.size();
  }
  index["runs"] = runs;
  files.add("index.html", templates.render(kIndexTemplate, index));
  files.commit();
  return runs;
}

}  // namespace solkern::records
