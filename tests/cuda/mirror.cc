#include "support/mirror.h"

#include <map>
#include <stdexcept>

#include "core/arithmetic.h"
#include "cuda/captured_call.h"
#include "problems/gpu.h"

namespace solkern::test {
namespace {

using cuda::check;

class DeviceMirror : public Mirror {
 public:
  DeviceMirror(Context& context, std::span<const Allocation> allocations)
      : context_(context), allocations_(allocations) {}

  void move(std::span<Tensor* const> tensors) override {
    for (const Tensor* tensor : tensors) {
      if (*tensor) copies_[&allocation_of(*tensor)] = nullptr;
    }
    place_copies();
    copy_all(cudaMemcpyHostToDevice);
    for (Tensor* tensor : tensors) {
      if (!*tensor) continue;
      const Allocation& allocation = allocation_of(*tensor);
      const auto offset = static_cast<const std::byte*>(tensor->data()) - allocation.memory.get();
      *tensor = {copies_.at(&allocation) + offset, tensor->dtype(), tensor->shape(),
                 tensor->strides(), context_.device()};
    }
  }

  Workspace workspace(size_t size) override {
    std::byte* memory = allocate(size + 1);
    check(cudaMemset(memory, 0xFF, size + 1), "fill the workspace");
    return {memory + 1, size};
  }

  void run(const std::function<void()>& call) override {
    CapturedCall(context_, call).run();
    copy_all(cudaMemcpyDeviceToHost);
  }

 private:
  const Allocation& allocation_of(const Tensor& tensor) const {
    for (const Allocation& allocation : allocations_) {
      const auto offset = reinterpret_cast<uintptr_t>(tensor.data()) -
                          reinterpret_cast<uintptr_t>(allocation.memory.get());
      if (offset < static_cast<uintptr_t>(allocation.span())) return allocation;
    }
    throw std::logic_error("a tensor for CUDA must come from OpTest");
  }

  std::byte* allocate(size_t bytes) {
    return memory_.emplace_back(cuda::allocate(eval::gpu_of(context_)->device, bytes)).get();
  }

  // A card has no room for each far tensor's whole span, so they interleave in one allocation.
  void place_copies() {
    int64_t far_span = 0;
    for (const auto& [allocation, copy] : copies_) {
      if (allocation->pieces > 1) far_span = std::max(far_span, allocation->span());
    }
    std::byte* far = far_span > 0 ? allocate(far_span + kFarLane) : nullptr;
    int64_t used = 0;
    for (auto& [allocation, copy] : copies_) {
      if (allocation->pieces == 1) {
        copy = allocate(allocation->piece_bytes);
        continue;
      }
      copy = far + used;
      used += round_up(allocation->piece_bytes, 256);
      if (used > kFarLane) throw std::logic_error("the far tensors' pieces overlap");
    }
  }

  void copy_all(cudaMemcpyKind kind) const {
    for (const auto& [allocation, copy] : copies_) {
      for (int64_t piece = 0; piece < allocation->pieces; ++piece) {
        std::byte* from = allocation->memory.get() + piece * allocation->pitch;
        std::byte* to = copy + piece * allocation->pitch;
        if (kind == cudaMemcpyDeviceToHost) std::swap(from, to);
        check(cudaMemcpy(to, from, allocation->piece_bytes, kind), "copy a tensor");
      }
    }
  }

  Context& context_;
  std::span<const Allocation> allocations_;
  std::map<const Allocation*, std::byte*> copies_;
  std::vector<cuda::DeviceMemory> memory_;
};

}  // namespace

std::unique_ptr<Mirror> Mirror::make(Context& context, std::span<const Allocation> allocations) {
  return std::make_unique<DeviceMirror>(context, allocations);
}

}  // namespace solkern::test
