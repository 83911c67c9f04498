#include "cli/suite_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/device_options.h"
#include "core/text.h"
#include "problems/gpu.h"
#include "problems/hard/hard_inputs.h"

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

std::string accuracy_columns(const CaseResult& result) {
  if (result.breakdown) return fmt::format("{:>6}", verdict(false));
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

void print_notes(const std::vector<SuiteResult>& suites, Columns columns) {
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
    if (const std::string warning = suite.clock_warning(); !warning.empty())
      fmt::print("WARNING: {}.\n", warning);
  }
  if (!columns.has_times || peak_bytes == 0) return;
  if (std::any_of(suites.begin(), suites.end(),
                  [](const SuiteResult& suite) { return suite.bound(); }))
    print_bound_notes();
  fmt::print(
      "Latency is the median with cold caches, and spread the interquartile range. Suites give "
      "geometric means.\n");
  fmt::print(
      "Share is the least time for the work that these inputs need, over the latency.\n"
      "The peaks were measured in this run: up to {:.0f} GOP/s and {:.1f} GB/s.\n",
      peak_operations / 1e9, peak_bytes / 1e9);
  if (columns.has_solkern)
    fmt::print(
        "solkern took turns with the solution. Under 1.00x of its time, the solution is faster.\n");
}

std::string solkern_columns(double latency_us, double solkern_us) {
  return fmt::format(" {:>10} {:>8.2f}x", duration_text(solkern_us), latency_us / solkern_us);
}

void print_solkern_head(Columns columns) {
  if (columns.has_solkern) fmt::print(" {:>10} {:>9}", "solkern", "its time");
}

void print_failures(const Problem& problem, const CaseResult& result) {
  for (const std::string& failure : failures_of(problem, result)) fmt::print("    {}\n", failure);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Comparison& output = result.outputs[i];
    if (!output.worst) continue;
    fmt::print("    the worst is {}[{}] = {:.4g}", problem.outputs[i].name,
               join(output.worst->index), output.worst->value);
    if (!std::isnan(output.worst->expected) || std::isfinite(output.worst->value))
      fmt::print(", where the reference has {:.4g}", output.worst->expected);
    fmt::print("\n    the errors {}\n", output.error_places.empty()
                                            ? "are spread all over"
                                            : "gather at " + join(output.error_places, "; "));
  }
  if (result.failed_when_timed) {
    fmt::print(
        "    The first call was right, and a timed call on other values was not. Is something kept "
        "from an earlier call?\n");
  }
}

void print_hard_row(const Problem& problem, const CaseResult& result, bool is_first) {
  if (is_first)
    fmt::print("\n  {:<16} {:>6} {:>9}  {}\n", "hard input", "result", "L2 error",
               "a failure usually means that");
  double l2_error = 0;
  for (const Comparison& output : result.outputs) l2_error = std::max(l2_error, output.l2_error);
  fmt::print("  {:<16} {:>6} {:>9}  {}\n", result.which.hard_input, verdict(result.passed()),
             result.breakdown ? "" : fmt::format("{:.1e}", l2_error),
             find_hard_input(problem, result.which.hard_input).usual_cause);
  print_failures(problem, result);
}

void print_table_row(const Problem& problem, const CaseResult& result) {
  for (size_t i = 0; i < problem.axes.size(); ++i) {
    fmt::print("  {:>{}}", result.which.axes[i], problem.axes[i].name.size());
  }
  fmt::print("  {}", accuracy_columns(result));
  if (const std::optional<Timing>& timing = result.timing) {
    fmt::print(" {:>10} {:>6.1f}% {:>6.2f}  {:<7}", duration_text(timing->latency_us()),
               100 * timing->spread(), timing->needed_share(), timing->bound());
    if (result.solkern_us)
      fmt::print("{}", solkern_columns(timing->latency_us(), *result.solkern_us));
    if (result.waits_for_gpu) fmt::print("  unheld, since it waits for the GPU");
    if (!result.bound && differs(unheld_or_held_us(*timing), timing->latency_us())) {
      fmt::print("  {} unheld", duration_text(unheld_or_held_us(*timing)));
    }
    if (result.score) fmt::print("  SOL {:.3f}", result.score->sol_score());
    if (result.is_scored_on_b200) fmt::print(" at {:.0f} MHz", timing->clock_mhz);
  }
  fmt::print("{}{}\n", result.config.empty() ? "" : "  ", result.config);
  print_failures(problem, result);
  if (result.timing && result.bound) print_bound(*result.bound);
  for (const CaseResult& forced : result.sweep) print_table_row(problem, forced);
}

}  // namespace

