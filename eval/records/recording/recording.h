// Turns the result of `bench` into a record.
#pragma once

#include <span>

#include "problems/implementation.h"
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
  const eval::Implementation* solution = nullptr;  // If the kernel is not ours.
};

// Refuses a simulated device and a store that cannot be written, before time is spent on a run.
void require_recordable(const Context& context, const Store& store);

// The run with its manifests and samples, as `runs import` reads it.
std::string make_record(const Benchmark& benchmark);

// Returns the run's digest.
std::string store_record(Store& store, const std::string& record);

}  // namespace solkern::records
