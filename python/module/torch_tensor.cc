#include "torch_tensor.h"

#include <nanobind/ndarray.h>
#include <sys/mman.h>

#include <memory>
#include <string>

#include "core/fail.h"

namespace solkern::python {
namespace {

// DLPack's table of C functions, which gives a tensor's shape, strides and address far sooner than
// its Python methods do.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* earlier_version;
  const void* unused_functions[3];
  int (*describe)(void* tensor, nb::dlpack::dltensor* description);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

// It is never freed, since Python may have ended by then.
struct Torch {
  static const Torch& get() {
    static const Torch* const torch = new Torch();
    return *torch;
  }

  Torch() {
    const nb::object capsule = tensor_type.attr("__dlpack_c_exchange_api__");
    api =
        static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api == nullptr) throw nb::python_error();
    if (api->major_version != 1)
      fail_system("torch must have DLPack 1, got {}", api->major_version);
  }

  nb::module_ module = nb::module_::import_("torch");
  nb::object tensor_type = module.attr("Tensor");
  nb::object get_num_threads = module.attr("get_num_threads");
  const ExchangeApi* api = nullptr;
};

nb::dlpack::dltensor describe(nb::handle tensor) {
  const Torch& torch = Torch::get();
  if (!nb::isinstance(tensor, torch.tensor_type)) {
    throw nb::type_error(
        format_text("a tensor must be a torch.Tensor, got {}", nb::inst_name(tensor).c_str())
            .c_str());
  }
  nb::dlpack::dltensor description;
  if (torch.api->describe(tensor.ptr(), &description) != 0) throw nb::python_error();
  return description;
}

DType dtype_of(nb::handle tensor, nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  constexpr uint8_t kFloat8E4m3fn = 10;  // Older versions of nanobind have no name for it.
  const auto code = static_cast<Code>(type.code);
  if (code == Code::Float && type.bits == 32) return DType::float32;
  if (code == Code::Float && type.bits == 16) return DType::float16;
  if (code == Code::Bfloat) return DType::bfloat16;
  if (code == Code::Int && type.bits >= 32) return type.bits == 32 ? DType::int32 : DType::int64;
  if (code == Code::Bool) return DType::boolean;
  if (type.code == kFloat8E4m3fn) return DType::float8_e4m3fn;
  fail_argument(
      "a tensor must be float32, float16, bfloat16, float8_e4m3fn, int32, int64 or bool, got {}",
      nb::str(nb::object(tensor.attr("dtype"))).c_str());
}

Device device_of(nb::handle tensor, nb::dlpack::device device) {
  if (device.device_type == nb::device::cpu::value) return {};
  if (device.device_type == nb::device::cuda::value) return {DeviceKind::cuda, device.device_id};
  fail_argument("a tensor must be on cpu or cuda, got {}",
                nb::str(nb::object(tensor.attr("device"))).c_str());
}

}  // namespace

MutableTensor view_of(nb::handle tensor) {
  if (tensor.is_none()) return {};
  const nb::dlpack::dltensor description = describe(tensor);
  return {static_cast<std::byte*>(description.data) + description.byte_offset,
          dtype_of(tensor, description.dtype),
          Extents(std::span<const int64_t>(description.shape, description.ndim)),
          Extents(std::span<const int64_t>(description.strides, description.ndim)),
          device_of(tensor, description.device)};
}

nb::object empty(DType dtype, const Extents& shape, Device device) {
  const nb::module_& torch = Torch::get().module;
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return torch.attr("empty")(sizes,
                             nb::arg("dtype") = torch.attr(std::string(to_string(dtype)).c_str()),
                             nb::arg("device") = to_string(device).c_str());
}

int torch_thread_count() { return nb::cast<int>(Torch::get().get_num_threads()); }

void* torch_cuda_stream(int device) {
  void* stream = nullptr;
  if (Torch::get().api->current_stream(nb::device::cuda::value, device, &stream) != 0)
    throw nb::python_error();
  return stream;
}

void ask_for_huge_pages(const MutableTensor& output) {
  constexpr size_t kAlwaysMapped = size_t{32} << 20;
  constexpr size_t kHugePage = size_t{2} << 20;
  auto bytes = static_cast<size_t>(output.elements() * size_of(output.dtype()));
  if (output.device().kind != DeviceKind::cpu || bytes < kAlwaysMapped) return;
  void* start = output.data();
  std::align(kHugePage, kHugePage, start, bytes);
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace solkern::python
