#pragma once

#include <cstdint>
#include <list>

#include "solkern/context.h"

namespace solkern::python {

struct PooledContext {
  Context context;
  int threads;  // 0 on CUDA.
};

// A context that one call has to itself. It comes from a pool that all threads share, so that one
// thread can release every workspace. The GIL guards the pool: hold it to make or destroy a lease.
class ContextLease {
 public:
  // On the CPU the context has torch's thread count. On CUDA it has this stream.
  ContextLease(Device device, void* stream);
  ~ContextLease();
  ContextLease(const ContextLease&) = delete;
  ContextLease& operator=(const ContextLease&) = delete;

  Context& context() { return held_.front().context; }

 private:
  std::list<PooledContext> held_;  // One node, which moves to and from the pool's list.
  uint64_t releases_before_;
  uint64_t tables_before_;
};

}  // namespace solkern::python
