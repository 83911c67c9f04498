#include "cli/suite_json.h"

#include "problems/hard/hard_inputs.h"

namespace solkern::cli {
namespace {

using eval::CaseResult;
using eval::Comparison;
using eval::Problem;
using eval::Timing;

Json or_null(std::optional<double> figure) { return figure ? Json(*figure) : Json(); }

Json beside_solkern(double latency_us, double solkern_us) {
  return {{"solkern_latency_us", solkern_us}, {"time_over_solkern", latency_us / solkern_us}};
}

Json case_json(const Problem& problem, const CaseResult& result, bool timed) {
  Json json = {{"axes", axes_json(problem, result.which)},
               {"passed", result.passed()},
               {"status", result.status()},
               {"outputs", Json::array()}};
  if (const std::string& name = result.which.hard_input; !name.empty())
    json.update(
        {{"hard_input", name}, {"usual_cause", find_hard_input(problem, name).usual_cause}});
  if (result.breakdown) json["error"] = result.breakdown->message;
  if (result.failed_when_timed) json["failed_when_timed"] = true;
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Comparison& output = result.outputs[i];
    json["outputs"].push_back({{"name", problem.outputs[i].name},
                               {"failure", output.passed() ? Json() : Json(output.failure)},
                               {"within_tolerance", output.within_tolerance},
                               {"l2_error", output.l2_error},
                               {"compared_rows", output.compared_rows},
                               {"rows", output.rows}});
    if (!output.worst) continue;
    json["outputs"].back().update({{"worst",
                                    {{"index", output.worst->index},
                                     {"value", output.worst->value},
                                     {"expected", output.worst->expected}}},
                                   {"error_places", output.error_places}});
  }
  if (timed)
    json.update({{"latency_us", nullptr}, {"limit_share", nullptr}, {"needed_share", nullptr}});
  if (const std::optional<Timing>& timing = result.timing) {
    json.update({{"latency_us", timing->latency_us()},
                 {"limit_share", timing->limit_share()},
                 {"needed_share", timing->needed_share()},
                 {"spread", timing->spread()},
                 {"samples", timing->samples_us.size()},
                 {"limit_us", timing->limit_us()},
                 {"bound", timing->bound()},
                 {"peak_gops", timing->peak_operations / 1e9},
                 {"peak_gb_per_s", timing->peak_bytes / 1e9}});
    if (timing->clock_mhz > 0) json["clock_mhz"] = timing->clock_mhz;
    if (timing->unheld_us) json["unheld_latency_us"] = *timing->unheld_us;
    if (result.solkern_us) json.update(beside_solkern(timing->latency_us(), *result.solkern_us));
    if (result.waits_for_gpu) json["waits_for_gpu"] = true;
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

Json suite_json(const SuiteResult& suite, bool timed) {
  Json json = {{"name", suite.problem->name}, {"passed", suite.passed()}};
  if (timed) {
    json["latency_us"] = or_null(suite.mean(&Timing::latency_us));
    json["limit_share"] = or_null(suite.mean(&Timing::limit_share));
    json["needed_share"] = or_null(suite.mean(&Timing::needed_share));
  }
  if (const std::optional<double> ours = suite.solkern_us())
    json.update(beside_solkern(suite.mean(&Timing::latency_us).value_or(0), *ours));
  if (const std::optional<Timing>& first = suite.cases.front().timing; first && first->unheld_us) {
    json["unheld_latency_us"] = or_null(suite.mean(unheld_or_held_us));
  }
  if (suite.clock_range().first > 0) {
    json["clock_mhz"] = or_null(suite.mean([](const Timing& timing) { return timing.clock_mhz; }));
  }
  if (const std::string warning = suite.clock_warning(); !warning.empty())
    json["warning"] = warning;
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

Json solution_json(const eval::Implementation& solution) {
  return {
      {"name", solution.name},
      {"language", solution.language},
      {"source_digest", solution.source_digest.empty() ? Json() : Json(solution.source_digest)}};
}

}  // namespace solkern::cli
