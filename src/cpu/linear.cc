// A task is one band of rows by one group of output columns. A thread's consecutive tasks are the
// bands of one group, so the thread packs that group's weights once, just before their first use,
// into a buffer that stays in its L2 cache. Within a task, one block of weights stays in L1 while
// all the band's rows are multiplied by it.
//
// A few dozen rows would not repay the packing, and read the weights in place (linear_stream.h).
#include "cpu/linear.h"

#include "cpu/linear_block.h"
#include "cpu/linear_fallback.h"
#include "cpu/linear_stream.h"
#include "cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMaxColumns = LinearEngine::kMaxColumns;
constexpr int64_t kSumsStride = kMaxColumns + 16;
constexpr int64_t kCacheBytes = int64_t{1088} << 10;

// Up to here, products with the weights in place take less time than packing and faster products
// do. In place, bfloat16 keeps its own instruction, and int16 gives way to float32.
constexpr int64_t max_streamed_rows(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::bfloat16) return 64;
  return arithmetic == Arithmetic::int16 ? 20 : 32;
}

// One call of LinearEngine::multiply.
class Gemm {
 public:
  Gemm(const Activations& input, std::initializer_list<const Linear*> layers, Arithmetic arithmetic,
       DType dtype, int threads, int64_t cache_blocks)
      : input_(input),
        layers_(layers.begin()),
        layer_count_(static_cast<int>(layers.size())),
        arithmetic_(arithmetic),
        bands_(ceil_div(input.rows(), kBandRows)),
        streams_(input.rows() <= max_streamed_rows(arithmetic)) {
    for (int layer = 0; layer < layer_count_; ++layer) {
      weights_[layer] = WeightPanels(*layers_[layer], arithmetic);
      const Matrix& plain = weights_[layer].plain();
      streams_ = streams_ && weights_[layer].ready(0, 0) == nullptr && plain.data != nullptr &&
                 plain.has_contiguous_rows();
    }
    tolerance_ = std::min(int16_tolerance(dtype), int16_tolerance(weights_[0].dtype()));
    const int64_t panels = weights_[0].panels();
    group_panels_ = kMaxColumns / kPanel;
    // With one band nothing is reused, so nothing is cached.
    const auto overflows_cache = [&] {
      return bands_ > 1 && group_panels_ * layer_count_ * weights_[0].blocks() > cache_blocks;
    };
    const auto has_too_few_tasks = [&] {
      return threads > 1 &&
             ceil_div(panels, group_panels_) * bands_ < int64_t{streams_ ? 3 : 6} * threads;
    };
    while (group_panels_ > 1 && (overflows_cache() || has_too_few_tasks())) group_panels_ /= 2;
    groups_ = ceil_div(panels, group_panels_);
  }

  int64_t tasks() const { return groups_ * bands_; }

  void run(int64_t task, const LinearEngine::Scratch& s, Epilogue epilogue) const {
    const int64_t group = task / bands_;
    const int64_t first_row = task % bands_ * kBandRows;
    const int64_t first_column = group * group_panels_ * kPanel;
    const OutputTile sums{
        .first_row = first_row,
        .rows = std::min(kBandRows, input_.rows() - first_row),
        .first_column = first_column,
        .columns = std::min(group_panels_ * kPanel, weights_[0].outputs() - first_column),
        .stride = kSumsStride,
        .layers = {s.sums, s.sums + kBandRows * kSumsStride}};
    const bool is_new_group = *s.cached_group != group;
    *s.cached_group = group;
    if (is_new_group) load_biases(sums, s.bias);
    if (streams_) {
      stream(sums, s.bias);
    } else {
      multiply_blocks(sums, is_new_group, s);
    }
    epilogue(sums);
  }

 private:
  // One block of the group's weights.
  struct WeightBlock {
    int layer;
    int64_t panel;
    int64_t block;
  };

  void load_biases(const OutputTile& sums, float* biases) const {
    std::fill_n(biases, layer_count_ * kMaxColumns, 0.0F);
    for (int layer = 0; layer < layer_count_; ++layer) {
      if (const Tensor& bias = layers_[layer]->bias) {
        load_row(matrix_of(bias, {kColumn}).from(0, sums.first_column), sums.columns,
                 biases + layer * kMaxColumns);
      }
    }
  }

  void stream(const OutputTile& sums, const float* biases) const {
    for (int layer = 0; layer < layer_count_; ++layer) {
      // After this layer's weights come the next layer's, or the first's of the next group.
      const bool is_last = layer + 1 == layer_count_;
      const StreamedProduct product{.input = input_,
                                    .weight = weights_[layer].plain().from(sums.first_column),
                                    .outputs = sums.columns,
                                    .upcoming = weights_[is_last ? 0 : layer + 1].plain().from(
                                        sums.first_column + (is_last ? sums.columns : 0)),
                                    .bias = biases + layer * kMaxColumns,
                                    .sums = sums.layers[layer],
                                    .stride = sums.stride};
      product.run(arithmetic_);
    }
  }

