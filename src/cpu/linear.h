// Linear layers: activations · weightᵀ + bias, handed to an epilogue while they are in the cache.
#pragma once

#include <initializer_list>

#include "core/function_ref.h"
#include "cpu/activations.h"
#include "cpu/weight_panels.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// At most two layers of one shape, such as gate and up, are multiplied together.
inline constexpr int kMaxLayers = 2;

// Tokens go in micro-batches of at most this many. That bounds the workspace, but a weight that was
// not packed beforehand is packed again for each.
inline constexpr int64_t kMaxMicroBatchRows = 48 * kBandRows;

// A finished tile of each layer's output. Rows may be read and written to a whole vector.
struct OutputTile {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
  int64_t stride;
  float* layers[kMaxLayers];

  float* row(int64_t index, int layer = 0) const { return layers[layer] + index * stride; }
  // The first layer's, to a tensor in which the input's row 0 is `first_token`.
  void store_to(const Tensor& output, int64_t first_token) const;
};

// Called once for each tile, from any thread.
using Epilogue = FunctionRef<void(const OutputTile&)>;

struct Margins;

class LinearEngine {
 public:
  // int16 products are as accurate as the weights' dtype asks, or as `dtype` does if that is more.
  LinearEngine(Arena& arena, int threads, Arithmetic arithmetic, int64_t max_inputs,
               DType dtype = DType::bfloat16);

  int threads() const { return threads_; }

  // Calls fill(row, values) for each row of `to`, on all threads, and packs each filled row.
  void prepare(Activations& to, int64_t rows, int64_t width,
               FunctionRef<void(int64_t, float*)> fill) const;
  // The same with some rows of a tensor.
  void load(Activations& to, const Tensor& x, int64_t first_row, int64_t rows) const;

  void multiply(const Activations& input, std::initializer_list<const Linear*> layers,
                Epilogue epilogue) const;

  // Of an OutputTile.
  static constexpr int64_t kMaxColumns = 256;

  struct ScratchSizes {
    int64_t cache_blocks;
    int64_t max_inputs;
  };

  struct Scratch {
    Scratch(Arena& arena, const ScratchSizes& sizes);

    int64_t* cached_group;
    PackingScratch* packing;
    float* bias;  // [layer][kMaxColumns]
    float* sums;  // [layer][kBandRows][kSumsStride]
    Margins* margins;
    float* weight_row;
    PanelBlock* cache;
  };

 private:
  int threads_;
  Arithmetic arithmetic_;
  DType dtype_;
  int64_t cache_blocks_;
  Replicas<Scratch, ScratchSizes> scratch_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
