#pragma once

#include <memory>
#include <string_view>

#include "core/function_ref.h"
#include "problems/gpu.h"
#include "problems/problem.h"

namespace solkern::eval {

struct Protocol {
  std::string_view timer;
  int warm_ups;
  int least_samples;
  int most_samples;
  double seconds;  // After which warming up stops, and then sampling does.
};

struct Sample {
  double microseconds;
  double peak_operations;  // each second
  double peak_bytes;
};

// Times calls on one device, and measures that device's peaks.
class Timer {
 public:
  virtual ~Timer() = default;

  virtual Protocol protocol() const = 0;
  // With cold caches. The peak rate is that of the fastest instructions that the operands allow.
  virtual Sample time(FunctionRef<void()> call, Operands operands) = 0;
};

std::unique_ptr<Timer> make_timer(const Context& context);
std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu& gpu);

}  // namespace solkern::eval
