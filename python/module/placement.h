#pragma once

#include <cstddef>
#include <memory>

#include "torch_tensor.h"

namespace solkern::python {

// Where one call runs, and how its tensors get there. The package uses torch's tensors where they
// are (torch_placement.cc). Its copy for the tests links another, which uses the PTX simulator.
class Placement {
 public:
  // For a call on tensors that torch has on this device.
  static std::unique_ptr<Placement> make(Device device);
  virtual ~Placement() = default;

  virtual Device device() const = 0;
  virtual void* stream() const = 0;
  virtual MutableTensor view(nb::handle tensor) = 0;
  // CUDA memory that lasts until the call's work is done. It is asked for once at most.
  virtual void* allocate_workspace(size_t bytes) = 0;
  // After the op: makes what it wrote visible in torch's tensors.
  virtual void finish() = 0;
};

}  // namespace solkern::python
