// Tests keep their tensors on the host. A mirror holds copies on a card for one call.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "solkern/solkern.h"
#include "support/allocation.h"

namespace solkern::test {

class Mirror {
 public:
  // Defined in cuda/, or in a build without CUDA by mirror_absent.cc.
  static std::unique_ptr<Mirror> make(Context& context, std::span<const Allocation> allocations);
  virtual ~Mirror() = default;

  // Each tensor is replaced by its copy. Views of one allocation share a copy.
  virtual void move(std::span<Tensor* const> tensors) = 0;
  // Unaligned, and full of NaN.
  virtual Workspace workspace(size_t size) = 0;
  // Captures the call in a graph, on a stream of its own, so it fails if the call waits, allocates
  // or uses another stream. Then it runs the graph, and copies all the tensors back.
  virtual void run(const std::function<void()>& call) = 0;
};

}  // namespace solkern::test
