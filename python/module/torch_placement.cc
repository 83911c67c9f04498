#include "placement.h"

namespace solkern::python {
namespace {

class TorchPlacement : public Placement {
 public:
  explicit TorchPlacement(Device device) : device_(device) {}

  Device device() const override { return device_; }

  void* stream() const override {
    return device_.kind == DeviceKind::cuda ? torch_cuda_stream(device_.index) : nullptr;
  }

  MutableTensor view(nb::handle tensor) override { return view_of(tensor); }

  // torch's allocator hands freed memory only to later work on the same stream.
  void* allocate_workspace(size_t bytes) override {
    const auto words = static_cast<int64_t>((bytes + sizeof(int32_t) - 1) / sizeof(int32_t));
    workspace_ = empty(DType::int32, {words}, device_);
    return view_of(workspace_).data();
  }

  void finish() override {}

 private:
  Device device_;
  nb::object workspace_;
};

}  // namespace

std::unique_ptr<Placement> Placement::make(Device device) {
  return std::make_unique<TorchPlacement>(device);
}

}  // namespace solkern::python
