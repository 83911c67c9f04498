#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// The arithmetic of products, with PyTorch's names. Unset is the device's most accurate for float32
// tensors. It is `high` for 16-bit tensors, where `highest` turns off the CPU's int16 products.
enum class Precision {
  highest,  // Operands are float32, or have the tensors' own dtype.
  high,     // Operands may have TF32's accuracy.
};

enum class Activation { silu, gelu, gelu_tanh };

// A copy of a weight in the layout that the kernels read. It does not follow later changes to the
// tensor. Copies of this handle share the memory, which is immutable, so threads may share it too.
class PackedWeight {
 public:
  struct State;  // Internal.
  explicit PackedWeight(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State* state() const { return state_.get(); }

 private:
  std::shared_ptr<const State> state_;
};

// Packs `weight` [out, in] once, for calls with this precision on contexts with the same device and
// instruction set. A 16-bit weight serves any precision. Ops pack a plain tensor on every call.
SOLKERN_API PackedWeight pack_weight(Context& context, const Tensor& weight,
                                     std::optional<Precision> precision = {});

// y = x·weightᵀ + bias
struct Linear {
  std::variant<Tensor, PackedWeight> weight{};  // [out, in], with the dtype of x
  Tensor bias{};                                // Optional [out], any floating-point dtype
};

// output = x·weightᵀ + bias. On the CPU, a float32 x may also meet a plain 16-bit weight.
struct LinearArgs {
  Tensor x{};  // [..., in], any floating-point dtype
  Linear layer{};
  std::optional<Precision> precision{};

  MutableTensor output{};  // [..., out], with the dtype of x
};

SOLKERN_API void linear(Context& context, const LinearArgs& args, Workspace workspace = {});
SOLKERN_API size_t linear_workspace_size(const Context& context, const LinearArgs& args);

}  // namespace solkern
