#include <algorithm>

#include "core/fail.h"
#include "cuda/runtime/api.h"
#include "timing/cuda/cupti.h"
#include "timing/cuda/probes.h"
#include "timing/stopwatch.h"
#include "timing/timer.h"

namespace solkern::eval {
namespace {

using cuda::check;

std::shared_ptr<CUevent_st> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "make an event");
  return {event, cudaEventDestroy};
}

class CudaTimer : public Timer {
 public:
  explicit CudaTimer(const cuda::Gpu& gpu)
      : gpu_(gpu),
        guard_(gpu.device.index),
        buffer_(cuda::allocate(gpu.device, kCaches * l2_bytes())) {
    fill(kCaches * l2_bytes());
    measure_peaks();
    cupti_ = Cupti::load();
    if (cupti_ && record([] {}).empty()) cupti_.reset();  // It loaded, but sees no kernels.
  }

  Protocol protocol() const override {
    return {.timer = cupti_ ? "cupti" : "events",
            .warm_ups = 10,
            .least_samples = 3,
            .most_samples = 50,
            .seconds = 2};
  }

  // Tensor cores run both kinds of 16-bit operand at one rate.
  Sample time(FunctionRef<void()> call, Operands /*operands*/) override {
    fill(2 * l2_bytes());
    return {cupti_ ? time_by_cupti(call) : time_by_events(call), peak_operations_, peak_bytes_};
  }

 private:
  static constexpr int64_t kCaches = 16;  // The buffer's size, so that L2 serves little of a read.

  int64_t l2_bytes() const { return gpu_.device.l2_bytes; }

  void fill(int64_t bytes) const {
    check(cudaMemsetAsync(buffer_.get(), 0, bytes, stream_of(gpu_)), "flush the cache");
  }

  void wait() const { check(cudaStreamSynchronize(stream_of(gpu_)), "run the kernels"); }

  double time_by_events(FunctionRef<void()> call) const {
    queue_hold(gpu_);
    check(cudaEventRecord(start_.get(), stream_of(gpu_)), "record an event");
    call();
    check(cudaEventRecord(end_.get(), stream_of(gpu_)), "record an event");
    wait();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "read the events");
    return 1e3 * milliseconds;
  }

  // The first activity is the hold.
  std::vector<Activity> record(FunctionRef<void()> call) const {
    wait();
    cupti_->take_activities();
    queue_hold(gpu_);
    call();
    wait();
    return cupti_->take_activities();
  }

  double time_by_cupti(FunctionRef<void()> call) const {
    const std::vector<Activity> activities = record(call);
    if (activities.size() < 2) fail_system("CUPTI recorded nothing of a call");
    uint64_t end = 0;
    for (const Activity& activity : activities) end = std::max(end, activity.end);
    return static_cast<double>(end - activities[1].start) / 1e3;
  }

  // Each is the best of a few runs. The products grow until they last long enough to time.
  void measure_peaks() {
    constexpr int kRuns = 10;
    constexpr double kLongEnoughUs = 2000;
    double work = 0;
    const Stopwatch stopwatch;
    for (int run = 0, rounds = 1; run == 0 || (run < kRuns && stopwatch.seconds() < 0.5);) {
      const double us = time_by_events([&] { work = queue_products(gpu_, rounds, buffer_.get()); });
      if (us < kLongEnoughUs) {
        rounds *= 2;
        continue;
      }
      peak_operations_ = std::max(peak_operations_, 1e6 * work / us);
      const double read_us =
          time_by_events([&] { work = queue_reads(gpu_, buffer_.get(), kCaches * l2_bytes()); });
      peak_bytes_ = std::max(peak_bytes_, 1e6 * work / read_us);
      ++run;
    }
  }

  const cuda::Gpu& gpu_;
  cuda::DeviceGuard guard_;
  cuda::DeviceMemory buffer_;
  std::shared_ptr<CUevent_st> start_ = make_event();
  std::shared_ptr<CUevent_st> end_ = make_event();
  std::unique_ptr<Cupti> cupti_;
  double peak_operations_ = 0;
  double peak_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu& gpu) {
  return std::make_unique<CudaTimer>(gpu);
}

}  // namespace solkern::eval