void print_heading(const Context& context, const std::optional<eval::Protocol>& protocol,
                   const eval::Implementation* solution) {
  fmt::print("solkern {} on {}\n", version(), describe(context));
  if (solution != nullptr) fmt::print("Judging {}\n", solution->name);
  if (!protocol || eval::gpu_of(context) == nullptr) return;
  if (eval::is_simulated(context)) {
    fmt::print("SIMULATED: the times below are the simulator's own, and say nothing of a GPU.\n");
  }
  fmt::print(
      protocol->timer == "cupti"
          ? fmt::runtime("Timed by CUPTI, from a call's first activity to its last.\n")
          : fmt::runtime(
                "Timed by CUDA events, which add a few microseconds: CUPTI could not be used.\n"));
}

void print_table_head(const Problem& problem, Columns columns) {
  fmt::print("\n{}\n", problem.name);
  for (const eval::Axis& axis : problem.axes) fmt::print("  {}", axis.name);
  fmt::print("  {:>6} {:>8} {:>9} {:>10}", "result", "within", "L2 error", "rows");
  if (columns.has_times)
    fmt::print(" {:>10} {:>7} {:>6}  {:<{}}", "latency", "spread", "share", "bound",
               columns.has_solkern ? 7 : 0);
  print_solkern_head(columns);
  fmt::print("\n");
}

void print_last_row(const SuiteResult& suite) {
  const CaseResult& result = suite.cases.back();
  if (result.which.hard_input.empty()) {
    print_table_row(*suite.problem, result);
  } else {
    print_hard_row(*suite.problem, result,
                   suite.cases.size() == 1 || suite.cases.end()[-2].which.hard_input.empty());
  }
  std::fflush(stdout);
}

void print_summary(const std::vector<SuiteResult>& suites, Columns columns) {
  fmt::print("\n{:<18} {:>6} {:>6}", "problem", "cases", "result");
  if (columns.has_times) fmt::print(" {:>10} {:>6}", "latency", "share");
  print_solkern_head(columns);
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
                 suite.mean(&Timing::needed_share).value_or(0));
      if (const std::optional<double> ours = suite.solkern_us())
        fmt::print("{}", solkern_columns(*latency, *ours));
      const double unheld = suite.mean(unheld_or_held_us).value_or(0);
      if (!suite.bound() && differs(unheld, *latency))
        fmt::print("  {} unheld", duration_text(unheld));
      if (const std::optional<SuiteBound> bound = suite.bound()) {
        fmt::print("  {}", bound->text());
      } else if (!suite.score() && suite.clock_range().first > 0) {
        fmt::print("  at {}", suite.clock_text());
      }
    }
    if (const std::optional<eval::SuiteScore> score = suite.score()) {
      fmt::print("  SOL score {:.3f}, {:.2f}× reference, {} of {} cases faster", score->sol_score,
                 score->speedup, score->cases_faster, suite.cases.size());
      if (suite.clock_range().first > 0) fmt::print(", at {}", suite.clock_text());
    }
    fmt::print("\n");
  }
  fmt::print("\n{} of {} cases passed.\n", passed, cases);
  print_notes(suites, columns);
}

}  // namespace solkern::cli
