// A solution's entry point, as a torch extension. It is the same for every problem.
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/utils/pybind.h>

#include <vector>

#include "export/parts/solve.h"

namespace {

using solkern::DType;

DType dtype_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kFloat: return DType::float32;
    case at::kHalf: return DType::float16;
    case at::kBFloat16: return DType::bfloat16;
    case at::kInt: return DType::int32;
    case at::kLong: return DType::int64;
    default: TORCH_CHECK_TYPE(false, "no argument may be ", tensor.scalar_type());
  }
}

solkern::MutableTensor view_of(const at::Tensor& tensor) {
  const auto extents = [](at::IntArrayRef all) {
    return solkern::Extents(std::span(all.data(), all.size()));
  };
  const solkern::Device gpu{solkern::DeviceKind::cuda, tensor.get_device()};
  return {tensor.data_ptr(), dtype_of(tensor), extents(tensor.sizes()), extents(tensor.strides()),
          tensor.is_cuda() ? gpu : solkern::Device{}};
}

void run(const pybind11::args& arguments) {
  std::vector<float> scalars(arguments.size());
  std::vector<solkern::MutableTensor> views;
  at::Device device = at::kCPU;
  for (const pybind11::handle argument : arguments) {
    const bool is_number = PyFloat_Check(argument.ptr()) || PyLong_Check(argument.ptr());
    const at::Tensor tensor = is_number ? at::Tensor() : argument.cast<at::Tensor>();
    if (tensor.defined() && tensor.dim() > 0) {
      if (views.empty()) device = tensor.device();
      views.push_back(view_of(tensor));
    } else {
      float& scalar = scalars[views.size()] = argument.cast<float>();
      views.emplace_back(&scalar, DType::float32, solkern::Extents());
    }
  }
  at::Tensor workspace;
  solkern_solve(
      views, device.is_cuda() ? c10::cuda::getCurrentCUDAStream(device.index()).stream() : nullptr,
      [&](size_t bytes) {
        workspace = at::empty({static_cast<int64_t>(bytes)}, at::device(device).dtype(at::kByte));
        return workspace.data_ptr();
      });
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", run); }
