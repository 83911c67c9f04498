// For build/python-sim: an op on CPU tensors runs on copies in the simulated GPU's memory.
#include <cuda_runtime_api.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <ptxsim.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/fail.h"
#include "placement.h"

namespace solkern::python {
namespace {

constexpr Device kSimulated{DeviceKind::cuda, 0};

void check(cudaError_t status) {
  if (status != cudaSuccess) fail_system("the simulator failed: {}", cudaGetErrorString(status));
}

std::shared_ptr<void> allocate(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

class SimulatedPlacement : public Placement {
 public:
  Device device() const override { return kSimulated; }
  void* stream() const override { return nullptr; }

  // The whole storage is copied, so that views keep their alignment and overlap as they did.
  MutableTensor view(nb::handle tensor) override {
    const MutableTensor host = view_of(tensor);
    if (!host) return {};
    const nb::object storage = tensor.attr("untyped_storage")();
    const int64_t offset =
        nb::cast<int64_t>(tensor.attr("storage_offset")()) * size_of(host.dtype());
    std::byte* data = nullptr;
    if (host.elements() > 0) {
      const std::span bytes(static_cast<std::byte*>(host.data()) - offset,
                            nb::cast<size_t>(storage.attr("nbytes")()));
      data = copy_of(bytes) + offset;
    }
    return {data, host.dtype(), host.shape(), host.strides(), kSimulated};
  }

  void* allocate_workspace(size_t bytes) override {
    workspace_ = allocate(bytes);
    return workspace_.get();
  }

  // A storage that did not change may be read-only, so it is not written.
  void finish() override {
    check(cudaDeviceSynchronize());
    for (const auto& [start, copy] : copies_) {
      std::vector<std::byte> bytes(copy.host.size());
      check(cudaMemcpy(bytes.data(), copy.device.get(), bytes.size(), cudaMemcpyDeviceToHost));
      if (!std::ranges::equal(bytes, copy.host)) std::ranges::copy(bytes, start);
    }
  }

 private:
  struct Copy {
    std::span<std::byte> host;
    std::shared_ptr<void> device;
  };

  std::byte* copy_of(std::span<std::byte> host) {
    Copy& copy = copies_[host.data()];
    if (!copy.device) {
      copy = {host, allocate(host.size())};
      check(cudaMemcpy(copy.device.get(), host.data(), host.size(), cudaMemcpyHostToDevice));
    }
    return static_cast<std::byte*>(copy.device.get());
  }

  std::map<std::byte*, Copy> copies_;
  std::shared_ptr<void> workspace_;
};

// The kernels that were launched since it was last called.
std::vector<std::string> take_simulated_launches() {
  std::vector<std::string> kernels;
  for (const ptxsim::Launch& launch : ptxsim::take_launches()) kernels.push_back(launch.kernel);
  return kernels;
}

const Binding kSimulatedPlacementBinding([](nb::module_& module) {
  module.def("take_simulated_launches", take_simulated_launches);
});

}  // namespace

std::unique_ptr<Placement> Placement::make(Device /*device*/) {
  return std::make_unique<SimulatedPlacement>();
}

}  // namespace solkern::python
