#include "cli/suite_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/device_options.h"
#include "problems/gpu.h"

namespace solkern::cli {
namespace {

using eval::CaseResult;
using eval::Comparison;
using eval::duration_text;
using eval::Problem;
using eval::Timing;

const char* verdict(bool passed) { return passed ? "pass" : "FAIL"; }

bool is_sampled(const Comparison& output) { return output.compared_rows < output.rows; }

// Whether the time without holding the stream is worth a reader's attention. A simulator's is not.
bool differs(double unheld_us, double latency_us) {
  return std::abs(unheld_us / latency_us - 1) > 0.05;
}

double unheld_or_held_us(const Timing& timing) {
  return timing.unheld_us.value_or(timing.latency_us());
}

// The lowest and the highest clock, or 0 where it is unknown.
std::pair<double, double> clock_range(const SuiteResult& suite) {
  std::pair<double, double> range{HUGE_VAL, 0};
  for (const CaseResult& result : suite.cases) {
    const double mhz = result.timing ? result.timing->clock_mhz : 0;
    range = {std::min(range.first, mhz), std::max(range.second, mhz)};
  }
  return range;
}

std::string clock_text(const SuiteResult& suite) {
  const auto [low, high] = clock_range(suite);
  return high - low < 0.01 * high ? fmt::format("{:.0f} MHz", (low + high) / 2)
                                  : fmt::format("{:.0f} to {:.0f} MHz", low, high);
}

// Empty unless a score against the leaderboard's times was taken at another clock.
std::string clock_warning(const SuiteResult& suite) {
  for (const CaseResult& result : suite.cases) {
    if (!result.is_scored_on_b200 || eval::is_leaderboards_clock(result.timing->clock_mhz))
      continue;
    return fmt::format(
        "{} ran at {}, and the leaderboard's B200 is locked at {:.0f} MHz, so their scores do not "
        "compare",
        suite.problem->name, clock_text(suite), eval::kLeaderboardMhz);
  }
  return {};
}

std::string accuracy_columns(const CaseResult& result) {
  double within = 1;
  double l2_error = 0;
  std::string rows = "all";
  for (const Comparison& output : result.outputs) {
    within = std::min(within, output.within_tolerance);
    l2_error = std::max(l2_error, output.l2_error);
    if (is_sampled(output)) rows = fmt::format("{}/{}", output.compared_rows, output.rows);
  }
  return fmt::format("{:>6} {:>7.2f}% {:>9.1e} {:>10}", verdict(result.passed()), 100 * within,
                     l2_error, rows);
}

void print_notes(const std::vector<SuiteResult>& suites, bool timed) {
  bool sampled = false;
  double peak_operations = 0;
  double peak_bytes = 0;
  for (const SuiteResult& suite : suites) {
    for (const CaseResult& result : suite.cases) {
      sampled = sampled || std::any_of(result.outputs.begin(), result.outputs.end(), is_sampled);
      if (!result.timing) continue;
      peak_operations = std::max(peak_operations, result.timing->peak_operations);
      peak_bytes = std::max(peak_bytes, result.timing->peak_bytes);
    }
  }
  if (sampled) {
    fmt::print(
        "Where rows is a fraction, a seeded sample was compared; the rest were checked for NaN and "
        "infinity.\n");
  }
  for (const SuiteResult& suite : suites) {
    if (const std::string warning = clock_warning(suite); !warning.empty())
      fmt::print("WARNING: {}.\n", warning);
  }
  if (!timed || peak_bytes == 0) return;
  if (std::any_of(suites.begin(), suites.end(),
                  [](const SuiteResult& suite) { return suite.bound(); }))
    print_bound_notes();
  fmt::print(
      "Latency is the median with cold caches, and spread the interquartile range. Suites give "
      "geometric means.\n");
  fmt::print(
      "Share is limit / latency, from peaks measured in this run: up to {:.0f} GOP/s and "
      "{:.1f} GB/s.\n",
      peak_operations / 1e9, peak_bytes / 1e9);
}

Json or_null(std::optional<double> figure) { return figure ? Json(*figure) : Json(); }

Json case_json(const Problem& problem, const CaseResult& result, bool timed) {
  Json json = {{"axes", axes_json(problem, result.which)}, {"passed", result.passed()}};
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Comparison& output = result.outputs[i];
    json["outputs"].push_back({{"name", problem.outputs[i].name},
                               {"failure", output.passed() ? Json() : Json(output.failure)},
                               {"within_tolerance", output.within_tolerance},
                               {"l2_error", output.l2_error},
                               {"compared_rows", output.compared_rows},
                               {"rows", output.rows}});
  }
  if (timed) json.update({{"latency_us", nullptr}, {"limit_share", nullptr}});
  if (const std::optional<Timing>& timing = result.timing) {
    json.update({{"latency_us", timing->latency_us()},
                 {"limit_share", timing->limit_share()},
                 {"spread", timing->spread()},
                 {"samples", timing->samples_us.size()},
                 {"limit_us", timing->limit_us()},
                 {"bound", timing->bound()},
                 {"peak_gops", timing->peak_operations / 1e9},
                 {"peak_gb_per_s", timing->peak_bytes / 1e9}});
    if (timing->clock_mhz > 0) json["clock_mhz"] = timing->clock_mhz;
    if (timing->unheld_us) json["unheld_latency_us"] = *timing->unheld_us;
  }
  if (result.bound) json.update(bound_json(*result.bound));
  if (result.score) {
    json.update({{"baseline_us", result.score->baseline_us},
                 {"sol_score", result.score->sol_score()},
                 {"speedup", result.score->speedup()}});
  }
  if (!result.config.empty()) json["config"] = result.config;
  for (const CaseResult& forced : result.sweep)
    json["sweep"].push_back(case_json(problem, forced, timed));
  return json;
}

}  // namespace

