#include "runtime/contexts.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "ptxsim_contexts.h"

namespace ptxsim {
namespace {

constexpr int kMostDevices = 8;
std::array<std::atomic<int>, kMostDevices> selections;  // A context is the address of its counter.
thread_local std::atomic<int>* current_context = nullptr;

}  // namespace

int device_count() {
  const char* count = std::getenv("PTXSIM_DEVICES");
  return count != nullptr ? std::clamp(std::atoi(count), 1, kMostDevices) : 1;
}

int current_device() {
  return has_current_context() ? static_cast<int>(current_context - selections.data()) : 0;
}

bool has_current_context() { return current_context != nullptr; }

void select_device(int device) { ++*(current_context = &selections.at(device)); }

CUresult get_current_context(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(current_context);
  return CUDA_SUCCESS;
}

CUresult set_current_context(CUcontext context) {
  current_context = reinterpret_cast<std::atomic<int>*>(context);
  return CUDA_SUCCESS;
}

int take_context_uses(int device) { return selections.at(device).exchange(0); }

}  // namespace ptxsim
