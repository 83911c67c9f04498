// Argument checks for the ops that are made of linear layers.
#pragma once

#include <optional>

#include "core/checker.h"
#include "core/packed_weight.h"

namespace solkern {

// The precision that a weight must have been packed for on the CPU. All precisions are alike for a
// 16-bit weight, since one packed copy serves them all.
constexpr Precision effective_precision(DType dtype, std::optional<Precision> precision) {
  return dtype == DType::float32 ? precision.value_or(Precision::highest) : Precision::highest;
}

// The same for either device. On CUDA, float32 tensors have only `high`.
Precision checked_precision(const Checker& check, DType dtype, std::optional<Precision> precision);

class LinearChecker {
 public:
  LinearChecker(const Checker& check, DType dtype, std::optional<Precision> precision)
      : check_(check), dtype_(dtype), precision_(checked_precision(check, dtype, precision)) {}

  // Returns the layer's outputs, which `outputs` may leave open as kAny.
  int64_t layer(const ArgumentName& name, const Linear& linear, int64_t outputs,
                int64_t inputs) const;

 private:
  const Checker& check_;
  DType dtype_;
  Precision precision_;
};

// Kernels count rows and columns in 32 bits on CUDA.
void check_count(const Checker& check, const ArgumentName& name, int64_t count);
void check_weight_sizes(const Checker& check, const ArgumentName& name, const Extents& shape);

}  // namespace solkern
