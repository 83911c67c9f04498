#include "tuning/tune_case.h"

#include "core/fail.h"
#include "problems/gpu.h"

namespace solkern::eval {
namespace {

Measurement measure_plan(Trial& trial, const Problem& problem, Timer& timer) {
  const CaseResult result = trial.try_settings(&timer);
  if (!result.passed()) return {failures_of(problem, result).front()};
  // The simulator's own speed is noise, so a rehearsal ranks plans by their bounds.
  const double microseconds =
      result.bound ? result.bound->microseconds : result.timing.value_or(Timing{}).latency_us();
  return {{}, microseconds, trial.hash_of_outputs()};
}

// After a kernel has faulted, every call of the CUDA runtime fails.
bool has_faulted(const cuda::Gpu& gpu) {
  try {
    free_cuda_memory(gpu);
    return false;
  } catch (const Error&) {
    return true;
  }
}

Measurement try_plan(const cuda::Gpu& gpu, Trial& trial, const Problem& problem, Timer& timer,
                     Announce announce) {
  const std::string settings = gpu.tuning.describe();
  announce(settings);
  try {
    return measure_plan(trial, problem, timer);
  } catch (const Error& error) {  // Such as a launch that the driver refuses.
    if (has_faulted(gpu)) fail_system("{} with {}: {}", problem.name, settings, error.what());
    return {error.what()};
  }
}

std::string comment_on(const SearchResult& search, bool is_simulated) {
  std::string comment = duration_text(search.microseconds);
  if (!search.settings.empty() && search.default_microseconds > 0)
    comment += " against the default's " + duration_text(search.default_microseconds);
  return is_simulated ? "simulated: a lower bound of " + comment : comment;
}

}  // namespace

std::string dropped_plans_text(const std::vector<DroppedPlan>& plans) {
  std::string text;
  for (const DroppedPlan& dropped : plans)
    text += format_text("  DROPPED {}: {}\n", dropped.settings, dropped.cause);
  return text;
}

std::string TunedCase::text() const {
  const std::string text =
      search.has_right_plan
          ? format_text("the best of {} plan{} is {} ({})\n", search.measured_plans,
                        search.measured_plans == 1 ? "" : "s",
                        search.settings.empty() ? "the default" : search.settings, row.comment)
          : "no plan is right\n";
  return text + dropped_plans_text(search.dropped);
}

cuda::TuningTable::Row untuned_row(const Context& context, const Problem& problem,
                                   const Case& which) {
  workspace_size(context, problem, sizes_of(problem, which));  // The op then describes its call.
  const cuda::Tuning& tuning = gpu_of(context)->tuning;
  return cuda::TuningTable::Row::of_call(tuning.op(), tuning.shape());
}

void compare_shared_settings(SharedSettingsSearch& search, Context& context, const Problem& problem,
                             const Case& which, uint64_t seed, Timer& timer, Announce announce) {
  Trial trial(context, problem, which, seed);
  cuda::Gpu& gpu = *gpu_of(context);
  search.add_call(
      gpu.tuning, [&] { trial.plan(); },
      [&] { return try_plan(gpu, trial, problem, timer, announce); });
}

TunedCase tune_case(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                    Timer& timer, Announce announce) {
  cuda::Gpu& gpu = *gpu_of(context);
  Trial trial(context, problem, which, seed);
  TunedCase tuned{search_settings(
                      gpu.tuning, [&] { trial.plan(); },
                      [&] { return try_plan(gpu, trial, problem, timer, announce); }),
                  untuned_row(context, problem, which)};
  tuned.row.settings = tuned.search.settings;
  tuned.row.comment = comment_on(tuned.search, is_simulated(gpu));
  return tuned;
}

}  // namespace solkern::eval
