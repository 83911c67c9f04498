#pragma once

#include "cuda/pass.h"
#include "cuda/row_kernels.h"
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

// Makes one call's tensors into operands. 16-bit ones are read in place. All the float32 ones are
// converted by one launch, which finish() makes.
class Conversion {
 public:
  // `norm_groups` is how many groups of rows will be given Norms, apart from the weights'.
  Conversion(Pass& pass, DType dtype, int64_t norm_groups);

  DType operand_dtype() const { return is_scaled_ ? DType::float16 : dtype_; }

  Weights add(const Linear& linear);
  Activations add(const Tensor& tensor, int64_t rows_in_group);
  void pack(const Tensor& weight, const PackedLayout& to);
  void finish();

  // Room for rows that a kernel will write.
  Activations take(int64_t count, int64_t columns);
  Norms take_norms(int64_t rows, int64_t rows_in_group);

 private:
  Tensor padded_weight(const Tensor& weight);
  void add_job(const Tensor& matrix, const Rows& target, const Norms& norms);

  Pass& pass_;
  DType dtype_;
  bool is_scaled_;
  float* next_norm_ = nullptr;
  ConvertParams params_{};
};

}  // namespace solkern::cuda
