#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/host_tensor.h"
#include "solkern/context.h"

namespace solkern::eval {

using Rotations = std::map<std::string, Rotation, std::less<>>;

// Host tensors, where a context's kernels can use them. Scalars stay on the host.
class Placement {
 public:
  virtual ~Placement() = default;

  virtual Views views() const = 0;
  // The memory is valid until the next call of this function.
  virtual Workspace workspace(size_t size) = 0;
  virtual void poison(const std::string& name) = 0;
  virtual void copy(const std::string& from, const std::string& to) = 0;
  // Moves every tensor to this many bytes past the start of its memory, and rotates those named.
  virtual void move_to(int64_t offset, Rotations rotations) = 0;
  // Waits for the kernels, and makes the host's tensor hold what they wrote.
  virtual void bring_back(const std::string& name) = 0;
};

std::unique_ptr<Placement> place(const Context& context, Tensors& tensors);

// Refuses, as bad input, what the free memory of the context's device cannot hold.
void require_memory_on(const Context& context, std::string_view what, double bytes);

}  // namespace solkern::eval
