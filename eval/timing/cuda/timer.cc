#include <algorithm>
#include <utility>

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
        buffer_(cuda::allocate(gpu.device, kCaches * l2_bytes())),
        hold_elapsed_(cuda::allocate(gpu.device, sizeof(Elapsed))) {
    fill(kCaches * l2_bytes());
    measure_peaks();
    cupti_ = Cupti::load();
    if (cupti_ && record([&] { held([] {}); }).empty())
      cupti_.reset();  // CUPTI loaded, but records no kernels.
  }

  Protocol protocol() const override {
    Protocol protocol{.timer = cupti_ ? "cupti" : "events",
                      .warm_ups = 10,
                      .least_samples = 3,
                      .most_samples = 50,
                      .seconds = 2,
                      .holds_stream = true};
    if (is_simulated_) protocol = {protocol.timer, 0, 1, 1, 0, true};
    return protocol;
  }

  // Tensor cores run both kinds of 16-bit operand at one rate.
  Sample time(FunctionRef<void()> call, Operands /*operands*/) override {
    fill(2 * l2_bytes());
    bool was_queued = false;
    double microseconds = 0;
    if (cupti_) {
      microseconds = span_us(record([&] { was_queued = held(call); }), /*first=*/1);
    } else {
      was_queued = held([&] { between_events(call); });
      microseconds = events_us();
    }
    if (!was_queued) lengthen_hold();
    return {microseconds, peak_operations_, peak_bytes_, clock_mhz(), !was_queued};
  }

  bool can_hold(FunctionRef<void()> call) override {
    const int usual_us = std::exchange(hold_us_, is_simulated_ ? hold_us_ : kLongestHoldUs / 2);
    const bool was_queued = held(call);
    hold_us_ = usual_us;
    return was_queued;
  }

  double time_unheld(FunctionRef<void()> call) override {
    fill(2 * l2_bytes());
    if (cupti_) return span_us(record(call), /*first=*/0);
    wait();
    between_events(call);
    return events_us();
  }

 private:
  // The buffer is this many times the L2 cache, so that L2 serves little of the bandwidth probe.
  static constexpr int64_t kCaches = 16;
  static constexpr int kLongestHoldUs = 300'000;

  // The simulator has no cache to flush, and would take minutes to read 16 times a real one.
  int64_t l2_bytes() const { return is_simulated_ ? int64_t{1} << 16 : gpu_.device.l2_bytes; }

  void fill(int64_t bytes) const {
    check(cudaMemsetAsync(buffer_.get(), 0, bytes, stream_of(gpu_)), "flush the cache");
  }

  // A solution may use streams of its own.
  static void wait() { check(cudaDeviceSynchronize(), "run the kernels"); }

  void record_event(const std::shared_ptr<CUevent_st>& event) const {
    check(cudaEventRecord(event.get(), stream_of(gpu_)), "record an event");
  }

  Elapsed* hold_elapsed() const { return reinterpret_cast<Elapsed*>(hold_elapsed_.get()); }

  // Queues a hold and then the call. Returns whether the hold still ran when all was queued. The
  // simulator finishes each launch at once, so nothing can hold it.
  bool held(FunctionRef<void()> call) const {
    queue_hold(gpu_, hold_us_, hold_elapsed());
    record_event(hold_end_);
    call();
    const cudaError_t status = cudaEventQuery(hold_end_.get());
    if (status == cudaErrorNotReady) {
      cudaGetLastError();  // Clear it, or the next launch would report it.
      return true;
    }
    check(status, "hold the stream");
    return is_simulated_;
  }

  void lengthen_hold() {
    if (hold_us_ >= kLongestHoldUs) {
      fail_system(
          "cannot time a call: it was not queued within {} ms. Launches may be blocking, as under "
          "a profiler or CUDA_LAUNCH_BLOCKING",
          hold_us_ / 1000);
    }
    hold_us_ *= 2;
  }

  double clock_mhz() const {
    Elapsed elapsed{};
    check(cudaMemcpy(&elapsed, hold_elapsed(), sizeof(elapsed), cudaMemcpyDeviceToHost),
          "read the clock");
    return 1e3 * static_cast<double>(elapsed.clocks) / static_cast<double>(elapsed.nanoseconds);
  }

  void between_events(FunctionRef<void()> call) const {
    record_event(start_);
    call();
    record_event(end_);
  }

  double events_us() const {
    wait();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "read the events");
    return 1e3 * milliseconds;
  }

  // A hold that ends early only makes a probe look slower, and the best of several counts.
  double time_probe(FunctionRef<void()> probe) const {
    held([&] { between_events(probe); });
    return events_us();
  }

  std::vector<Activity> record(FunctionRef<void()> queue) const {
    wait();
    cupti_->take_activities();
    queue();
    wait();
    return cupti_->take_activities();
  }

  // From the start of activity `first` to the end of the last.
  static double span_us(const std::vector<Activity>& activities, size_t first) {
    if (activities.size() <= first) fail_system("CUPTI recorded nothing of a call");
    uint64_t end = 0;
    for (const Activity& activity : activities) end = std::max(end, activity.end);
    return static_cast<double>(end - activities[first].start) / 1e3;
  }

  // Each peak is the best of a few runs. The product probe doubles until it is long enough to time.
  void measure_peaks() {
    constexpr int kRuns = 10;
    constexpr double kLongEnoughUs = 2000;
    double work = 0;
    const Stopwatch stopwatch;
    for (int run = 0, rounds = 1;
         run == 0 || (run < kRuns && !is_simulated_ && stopwatch.seconds() < 0.5);) {
      const double us = time_probe([&] { work = queue_products(gpu_, rounds, buffer_.get()); });
      if (us < kLongEnoughUs) {
        rounds *= 2;
        continue;
      }
      peak_operations_ = std::max(peak_operations_, 1e6 * work / us);
      const double read_us =
          time_probe([&] { work = queue_reads(gpu_, buffer_.get(), kCaches * l2_bytes()); });
      peak_bytes_ = std::max(peak_bytes_, 1e6 * work / read_us);
      ++run;
    }
  }

  const cuda::Gpu& gpu_;
  bool is_simulated_ = is_simulated(gpu_);
  cuda::DeviceGuard guard_;
  cuda::DeviceMemory buffer_;
  cuda::DeviceMemory hold_elapsed_;
  int hold_us_ = 300;
  std::shared_ptr<CUevent_st> hold_end_ = make_event();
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
