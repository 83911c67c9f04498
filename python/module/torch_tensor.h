// PyTorch's tensors as solkern's, through DLPack, so that the build needs no torch.
#pragma once

#include <nanobind/nanobind.h>

#include "solkern/solkern.h"

namespace solkern::python {

namespace nb = nanobind;

// A tensor argument. None is an absent one.
MutableTensor view_of(nb::handle tensor);

// This thread's context for a tensor's device, with torch's current stream or thread count.
Context& context_for(Device device);

// Memory from torch's allocator. On the CPU there is none: that allocator would map
// and clear fresh pages on every call, so the context keeps its own.
class TorchWorkspace {
 public:
  template <class Size>
  TorchWorkspace(const Context& context, Size size) {
    if (context.device().kind == DeviceKind::cuda) allocate(context.device(), size());
  }

  Workspace get() const { return workspace_; }

 private:
  void allocate(Device device, size_t size);

  nb::object owner_;
  Workspace workspace_;
};

nb::object empty(DType dtype, const Extents& shape, Device device);

// For a fresh, dense output. malloc maps a large one anew on every call, and faulting it in by
// small pages can take longer than the kernel.
void ask_for_huge_pages(const MutableTensor& output);

}  // namespace solkern::python
