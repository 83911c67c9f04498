// Argument checks for the ops that are made of linear layers.
#pragma once

#include <optional>

#include "core/checker.h"
#include "core/packed_weight.h"

namespace solkern {

// The precision that a call really has: `highest` unless it asks for `high` on float32 tensors.
constexpr Precision effective_precision(DType dtype, std::optional<Precision> precision) {
  return dtype == DType::float32 ? precision.value_or(Precision::highest) : Precision::highest;
}

class LinearChecker {
 public:
  LinearChecker(const Checker& check, Isa isa, DType dtype, std::optional<Precision> precision)
      : check_(check),
        isa_(isa),
        dtype_(dtype),
        precision_(effective_precision(dtype, precision)) {}

  // Returns the layer's outputs, which `outputs` may leave open as kAny.
  int64_t layer(const ArgumentName& name, const Linear& linear, int64_t outputs,
                int64_t inputs) const;

 private:
  const Checker& check_;
  Isa isa_;
  DType dtype_;
  Precision precision_;
};

void check_weight_sizes(const Checker& check, const ArgumentName& name, const Extents& shape);

}  // namespace solkern
