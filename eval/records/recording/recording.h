// Turns a benchmark of ours into a record.
#pragma once

#include <span>

#include "records/recording/revision.h"
#include "records/store.h"
#include "timing/trial.h"

namespace solkern::records {

struct Benchmark {
  const Context& context;
  const eval::Problem& problem;
  std::span<const eval::CaseResult> cases;
  eval::Protocol protocol;
  int64_t seed;
  Revision revision;
};

// Refuses a simulated device and a store that cannot be written, before time is spent on a run.
void require_recordable(const Context& context, const Store& store);

// Stores the run with its manifests and samples, and returns its digest.
std::string record_benchmark(Store& store, const Benchmark& benchmark);

}  // namespace solkern::records