  void multiply_blocks(const OutputTile& sums, bool is_new_group,
                       const LinearEngine::Scratch& s) const {
    const int64_t blocks = weights_[0].blocks();
    const int64_t first_panel = sums.first_column / kPanel;
    const int64_t steps = ceil_div(sums.columns, kPanel) * layer_count_ * blocks;
    const auto step_at = [&](int64_t index) {
      return WeightBlock{static_cast<int>(index / blocks % layer_count_),
                         first_panel + index / blocks / layer_count_, index % blocks};
    };
    const auto slot = [&](int64_t index) { return s.cache + (bands_ > 1 ? index : 0); };

    for (int64_t index = 0; index < steps; ++index) {
      const WeightBlock step = step_at(index);
      const WeightPanels& weight = weights_[step.layer];
      const PanelBlock* block = weight.ready(step.panel, step.block);
      if (block == nullptr) {
        if (is_new_group) weight.pack(step.panel, step.block, *s.packing, *slot(index));
        block = slot(index);
      }

      const int64_t next_index = (index + 1) % steps;
      const WeightBlock next = step_at(next_index);
      const PanelBlock* next_block = weights_[next.layer].ready(next.panel, next.block);
      WeightPanels::Source upcoming;
      if (next_block == nullptr && is_new_group && next_index > 0) {
        upcoming = weights_[next.layer].source(next.panel, next.block);
      } else {
        const Word* words = (next_block != nullptr ? next_block : slot(next_index))->words;
        upcoming = {matrix_of(words, 2 * kPanel), kBlockWords / 2, 2 * kPanel};
      }

      const int64_t column = (step.panel - first_panel) * kPanel;
      const float* bias = s.bias + step.layer * kMaxColumns + column;
      const BlockProduct product{.input = input_,
                                 .first_row = sums.first_row,
                                 .rows = sums.rows,
                                 .block = step.block,
                                 .weight = weight,
                                 .bias = step.block == 0 ? bias : nullptr,
                                 .sums = sums.layers[step.layer] + column,
                                 .stride = sums.stride,
                                 .margins = *s.margins,
                                 .tolerance = tolerance_,
                                 .upcoming = upcoming};
      if (arithmetic_ == Arithmetic::int16) {
        product.add<Int16>(*block);
        if (step.block + 1 < blocks) continue;
        const Float32Fallback fallback{.input = input_,
                                       .first_row = sums.first_row,
                                       .rows = sums.rows,
                                       .weight = weight.plain().from(step.panel * kPanel),
                                       .columns = std::min(kPanel, sums.columns - column),
                                       .bias = bias,
                                       .sums = product.sums,
                                       .stride = sums.stride};
        fallback.run(*s.margins, s.weight_row);
      } else if (arithmetic_ == Arithmetic::bfloat16) {
        product.add<Bfloat16>(*block);
      } else {
        product.add<Float32>(*block);
      }
    }
  }

  const Activations& input_;
  const Linear* const* layers_;
  int layer_count_;
  Arithmetic arithmetic_;
  int64_t bands_;
  bool streams_;
  WeightPanels weights_[kMaxLayers];
  float tolerance_ = 0;
  int64_t group_panels_ = 0;
  int64_t groups_ = 0;
};

}  // namespace

void OutputTile::store_to(const Tensor& output, int64_t first_token) const {
  for (int64_t i = 0; i < rows; ++i)
    store_row(row(i), columns, row_of(output, first_token + first_row + i).from(0, first_column));
}

LinearEngine::Scratch::Scratch(Arena& arena, const ScratchSizes& sizes)
    : cached_group(arena.take<int64_t>(1)),
      packing(arena.take<PackingScratch>(1)),
      bias(arena.take<float>(kMaxLayers, kMaxColumns)),
      sums(arena.take<float>(kMaxLayers * kBandRows, kSumsStride)),
      margins(arena.take<Margins>(1)),
      weight_row(arena.take<float>(padded(sizes.max_inputs))),
      cache(arena.take<PanelBlock>(sizes.cache_blocks)) {}

LinearEngine::LinearEngine(Arena& arena, int threads, Arithmetic arithmetic, int64_t max_inputs,
                           DType dtype)
    : threads_(threads),
      arithmetic_(arithmetic),
      dtype_(dtype),
      cache_blocks_(std::max(kCacheBytes / static_cast<int64_t>(sizeof(PanelBlock)),
                             kMaxLayers * ceil_div(max_inputs, block_depth(arithmetic)))),
      scratch_(arena, threads, {cache_blocks_, max_inputs}) {}

void LinearEngine::prepare(Activations& to, int64_t rows, int64_t width,
                           FunctionRef<void(int64_t, float*)> fill) const {
  constexpr int64_t kTaskRows = 16;
  to.reset(rows, width);
  parallel_for(threads_, ceil_div(rows, kTaskRows), [&](int, int64_t task) {
    for (int64_t row = task * kTaskRows; row < std::min(rows, (task + 1) * kTaskRows); ++row) {
      fill(row, to.row(row));
      to.pack(row);
    }
  });
}

void LinearEngine::load(Activations& to, const Tensor& x, int64_t first_row, int64_t rows) const {
  prepare(to, rows, last_size(x), [&](int64_t row, float* values) {
    load_row(row_of(x, first_row + row), last_size(x), values);
  });
}

void LinearEngine::multiply(const Activations& input, std::initializer_list<const Linear*> layers,
                            Epilogue epilogue) const {
  const Gemm gemm(input, layers, arithmetic_, dtype_, threads_, cache_blocks_);
  for (int thread = 0; thread < threads_; ++thread) *scratch_[thread].cached_group = -1;
  parallel_for(threads_, gemm.tasks(),
               [&](int thread, int64_t task) { gemm.run(task, scratch_[thread], epilogue); });
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
