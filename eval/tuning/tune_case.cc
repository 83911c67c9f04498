#include "tuning/tune_case.h"

#include "core/text.h"
#include "problems/gpu.h"

namespace solkern::eval {
namespace {

std::string first_failure(const Problem& problem, const CaseResult& result) {
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    if (!result.outputs[i].passed())
      return problem.outputs[i].name + ": " + result.outputs[i].failure;
  }
  return {};
}

}  // namespace

TunedCase tune_case(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                    Timer& timer, FunctionRef<void(const std::string&)> announce) {
  cuda::Tuning& tuning = gpu_of(context)->tuning;
  Trial trial(context, problem, which, seed);
  cuda::TuningTable::Row row{};
  const auto plan = [&] {
    trial.plan();
    row = cuda::TuningTable::Row::of_call(tuning.op(), tuning.shape());
  };
  const auto measure = [&]() -> Measurement {
    announce(tuning.describe());
    const CaseResult checked = trial.run(nullptr);
    if (!checked.passed()) return {first_failure(problem, checked)};
    const size_t hash = trial.hash_of_outputs();
    const CaseResult timed = trial.run(&timer);
    return {first_failure(problem, timed), timed.timing ? timed.timing->latency_us() : 0, hash};
  };
  const SearchResult search = search_settings(tuning, plan, measure);

  row.settings = search.settings;
  if (is_simulated(context)) {
    row.comment = "simulated, so not a GPU's choice";
  } else if (row.settings.empty() || search.default_microseconds == 0) {
    row.comment = duration_text(search.microseconds);
  } else {
    row.comment = format_text("{}, where the default takes {}", duration_text(search.microseconds),
                              duration_text(search.default_microseconds));
  }
  return {search, row};
}

}  // namespace solkern::eval
