#include "cpu/parallel.h"

#include <omp.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>

#include "core/arena.h"
#include "core/context_state.h"

namespace solkern::cpu {
namespace {

// While it lives: round to nearest, no traps, and denormals read and written as zero.
class KernelFloatMode {
 public:
  KernelFloatMode() : callers_(read()) { write(kMode); }
  ~KernelFloatMode() { write(callers_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kMode = 0x9FC0;  // MXCSR: FTZ, DAZ and every exception masked
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kMode = uint64_t{1} << 24;  // FPCR: FZ
  static uint64_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  uint64_t callers_;
};

// Left uninitialised, so that only the runs in use are ever touched.
struct alignas(kCacheLine) Run {
  int64_t next;
  int64_t end;

  int64_t take() { return std::atomic_ref(next).fetch_add(1, std::memory_order_relaxed); }
};

// Separate from parallel_for, whose single-threaded path then needs no large stack frame.
[[gnu::noinline]] void share_tasks(int team, int64_t tasks, FunctionRef<void(int, int64_t)> work) {
  std::array<Run, kMaxThreads> storage;
  Run* runs = storage.data() + kMaxThreads - team;  // The end of the stack that is already mapped.
  for (int thread = 0; thread < team; ++thread) {
    runs[thread] = {tasks * thread / team, tasks * (thread + 1) / team};
  }
#pragma omp parallel num_threads(team)
  {
    const KernelFloatMode mode;
    const int thread = omp_get_thread_num();
    for (int offset = 0; offset < team; ++offset) {
      Run& run = runs[(thread + offset) % team];
      for (int64_t task = run.take(); task < run.end; task = run.take()) work(thread, task);
    }
  }
}

}  // namespace

void parallel_for(int threads, int64_t tasks, FunctionRef<void(int, int64_t)> work) {
  if (threads > 1 && tasks > 1) {
    // Always the whole team: OpenMP ends and restarts its threads when the count changes.
    share_tasks(threads, tasks, work);
    return;
  }
  const KernelFloatMode mode;
  for (int64_t task = 0; task < tasks; ++task) work(0, task);
}

}  // namespace solkern::cpu