bool SuiteResult::passed() const {
  return std::all_of(cases.begin(), cases.end(), std::mem_fn(&CaseResult::passed));
}

std::optional<double> SuiteResult::mean(const std::function<double(const Timing&)>& figure) const {
  double logs = 0;
  for (const CaseResult& result : cases) {
    if (!result.timing) return std::nullopt;
    logs += std::log(figure(*result.timing));
  }
  return std::exp(logs / static_cast<double>(cases.size()));
}

std::optional<eval::SuiteScore> SuiteResult::score() const {
  std::vector<eval::ScoredCase> scored;
  for (const CaseResult& result : cases) {
    if (!result.score) return std::nullopt;
    scored.push_back(*result.score);
  }
  return score_suite(scored);
}

std::optional<SuiteBound> SuiteResult::bound() const {
  std::vector<ptxsim::Bound> bounds;
  for (const CaseResult& result : cases) {
    if (!result.bound) return std::nullopt;
    bounds.push_back(*result.bound);
  }
  return SuiteBound(bounds);
}

void print_heading(const Context& context, const eval::Timer* timer) {
  fmt::print("solkern {} on {}\n", version(), describe(context));
  if (timer == nullptr || eval::gpu_of(context) == nullptr) return;
  if (eval::is_simulated(context)) {
    fmt::print("SIMULATED: the times below are the simulator's own, and say nothing of a GPU.\n");
  }
  fmt::print(
      timer->protocol().timer == "cupti"
          ? fmt::runtime("Timed by CUPTI, from a call's first activity to its last.\n")
          : fmt::runtime(
                "Timed by CUDA events, which add a few microseconds: CUPTI could not be used.\n"));
}

void print_table_head(const Problem& problem, bool timed) {
  fmt::print("\n{}\n", problem.name);
  for (const eval::Axis& axis : problem.axes) fmt::print("  {}", axis.name);
  fmt::print("  {:>6} {:>8} {:>9} {:>10}", "result", "within", "L2 error", "rows");
  if (timed) fmt::print(" {:>10} {:>7} {:>6}  {}", "latency", "spread", "share", "bound");
  fmt::print("\n");
}

