#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/arena.h"
#include "core/context_state.h"

namespace solkern {

// One use of an op: either to run it, or only to learn how much workspace it needs.
class Call {
 public:
  static Call to_run(const char* op, Context& context, Workspace workspace) {
    return {op, context, workspace};
  }
  static Call to_measure(const char* op, const Context& context) { return {op, context, {}}; }

  const char* op() const { return op_; }
  const Context& context() const { return context_; }
  bool is_on_cuda() const { return context_.state().gpu != nullptr; }
  Isa isa() const { return context_.state().isa; }
  int threads() const { return threads_; }
  bool runs() const { return workspace_.has_value(); }

  // Aligned, or null if the caller gave none. `size` includes the room to align it.
  std::byte* supplied_workspace(size_t size, int64_t alignment) const;

  // For the CPU. Returns the workspace's size. Kernel(arena, threads, params) takes its arrays, and
  // run() runs.
  template <class Kernel, class Params>
  size_t launch(const Params& params) const {
    Arena measured;
    static_cast<void>(Kernel(measured, threads_, params));
    const auto size = static_cast<size_t>(measured.used() + kCacheLine);  // Room to align it.
    if (runs()) {
      Arena arena(aligned_workspace(size));
      Kernel(arena, threads_, params).run();
    }
    return size;
  }

 private:
  Call(const char* op, const Context& context, std::optional<Workspace> workspace)
      : op_(op), context_(context), threads_(context.threads()), workspace_(workspace) {}

  std::byte* aligned_workspace(size_t size) const;

  const char* op_;
  const Context& context_;
  int threads_;
  std::optional<Workspace> workspace_;
};

}  // namespace solkern
