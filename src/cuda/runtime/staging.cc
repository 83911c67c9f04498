#include "cuda/runtime/staging.h"

#include <optional>

#include "core/views.h"
#include "cuda/runtime/copy_kernel.h"

namespace solkern::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;

bool is_usable_as(const Tensor& tensor, const Extents& shape) {
  return tensor.shape() == shape && has_aligned_rows(tensor);
}

// The one stride that steps through all rows in order, if there is one.
std::optional<int64_t> row_stride(const Tensor& tensor) {
  std::optional<int64_t> stride;
  int64_t rows = 1;
  for (int axis = tensor.rank() - 2; axis >= 0; --axis) {
    if (tensor.shape()[axis] < 2) continue;
    if (stride && tensor.strides()[axis] != *stride * rows) return std::nullopt;
    if (!stride) stride = tensor.strides()[axis];
    rows *= tensor.shape()[axis];
  }
  return stride.value_or(0);
}

Tensor as_matrix(const Tensor& tensor) {
  return {tensor.data(),
          tensor.dtype(),
          {row_count(tensor), last_size(tensor)},
          {row_stride(tensor).value(), 1},
          tensor.device()};
}

Tensor copied(LaunchPlan& plan, const Tensor& tensor, DType dtype, const Extents& shape) {
  const MutableTensor own = plan.take(dtype, shape);
  copy(plan, tensor, own);
  return own;
}

// With axes of size 1 in front, up to the largest rank.
CopyParams::Side side_of(const Tensor& tensor) {
  CopyParams::Side side{};
  side.view.data = const_cast<void*>(tensor.data());
  side.view.dtype = tensor.dtype();
  const int added = Extents::kMaxRank - tensor.rank();
  std::fill_n(side.shape, added, 1);
  std::copy(tensor.shape().begin(), tensor.shape().end(), side.shape + added);
  std::copy(tensor.strides().begin(), tensor.strides().end(), side.view.strides + added);
  return side;
}

}  // namespace

bool has_aligned_rows(const Tensor& tensor) {
  const int last = tensor.rank() - 1;
  for (int axis = 0; axis < last; ++axis) {
    const int64_t bytes = tensor.strides()[axis] * size_of(tensor.dtype());
    if (tensor.shape()[axis] > 1 && bytes % kVectorBytes != 0) return false;
  }
  return tensor.strides()[last] == 1 &&
         reinterpret_cast<uintptr_t>(tensor.data()) % kVectorBytes == 0;
}

Extents padded_shape(const Tensor& tensor, int64_t multiple) {
  Extents shape = tensor.shape();
  shape[tensor.rank() - 1] = round_up(last_size(tensor), multiple);
  return shape;
}

void copy(const LaunchPlan& plan, const Tensor& from, const MutableTensor& to) {
  const int64_t pieces_in_row = ceil_div(last_size(to), CopyParams::kPiece);
  const int64_t pieces = row_count(to) * pieces_in_row;
  const Kernel<CopyParams> kernel = copy_kernel();
  plan.launch(kernel, ceil_div(pieces, kernel.threads / kWarpSize),
              {side_of(from), side_of(to), pieces_in_row, pieces});
}

Tensor staged(LaunchPlan& plan, const Tensor& tensor, const Extents& shape) {
  if (!tensor || is_usable_as(tensor, shape)) return tensor;
  return copied(plan, tensor, tensor.dtype(), shape);
}

Tensor staged_as_float32(LaunchPlan& plan, const Tensor& tensor) {
  if (!tensor || tensor.dtype() == DType::float32) return staged(plan, tensor);
  return copied(plan, tensor, DType::float32, padded_shape(tensor));
}

Tensor staged_matrix(LaunchPlan& plan, const Tensor& tensor) {
  return as_matrix(row_stride(tensor) ? staged(plan, tensor)
                                      : copied(plan, tensor, tensor.dtype(), padded_shape(tensor)));
}

StagedOutput::StagedOutput(LaunchPlan& plan, const MutableTensor& output, int64_t multiple)
    : StagedOutput(plan, output, output.dtype(), multiple) {}

StagedOutput::StagedOutput(LaunchPlan& plan, const MutableTensor& output, DType dtype,
                           int64_t multiple)
    : StagedOutput(plan, output, dtype, multiple, dtype == output.dtype()) {}

StagedOutput::StagedOutput(LaunchPlan& plan, const MutableTensor& output, DType dtype,
                           int64_t multiple, bool is_usable)
    : output_(output), view_(output) {
  const Extents shape = padded_shape(output, multiple);
  if (!is_usable || !is_usable_as(output, shape)) view_ = staged_ = plan.take(dtype, shape);
}

StagedOutput StagedOutput::matrix(LaunchPlan& plan, const MutableTensor& output) {
  StagedOutput staged(plan, output, output.dtype(), kVector, row_stride(output).has_value());
  staged.view_ = as_matrix(staged.view_);
  return staged;
}

void StagedOutput::finish(const LaunchPlan& plan) const {
  if (staged_) copy(plan, staged_, output_);
}

}  // namespace solkern::cuda
