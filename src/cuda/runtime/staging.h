// The kernels read and write rows in vectors of 16 bytes, and have a few fixed sizes. A tensor that
// does not suit them goes through a copy in the workspace, padded with zeros.
#pragma once

#include "cuda/runtime/launch_plan.h"

namespace solkern::cuda {

// Its rows are contiguous, and each starts at a multiple of 16 bytes.
bool has_aligned_rows(const Tensor& tensor);

// Its shape, with the last size rounded up.
Extents padded_shape(const Tensor& tensor, int64_t multiple = kVector);

// Converts the dtype. Where `to` is the larger it gets zeros.
void copy(const LaunchPlan& plan, const Tensor& from, const MutableTensor& to);

// The tensor itself if it has this shape and aligned rows, and otherwise a copy that does. An
// absent tensor stays absent.
Tensor staged(LaunchPlan& plan, const Tensor& tensor, const Extents& shape);
inline Tensor staged(LaunchPlan& plan, const Tensor& tensor, int64_t multiple = kVector) {
  return tensor ? staged(plan, tensor, padded_shape(tensor, multiple)) : tensor;
}
Tensor staged_as_float32(LaunchPlan& plan, const Tensor& tensor);
// As [rows, padded width].
Tensor staged_matrix(LaunchPlan& plan, const Tensor& tensor);

// Where a kernel writes in place of an output.
class StagedOutput {
 public:
  StagedOutput(LaunchPlan& plan, const MutableTensor& output, int64_t multiple = kVector);
  // For a kernel that writes `dtype`.
  StagedOutput(LaunchPlan& plan, const MutableTensor& output, DType dtype, int64_t multiple);
  // As [rows, padded width].
  static StagedOutput matrix(LaunchPlan& plan, const MutableTensor& output);

  const Tensor& view() const { return view_; }
  // Copies to the output, unless the kernel wrote it in place.
  void finish(const LaunchPlan& plan) const;

 private:
  StagedOutput(LaunchPlan& plan, const MutableTensor& output, DType dtype, int64_t multiple,
               bool is_usable);

  MutableTensor output_;
  MutableTensor staged_;
  Tensor view_;
};

}  // namespace solkern::cuda