void print_table_row(const Problem& problem, const CaseResult& result) {
  for (size_t i = 0; i < problem.axes.size(); ++i) {
    fmt::print("  {:>{}}", result.which.axes[i], problem.axes[i].name.size());
  }
  fmt::print("  {}", accuracy_columns(result));
  if (const std::optional<Timing>& timing = result.timing) {
    fmt::print(" {:>10} {:>6.1f}% {:>6.2f}  {:<7}", duration_text(timing->latency_us()),
               100 * timing->spread(), timing->limit_share(), timing->bound());
    if (!result.bound && differs(unheld_or_held_us(*timing), timing->latency_us())) {
      fmt::print("  {} unheld", duration_text(unheld_or_held_us(*timing)));
    }
    if (result.score) fmt::print("  SOL {:.3f}", result.score->sol_score());
    if (result.is_scored_on_b200) fmt::print(" at {:.0f} MHz", timing->clock_mhz);
  }
  fmt::print("{}{}\n", result.config.empty() ? "" : "  ", result.config);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    if (result.outputs[i].passed()) continue;
    fmt::print("    {}: {}\n", problem.outputs[i].name, result.outputs[i].failure);
  }
  if (result.timing && result.bound) print_bound(*result.bound);
  for (const CaseResult& forced : result.sweep) print_table_row(problem, forced);
  std::fflush(stdout);
}

void print_summary(const std::vector<SuiteResult>& suites, bool timed) {
  fmt::print("\n{:<18} {:>6} {:>6}", "problem", "cases", "result");
  if (timed) fmt::print(" {:>10} {:>6}", "latency", "share");
  fmt::print("\n");
  size_t cases = 0;
  int64_t passed = 0;
  for (const SuiteResult& suite : suites) {
    cases += suite.cases.size();
    passed +=
        std::count_if(suite.cases.begin(), suite.cases.end(), std::mem_fn(&CaseResult::passed));
    fmt::print("{:<18} {:>6} {:>6}", suite.problem->name, suite.cases.size(),
               verdict(suite.passed()));
    if (const std::optional<double> latency = suite.mean(&Timing::latency_us)) {
      fmt::print(" {:>10} {:>6.2f}", duration_text(*latency),
                 suite.mean(&Timing::limit_share).value_or(0));
      const double unheld = suite.mean(unheld_or_held_us).value_or(0);
      if (!suite.bound() && differs(unheld, *latency))
        fmt::print("  {} unheld", duration_text(unheld));
      if (const std::optional<SuiteBound> bound = suite.bound()) {
        fmt::print("  {}", bound->text());
      } else if (!suite.score() && clock_range(suite).first > 0) {
        fmt::print("  at {}", clock_text(suite));
      }
    }
    if (const std::optional<eval::SuiteScore> score = suite.score()) {
      fmt::print("  SOL score {:.3f}, {:.2f}× reference, {} of {} cases faster", score->sol_score,
                 score->speedup, score->cases_faster, suite.cases.size());
      if (clock_range(suite).first > 0) fmt::print(", at {}", clock_text(suite));
    }
    fmt::print("\n");
  }
  fmt::print("\n{} of {} cases passed.\n", passed, cases);
  print_notes(suites, timed);
}

Json suite_json(const SuiteResult& suite, bool timed) {
  Json json = {{"name", suite.problem->name}, {"passed", suite.passed()}};
  if (timed) {
    json["latency_us"] = or_null(suite.mean(&Timing::latency_us));
    json["limit_share"] = or_null(suite.mean(&Timing::limit_share));
  }
  if (const std::optional<Timing>& first = suite.cases.front().timing; first && first->unheld_us) {
    json["unheld_latency_us"] = or_null(suite.mean(unheld_or_held_us));
  }
  if (clock_range(suite).first > 0) {
    json["clock_mhz"] = or_null(suite.mean([](const Timing& timing) { return timing.clock_mhz; }));
  }
  if (const std::string warning = clock_warning(suite); !warning.empty()) json["warning"] = warning;
  if (const std::optional<SuiteBound> bound = suite.bound()) json.update(bound->json());
  if (const std::optional<eval::SuiteScore> score = suite.score()) {
    json.update({{"sol_score", score->sol_score},
                 {"speedup", score->speedup},
                 {"cases_faster", score->cases_faster}});
  }
  for (const CaseResult& result : suite.cases) {
    json["cases"].push_back(case_json(*suite.problem, result, timed));
  }
  return json;
}

}  // namespace solkern::cli
