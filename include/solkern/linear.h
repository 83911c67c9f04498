#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// The arithmetic for float32 tensors, with PyTorch's meaning. It has no effect on 16-bit tensors.
// Where it is optional, unset means the most accurate that the device offers.
enum class Precision {
  highest,  // float32 throughout
  high,     // Operands of products may have TF32's accuracy. Sums stay float32.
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
// instruction set. Ops pack a plain tensor on every call.
SOLKERN_API PackedWeight pack_weight(Context& context, const Tensor& weight,
                                     std::optional<Precision> precision = {});

// y = x·weightᵀ + bias
struct Linear {
  std::variant<Tensor, PackedWeight> weight{};  // [out, in], with the dtype of x
  Tensor bias{};                                // Optional [out], any floating-point dtype
};

}  // namespace solkern
