#include "cpu/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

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

// Left uninitialised, so that only the ranges in use are ever touched.
struct alignas(kCacheLine) TaskRange {
  int64_t next;
  int64_t end;

  int64_t take() { return std::atomic_ref(next).fetch_add(1, std::memory_order_relaxed); }
};

// Separate from parallel_for, whose single-threaded path then needs no large stack frame.
[[gnu::noinline]] void share_tasks(int team, int64_t tasks, FunctionRef<void(int, int64_t)> work) {
  std::array<TaskRange, kMaxThreads> storage;
  TaskRange* ranges = storage.data() + kMaxThreads - team;  // Nearest the stack's mapped pages.
  for (int thread = 0; thread < team; ++thread) {
    ranges[thread] = {tasks * thread / team, tasks * (thread + 1) / team};
  }
#pragma omp parallel num_threads(team)
  {
    const KernelFloatMode mode;
    const int thread = omp_get_thread_num();
    for (int offset = 0; offset < team; ++offset) {
      TaskRange& range = ranges[(thread + offset) % team];
      for (int64_t task = range.take(); task < range.end; task = range.take()) work(thread, task);
    }
  }
}

// OpenMP keeps a pool of threads for each thread that starts parallel regions. A forked child has
// none of its parent's pool, but libgomp would wait for it. So the thread that called fork() hands
// its regions to a new thread, which gets a new pool.
class ProxyThread {
 public:
  ProxyThread() {
    sem_init(&started_, 0, 0);
    sem_init(&finished_, 0, 0);
    std::thread([this] {
      for (;;) {
        wait(started_);
        (*region_)();
        sem_post(&finished_);
      }
    }).detach();
  }

  void run(FunctionRef<void()> region) {
    region_ = &region;
    sem_post(&started_);
    wait(finished_);
  }

 private:
  static void wait(sem_t& semaphore) {
    while (sem_wait(&semaphore) != 0) continue;  // A signal interrupted it.
  }

  sem_t started_{};
  sem_t finished_{};
  const FunctionRef<void()>* region_ = nullptr;
};

thread_local bool has_forked = false;
thread_local ProxyThread* proxy = nullptr;  // Lives as long as the process.

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  has_forked = true;
  proxy = nullptr;
});

}  // namespace

void parallel_for(int threads, int64_t tasks, FunctionRef<void(int, int64_t)> work) {
  if (threads > 1 && tasks > 1) {
    // Always the whole team: OpenMP ends and restarts its threads when the count changes.
    const auto region = [&] { share_tasks(threads, tasks, work); };
    if (!has_forked) return region();
    if (proxy == nullptr) proxy = new ProxyThread;
    return proxy->run(region);
  }
  const KernelFloatMode mode;
  for (int64_t task = 0; task < tasks; ++task) work(0, task);
}

}  // namespace solkern::cpu
