#pragma once

#include "cuda/gemm/convert_kernel.h"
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

// How a PackedWeight's memory is divided. A float32 weight also keeps its exact values.
struct PackedLayout {
  PackedLayout(Arena& arena, DType dtype, const Extents& shape);

  Weights weights{};
  float* norm;
  float* exact = nullptr;
};

// Whether a call's float32 tensors are converted, or are operands as they are.
enum class Float32Operands { converted, in_place };

// For a call whose products all have this many rows, and these layers.
Float32Operands choose_float32_operands(const LaunchPlan& plan, DType dtype, int64_t rows,
                                        std::initializer_list<const Linear*> layers);

// Makes one call's tensors into operands. 16-bit ones are read in place. The float32 ones are
// converted in batches, of one launch each. All must be added before the first is started.
//
// The largest norm of a matrix is raised from zero. So an opening launch clears those words, and
// converts all that needs none; the first batch runs beside it.
class Conversion {
 public:
  // `zeroed_words` is for take_zeroed, and for the groups of take_norms that have several rows.
  Conversion(LaunchPlan& plan, DType dtype, int64_t zeroed_words,
             Float32Operands float32 = Float32Operands::converted);

  bool is_scaled() const { return is_scaled_; }
  DType operand_dtype() const { return is_scaled() ? DType::float16 : dtype_; }

  Weights add(const Linear& linear);
  // The matrix has aligned rows.
  Activations add(const Tensor& matrix, int64_t rows_in_group);
  void pack(const Tensor& weight, const PackedLayout& to);
  // Where launches can overlap, what is added from now on is a batch of its own.
  void end_batch();

  // Launches the next batch, if there is one. All but the first run beside the launch before them,
  // which must be a product.
  void start_batch();

  // Room for rows that a kernel will write.
  Activations take(int64_t count, int64_t columns);
  Norms take_norms(int64_t rows, int64_t rows_in_group);
  // Words that are zero once the first batch has started.
  uint32_t* take_zeroed(int64_t count);

 private:
  Weights add_weight(const Tensor& weight);
  void add_job(const Tensor& matrix, const Rows& target, const Norms& norms);

  LaunchPlan& plan_;
  DType dtype_;
  bool is_scaled_;
  uint32_t* next_zeroed_ = nullptr;
  ConvertParams opening_{};
  std::array<ConvertParams, 3> batches_{};
  size_t filling_ = 0;
  size_t started_ = 0;
};

}  // namespace solkern::cuda
