#pragma once

#include "cuda/gemm/row_kernels.h"
#include "cuda/runtime/launch_plan.h"
#include "solkern/linear.h"

namespace solkern::cuda {

// Rows that a product can read. `columns` is a multiple of 8.
struct Activations {
  Rows rows;
  Norms norms;
  int64_t count;
  int64_t columns;
};

struct Weights {
  Layer layer;
  int64_t outputs;  // Multiples of 8.
  int64_t inputs;
};

// How a PackedWeight's memory is divided.
struct PackedLayout {
  PackedLayout(Arena& arena, DType dtype, const Extents& shape);

  Weights weights{};
  float* norm;
};

// Makes one call's tensors into operands. 16-bit ones are read in place. The float32 ones are
// converted in batches, of one launch each. All must be added before the first is started.
class Conversion {
 public:
  // `norm_groups` is how many groups of rows will be given Norms, apart from the weights'.
  Conversion(LaunchPlan& plan, DType dtype, int64_t norm_groups);

  DType operand_dtype() const { return is_scaled_ ? DType::float16 : dtype_; }

  Weights add(const Linear& linear);
  Activations add(const Tensor& tensor, int64_t rows_in_group);
  void pack(const Tensor& weight, const PackedLayout& to);
  // Where launches can overlap, what is added from now on is a batch of its own.
  void end_batch();

  // Launches the next batch, if there is one. All but the first run beside the launch before them,
  // which must be a product.
  void start_batch();

  // Room for rows that a kernel will write.
  Activations take(int64_t count, int64_t columns);
  Norms take_norms(int64_t rows, int64_t rows_in_group);

 private:
  Tensor padded_weight(const Tensor& weight);
  void add_job(const Tensor& matrix, const Rows& target, const Norms& norms);

  LaunchPlan& plan_;
  DType dtype_;
  bool is_scaled_;
  float* next_norm_ = nullptr;
  std::array<ConvertParams, 3> batches_{};
  size_t filling_ = 0;
  size_t started_ = 0;
};

}  // namespace solkern::cuda
