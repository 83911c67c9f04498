#pragma once

#include <memory>
#include <string>

#include "core/function_ref.h"
#include "problems/gpu.h"
#include "problems/problem.h"

namespace solkern::eval {

struct Protocol {
  std::string timer;
  int warm_ups;
  int least_samples;
  int most_samples;
  double seconds;             // After which warming up stops, and then sampling does.
  bool holds_stream = false;  // Until the whole call is queued.
};

struct Sample {
  double microseconds;
  double peak_operations;  // each second
  double peak_bytes;
  double clock_mhz = 0;  // A GPU's, just before the call. Zero if unknown.
  // The stream's hold ended before the call was queued. The next one is longer.
  bool must_be_repeated = false;
};

// Times calls on one device, and measures that device's peaks.
class Timer {
 public:
  virtual ~Timer() = default;

  virtual Protocol protocol() const = 0;
  // With cold caches. The peak rate is that of the fastest instructions that the operands allow.
  virtual Sample time(FunctionRef<void()> call, Operands operands) = 0;
  // Makes the call. One that waits for the GPU cannot be queued while the stream is held.
  virtual bool can_hold(FunctionRef<void()> call) {
    call();
    return true;
  }
  // The microseconds without holding a GPU's stream, as SOL-ExecBench's evaluator measures them.
  // The host's time between the call's launches then counts.
  virtual double time_unheld(FunctionRef<void()> call) {
    return time(call, Operands::bfloat16).microseconds;
  }
};

std::unique_ptr<Timer> make_timer(const Context& context);
std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu& gpu);

}  // namespace solkern::eval
