#include "timing/timer.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/arithmetic.h"
#include "cpu/arithmetic.h"
#include "cpu/parallel.h"
#include "io/machine.h"
#include "problems/gpu.h"
#include "timing/peaks.h"
#include "timing/stopwatch.h"

namespace solkern::eval {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;

// Caches do not evict strictly by age, so a flush reads several times their size. Some CPUs have
// one last-level cache for every eight cores.
int64_t flush_bytes(int threads) {
  const int64_t bytes = 6 * last_level_cache_bytes() * ceil_div(threads, 8);
  return round_up(std::clamp(bytes, 128 * kMebibyte, 1024 * kMebibyte), kMebibyte);
}

// A shared CPU's peaks drift, so they are measured beside every sample.
class CpuTimer : public Timer {
 public:
  explicit CpuTimer(const Context& context)
      : threads_(context.threads()), flush_(flush_bytes(threads_)) {
    std::memset(flush_.data(), 1, flush_.size());  // Untouched pages would all be one page.
  }

  Protocol protocol() const override {
    return {.timer = "clock", .warm_ups = 0, .least_samples = 5, .most_samples = 50, .seconds = 1};
  }

  Sample time(FunctionRef<void()> call, Operands operands) override {
    const double rate = measure_rate(operands);
    const double bandwidth = flush_caches();
    const Stopwatch stopwatch;
    call();
    return {1e6 * stopwatch.seconds(), rate, bandwidth};
  }

 private:
  double measure_rate(Operands operands) const;
  // Reads enough memory to evict everything else, and returns the bytes each second of doing so.
  double flush_caches() const;

  Isa isa_ = choose_instruction_set({});  // The fastest, whichever the kernels were told to use.
  int threads_;
  Buffer flush_;
};

double CpuTimer::measure_rate(Operands operands) const {
  constexpr int64_t kLoopsForThread = 32;
  std::vector<PeakLoop> loops = unused_peak_loops(operands == Operands::bfloat16);
  const auto add = [&](Arithmetic arithmetic) {
    loops.emplace_back([this, arithmetic] {
      return dispatch(isa_, [&]<Isa kIsa>() { return multiply_at_peak<kIsa>(arithmetic); });
    });
  };
  add(Arithmetic::float32);
  if (cpu::has_fast_int16_dot(isa_)) add(Arithmetic::int16);
  if (cpu::has_bfloat16_dot(isa_) && operands == Operands::bfloat16) add(Arithmetic::bfloat16);
  double best = 0;
  for (const PeakLoop& loop : loops) {
    std::atomic<double> operations = 0;
    const Stopwatch stopwatch;
    cpu::parallel_for(threads_, kLoopsForThread * threads_,
                      [&](int, int64_t) { operations += loop(); });
    best = std::max(best, operations / stopwatch.seconds());
  }
  return best;
}

double CpuTimer::flush_caches() const {
  const auto bytes = static_cast<int64_t>(flush_.size());
  const Stopwatch stopwatch;
  cpu::parallel_for(threads_, bytes / kMebibyte, [&](int, int64_t piece) {
    dispatch(isa_,
             [&]<Isa kIsa>() { read_at_peak<kIsa>(flush_.data() + piece * kMebibyte, kMebibyte); });
  });
  return static_cast<double>(bytes) / stopwatch.seconds();
}

}  // namespace

std::unique_ptr<Timer> make_timer(const Context& context) {
  if (const cuda::Gpu* gpu = gpu_of(context)) return make_cuda_timer(*gpu);
  return std::make_unique<CpuTimer>(context);
}

}  // namespace solkern::eval
