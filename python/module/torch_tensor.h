// PyTorch's tensors as solkern's, through DLPack, so that the build needs no torch.
#pragma once

#include "binding.h"
#include "solkern/tensor.h"

namespace solkern::python {

// A tensor argument, or None. It accepts any object, and view_of says what is wrong with it.
class TorchTensor : public nb::object {
  static bool accepts(PyObject* /*object*/) { return true; }
  // NOLINTNEXTLINE(readability-redundant-member-init)
  NB_OBJECT_DEFAULT(TorchTensor, nb::object, "torch.Tensor", accepts)
};

// None gives an absent tensor.
MutableTensor view_of(nb::handle tensor);

nb::object empty(DType dtype, const Extents& shape, Device device);

int torch_thread_count();
void* torch_cuda_stream(int device);

// For a fresh, dense output. malloc maps a large one anew on every call, and faulting it in by
// small pages can take longer than the kernel.
void ask_for_huge_pages(const MutableTensor& output);

}  // namespace solkern::python
