#include "contexts.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <string>

#include "core/context_state.h"
#include "cuda/runtime/tuning_table.h"
#include "torch_tensor.h"

namespace solkern::python {
namespace {

struct Pool {
  std::list<PooledContext> idle;  // The one used last is first.
  std::string tuning_table;
  // Counts of release_workspace and set_tuning_table, from which a lease that ends can tell that
  // one was called while its context was out of the pool.
  uint64_t releases = 0;
  uint64_t tables = 0;
};

// It is never freed, since the CUDA runtime may have shut down by then.
Pool& pool() {
  static Pool* const instance = new Pool();
  return *instance;
}

bool is_on_cuda(const PooledContext& pooled) {
  return pooled.context.device().kind == DeviceKind::cuda;
}

// CUDA calls take their workspaces from torch, so only CPU contexts keep one.
void release_workspace_of(PooledContext& pooled) {
  if (!is_on_cuda(pooled)) pooled.context.release_workspace();
}

void release_workspace() {
  ++pool().releases;
  std::ranges::for_each(pool().idle, release_workspace_of);
}

void set_tuning_table(const std::string& path) {
  if (!path.empty()) cuda::TuningTable::read(path);  // So that a bad file changes nothing.
  ++pool().tables;
  pool().tuning_table = path;
  pool().idle.remove_if(is_on_cuda);
}

// Why this device cannot be used, or nothing.
std::string cuda_problem(int device) {
  try {
    Context::cuda(device);
    return {};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::system) throw;
    return error.what();
  }
}

const Binding kContextsBinding([](nb::module_& module) {
  module.def("release_workspace", release_workspace);
  module.def("set_tuning_table", set_tuning_table, nb::arg("path"));
  module.def("cuda_problem", cuda_problem, nb::arg("device"));
});

}  // namespace

ContextLease::ContextLease(Device device, void* stream)
    : releases_before_(pool().releases), tables_before_(pool().tables) {
  const bool is_cpu = device.kind == DeviceKind::cpu;
  const int threads = is_cpu ? std::min(torch_thread_count(), kMaxThreads) : 0;
  std::list<PooledContext>& idle = pool().idle;
  const auto found = std::ranges::find_if(
      idle, [&](const PooledContext& pooled) { return pooled.context.device() == device; });
  if (found != idle.end()) held_.splice(held_.begin(), idle, found);
  if (held_.empty() || held_.front().threads != threads) {
    held_.clear();
    held_.push_back(
        {is_cpu ? Context::cpu({.threads = threads})
                : Context::cuda(device.index, stream, {.tuning_table = pool().tuning_table}),
         threads});
  }
  context().set_stream(stream);
}

ContextLease::~ContextLease() {
  if (is_on_cuda(held_.front()) && pool().tables != tables_before_) return;
  if (pool().releases != releases_before_) release_workspace_of(held_.front());
  pool().idle.splice(pool().idle.begin(), held_);
}

}  // namespace solkern::python
