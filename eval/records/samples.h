// A run's results case by case: the raw samples of our own runs, or the latencies of a trace.
#pragma once

#include <span>

#include "records/run.h"

namespace solkern::records {

struct CaseSamples {
  Json axes = Json::object();
  std::string failure;  // Empty if it passed.
  std::vector<double> samples_ns;
  std::optional<Latency> latency;  // The median. There is none for a wrong result.
  double limit_ns = 0;             // 0 if it is unknown.
  std::string bound;
  std::string config;
  std::optional<double> baseline_ns;

  std::string name() const { return axes_text(axes); }
};

// The geometric mean of the lists' medians. Its interval comes from resampling each list.
Latency estimate_latency(std::span<const std::vector<double>> lists);

Json samples_json(const std::vector<CaseSamples>& cases, int64_t seed);
std::vector<CaseSamples> read_samples(const Field& samples);

}  // namespace solkern::records
