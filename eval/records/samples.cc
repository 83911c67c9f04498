#include "records/samples.h"

#include <cmath>

#include "core/text.h"
#include "problems/random.h"
#include "records/digest.h"
#include "timing/trial.h"

namespace solkern::records {

Latency estimate_latency(std::span<const std::vector<double>> lists) {
  constexpr int kResamples = 1000;
  const auto count = static_cast<double>(lists.size());
  eval::Random random(0);
  double log_value = 0;
  std::vector<double> resampled_logs(kResamples);
  for (const std::vector<double>& samples : lists) {
    log_value += std::log(eval::quantile(samples, 0.5)) / count;
    std::vector<double> drawn(samples.size());
    for (double& log_mean : resampled_logs) {
      for (double& sample : drawn) sample = samples[random.below(std::ssize(samples))];
      log_mean += std::log(eval::quantile(drawn, 0.5)) / count;
    }
  }
  const auto whole = [](double log) { return std::round(std::exp(log)); };
  return {whole(log_value), whole(std::min(log_value, eval::quantile(resampled_logs, 0.025))),
          whole(std::max(log_value, eval::quantile(resampled_logs, 0.975)))};
}

Json samples_json(const std::vector<CaseSamples>& cases, int64_t seed) {
  Json json;
  json["seed"] = std::to_string(seed);  // Canonical JSON would round a large one.
  for (const CaseSamples& one : cases) {
    Json& entry = json["cases"].emplace_back();
    entry["axes"] = one.axes;
    if (!one.failure.empty()) entry["failure"] = one.failure;
    if (!one.config.empty()) entry["config"] = one.config;
    if (one.baseline_ns) entry["baseline_ns"] = *one.baseline_ns;
    if (!one.latency) continue;
    entry["samples_ns"] = one.samples_ns;
    entry["latency_ns"] = one.latency->value;
    entry["low_ns"] = one.latency->low;
    entry["high_ns"] = one.latency->high;
    entry["limit_ns"] = one.limit_ns;
    entry["bound"] = one.bound;
  }
  return json;
}

std::vector<CaseSamples> read_samples(const Field& samples) {
  std::vector<CaseSamples> cases;
  for (const Field& entry : samples["cases"].elements()) {
    CaseSamples& one = cases.emplace_back();
    one.axes = entry["axes"].object();
    one.failure = entry["failure"].text_or("");
    one.config = entry["config"].text_or("");
    if (entry["baseline_ns"]) one.baseline_ns = read_nanoseconds(entry["baseline_ns"]);
    if (!entry["latency_ns"]) continue;
    for (const Field& sample : entry["samples_ns"].elements()) {
      one.samples_ns.push_back(read_nanoseconds(sample));
    }
    one.latency = {read_nanoseconds(entry["latency_ns"]), read_nanoseconds(entry["low_ns"]),
                   read_nanoseconds(entry["high_ns"])};
    one.limit_ns = read_nanoseconds(entry["limit_ns"]);
    one.bound = entry["bound"].text();
  }
  return cases;
}

}  // namespace solkern::records
