#include "timing/cuda/cupti.h"

#if __has_include(<cupti.h>)
#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/fail.h"

namespace solkern::eval {
namespace {

constexpr std::array kKinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMSET,
                               CUPTI_ACTIVITY_KIND_MEMCPY};

// It is never unloaded: the driver keeps pointers into it.
void* library() {
  static void* const handle =
      dlopen(format_text("libcupti.so.{}", CUDA_VERSION / 1000).c_str(), RTLD_NOW);
  return handle;
}

#define SOLKERN_CUPTI(function) reinterpret_cast<decltype(&(function))>(dlsym(library(), #function))

// CUPTI may hand buffers back on a thread of its own.
std::mutex delivered_mutex;
std::vector<Activity> delivered;

void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *size = size_t{1} << 16;
  *buffer = static_cast<uint8_t*>(std::malloc(*size));
  *most_records = 0;
}

template <class Record>
void note(const CUpti_Activity* record) {
  const auto* typed = reinterpret_cast<const Record*>(record);
  delivered.push_back({typed->start, typed->end});
}

void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  const std::scoped_lock lock(delivered_mutex);
  CUpti_Activity* record = nullptr;
  while (SOLKERN_CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) note<CUpti_ActivityKernel10>(record);
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) note<CUpti_ActivityMemset4>(record);
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) note<CUpti_ActivityMemcpy6>(record);
  }
  std::free(buffer);
}

class Recording : public Cupti {
 public:
  ~Recording() override {
    for (const CUpti_ActivityKind kind : kKinds) SOLKERN_CUPTI(cuptiActivityDisable)(kind);
  }

  std::vector<Activity> take_activities() override {
    const CUptiResult status =
        SOLKERN_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (status != CUPTI_SUCCESS) fail_system("cannot read CUPTI's records: error {}", int{status});
    const std::scoped_lock lock(delivered_mutex);
    std::sort(delivered.begin(), delivered.end(),
              [](const Activity& a, const Activity& b) { return a.start < b.start; });
    return std::exchange(delivered, {});
  }
};

}  // namespace

std::unique_ptr<Cupti> Cupti::load() {
  if (library() == nullptr ||
      SOLKERN_CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer) != CUPTI_SUCCESS) {
    return nullptr;
  }
  auto recording = std::make_unique<Recording>();
  for (const CUpti_ActivityKind kind : kKinds) {
    if (SOLKERN_CUPTI(cuptiActivityEnable)(kind) != CUPTI_SUCCESS) return nullptr;
  }
  return recording;
}

}  // namespace solkern::eval
#else
std::unique_ptr<solkern::eval::Cupti> solkern::eval::Cupti::load() { return nullptr; }
#endif
