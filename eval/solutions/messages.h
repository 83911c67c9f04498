// What the command and the process that holds a solution say to each other.
//
//   process: {version}
//   command: {load: LoadRequest}   process: {loaded: Loaded}
//   command: {case: Case}          process: {result: CaseResult}     once for each case
//   command: {report: text}                                          the command's JSON, at the end
//
// In place of its answer, the process may say {breakdown: Breakdown} or {error: [kind, message]}.
#pragma once

#include "problems/device_choice.h"
#include "problems/implementation.h"
#include "solutions/channel.h"
#include "timing/case_result.h"
#include "timing/timer.h"

namespace solkern::solutions {

struct LoadRequest {
  std::string suite;
  std::string problem;
  eval::DeviceChoice device;
  uint64_t seed = 0;
  bool is_timed = false;
};

struct Loaded {
  eval::Implementation implementation;
  std::optional<eval::Protocol> protocol;
};

// For those two, Case, CaseResult and Breakdown.
template <class T>
Message encoded(const T& value);
template <class T>
T decoded(const Message& message);

}  // namespace solkern::solutions
