#include "cuda/runtime/api.h"
#include "problems/gpu.h"

namespace solkern::eval {
namespace {

using cuda::check;

class OnDevice : public Placement {
 public:
  OnDevice(const cuda::Gpu& gpu, Tensors& tensors) : gpu_(gpu), tensors_(tensors) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.view().rank() == 0) continue;
      const cuda::DeviceMemory& memory = memory_[name] = allocate(tensor);
      copy(memory.get(), tensor.data(), tensor, cudaMemcpyHostToDevice);
    }
  }

  Views views() const override {
    Views views = views_of(tensors_);
    for (const auto& [name, memory] : memory_) {
      MutableTensor& view = views.at(name);
      view = {memory.get() + offset_,
              view.dtype(),
              view.shape(),
              {DeviceKind::cuda, gpu_.device.index}};
    }
    return views;
  }

  Workspace workspace(size_t size) override {
    if (workspace_size_ < size) {
      workspace_.reset();
      workspace_ = cuda::allocate(gpu_.device, workspace_size_ = size);
    }
    return {workspace_.get(), size};
  }

  void poison(const std::string& name) override {
    check(cudaMemsetAsync(memory_.at(name).get() + offset_, 0xFF, tensors_.at(name).bytes(),
                          stream_of(gpu_)),
          "fill an output");
  }

  void copy(const std::string& from, const std::string& to) override {
    copy(memory_.at(to).get() + offset_, memory_.at(from).get() + offset_, tensors_.at(from),
         cudaMemcpyDeviceToDevice);
  }

  // A copy may not overlap itself, so each tensor takes turns between two allocations.
  void move_to(int64_t offset, Rotations rotations) override {
    for (auto& [name, memory] : memory_) {
      cuda::DeviceMemory& spare = spare_[name];
      if (!spare) spare = allocate(tensors_.at(name));
      copy_rotated(spare.get() + offset, memory.get() + offset_, tensors_.at(name).bytes(),
                   rotations[name]);
      std::swap(memory, spare);
    }
    offset_ = offset;
  }

  void bring_back(const std::string& name) override {
    if (!memory_.contains(name)) return;
    const HostTensor& tensor = tensors_.at(name);
    check(cudaDeviceSynchronize(), "run the kernels");  // A solution may use streams of its own.
    copy(tensor.data(), memory_.at(name).get() + offset_, tensor, cudaMemcpyDeviceToHost);
    check(cudaStreamSynchronize(stream_of(gpu_)), "copy a result");
  }

 private:
  cuda::DeviceMemory allocate(const HostTensor& tensor) const {
    return cuda::allocate(gpu_.device, tensor.bytes() + HostTensor::kLargestOffset);
  }

  void copy(void* to, const void* from, const HostTensor& tensor, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, tensor.bytes(), kind, stream_of(gpu_)), "copy a tensor");
  }

  void copy_rotated(std::byte* to, const std::byte* from, int64_t bytes, Rotation rotation) const {
    const int64_t period = rotation.period > 0 ? rotation.period : bytes;
    const auto copy_part = [&](int64_t to_byte, int64_t from_byte, int64_t count) {
      if (count == 0) return;
      check(period == bytes
                ? cudaMemcpyAsync(to + to_byte, from + from_byte, count, cudaMemcpyDeviceToDevice,
                                  stream_of(gpu_))
                : cudaMemcpy2DAsync(to + to_byte, period, from + from_byte, period, count,
                                    bytes / period, cudaMemcpyDeviceToDevice, stream_of(gpu_)),
            "move a tensor");
    };
    copy_part(0, rotation.bytes, period - rotation.bytes);
    copy_part(period - rotation.bytes, 0, rotation.bytes);
  }

  const cuda::Gpu& gpu_;
  Tensors& tensors_;
  std::map<std::string, cuda::DeviceMemory> memory_;
  std::map<std::string, cuda::DeviceMemory> spare_;
  int64_t offset_ = 0;
  cuda::DeviceMemory workspace_;
  size_t workspace_size_ = 0;
};

}  // namespace

std::unique_ptr<Placement> place_on_cuda(const cuda::Gpu& gpu, Tensors& tensors) {
  return std::make_unique<OnDevice>(gpu, tensors);
}

size_t free_cuda_memory(const cuda::Gpu& gpu) {
  const cuda::DeviceGuard guard(gpu.device.index);
  size_t available = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "ask for the free memory");
  return available;
}

}  // namespace solkern::eval
