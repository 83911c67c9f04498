#include "problems/placement.h"

#include <algorithm>

#include "core/fail.h"
#include "io/machine.h"
#include "problems/gpu.h"

namespace solkern::eval {
namespace {

class InPlace : public Placement {
 public:
  explicit InPlace(Tensors& tensors) : tensors_(tensors) {}

  Views views() const override { return views_of(tensors_); }

  Workspace workspace(size_t size) override {
    if (workspace_.size() < size) workspace_ = Buffer(size);
    return {workspace_.data(), size};
  }

  void poison(const std::string& name) override { tensors_.at(name).poison(); }

  void copy(const std::string& from, const std::string& to) override {
    std::copy_n(tensors_.at(from).data(), tensors_.at(from).bytes(), tensors_.at(to).data());
  }

  void move_to(int64_t offset, Rotations rotations) override {
    for (auto& [name, tensor] : tensors_) tensor.move_to(offset, rotations[name]);
  }

  void bring_back(const std::string& /*name*/) override {}

 private:
  Tensors& tensors_;
  Buffer workspace_;
};

}  // namespace

std::unique_ptr<Placement> place(const Context& context, Tensors& tensors) {
  if (const cuda::Gpu* gpu = gpu_of(context)) return place_on_cuda(*gpu, tensors);
  return std::make_unique<InPlace>(tensors);
}

void require_memory_on(const Context& context, std::string_view what, double bytes) {
  const cuda::Gpu* gpu = gpu_of(context);
  if (gpu == nullptr) return require_memory(what, bytes);
  const auto available = static_cast<double>(free_cuda_memory(*gpu));
  if (bytes > available) {
    fail_argument("{} needs {:.3g} GB of memory on {}, and {:.3g} GB is free", what, bytes / 1e9,
                  to_string(context.device()), available / 1e9);
  }
}

}  // namespace solkern::eval
