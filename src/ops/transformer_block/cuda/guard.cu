// The last launch of a float32 call. A block joins the splits of a few rows and checks them.
// Usually that is all. Otherwise it computes the untrusted ones again in float32: the whole
// transformer block for a row of a marked batch item, and only the feed-forward layers for any
// other.
//
// Rows need each other only for the keys and values, which depend on nothing but x and the context.
// So if any item is marked, all blocks first share the work of making those.
#include "cuda/gemm/feed_forward_guard.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/transformer_block/cuda/guard.h"

namespace solkern::cuda {
namespace {

using namespace float32;
using AttentionStep = BlockGuardParams::AttentionStep;

constexpr int kLargestHead = 128;
static_assert(kThreads / kWarpSize == kRows && kChunk >= 4 * kLargestHead);

// A bit for each of `count` rows from `first` on that belongs to a marked item.
SOLKERN_DEVICE unsigned marked_rows(const GuardMarks& marks, int first, int count, int in_item) {
  return __ballot_sync(
      kAllLanes, lane_index() < count &&
                     marks.words[GuardMarks::kFirstItem + (first + lane_index()) / in_item] != 0);
}

// A warp takes a row.
SOLKERN_DEVICE void normalise(const BlockGuardParams& p, const Normalisation& norm,
                              const View<2>& source, RowSet rows) {
  if (rows.has(warp_index())) {
    const float* x = row_of(source, rows.first + warp_index());
    float* y = row_of(p.feed_forward.x, rows.first + warp_index());
    const auto mean_of = [&](auto term) {
      float sum = 0;
#pragma unroll 1
      for (int i = lane_index(); i < p.width; i += kWarpSize) sum += term(x[i]);
      return __fdividef(sum_over_lanes(sum), static_cast<float>(p.width));
    };
    const float mean = mean_of([](float value) { return value; });
    const float factor = reciprocal_root(
        mean_of([&](float value) { return (value - mean) * (value - mean); }) + p.epsilon);
#pragma unroll 1
    for (int i = lane_index(); i < p.feed_forward.gate.float32.inputs; i += kWarpSize) {
      y[i] = i < p.width ? (x[i] - mean) * factor * load_float_or(1, norm.weight, i) +
                               load_float_or(0, norm.bias, i)
                         : 0;
    }
  }
  __syncthreads();
}

SOLKERN_DEVICE void project_keys_and_values(const AttentionStep& step, RowSet rows) {
  const int outputs = step.layers.key.float32.outputs;
#pragma unroll 1
  for (unsigned column = thread_index(); column < 2U * outputs; column += kThreads) {
    const bool is_key = column < outputs;
    const int output = is_key ? column : column - outputs;
    const Run<kRows> values = output_of((is_key ? step.layers.key : step.layers.value).float32,
                                        output, step.source, rows);
    SOLKERN_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if (rows.has(i)) row_of(is_key ? step.k : step.v, rows.first + i)[output] = values[i];
    }
  }
}

// Blocks take tasks of eight rows until there are none left, and then wait for the others' tasks.
// Only running blocks hold tasks, so the wait ends even if some blocks have not started.
SOLKERN_DEVICE void make_keys_and_values(const BlockGuardParams& p) {
  const int batch = p.feed_forward.rows / p.marks.tokens;
  const auto tasks_of = [&](int step) {
    return (batch * p.attention[step].layers.keys + kRows - 1) / kRows;
  };
  const unsigned tasks = tasks_of(0) + tasks_of(1);
  __shared__ unsigned taken;
  for (;;) {
    if (thread_index() == 0) taken = atomicAdd(p.marks.words + GuardMarks::kTasksTaken, 1);
    __syncthreads();
    const unsigned task = taken;
    if (task >= tasks) break;
    const bool is_self = task < tasks_of(0);
    const AttentionStep& step = p.attention[is_self ? 0 : 1];
    const int first = (is_self ? task : task - tasks_of(0)) * kRows;
    const RowSet rows = {first,
                         marked_rows(p.marks, first, min(kRows, batch * step.layers.keys - first),
                                     step.layers.keys)};
    if (rows.bits != 0) {
      if (is_self) normalise(p, step.norm, p.x, rows);
      project_keys_and_values(step, rows);
    }
    __threadfence();
    __syncthreads();
    if (thread_index() == 0) atomicAdd(p.marks.words + GuardMarks::kTasksDone, 1);
  }
  if (thread_index() == 0) {
    while (static_cast<volatile uint32_t*>(p.marks.words)[GuardMarks::kTasksDone] < tasks) {
    }
    __threadfence();
  }
  __syncthreads();
}

// A warp replaces one head's query by its result. Its lanes share the head's columns.
SOLKERN_DEVICE void attend(const AttentionStep& step, int item, int first_column, float* query) {
  const int size = step.layers.head_size;
  const auto load = [&](const float* head) {
    Run<kLargestHead / kWarpSize> own;
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      own[i] = lane_index() + i * kWarpSize < size ? head[lane_index() + i * kWarpSize] : 0;
    }
    return own;
  };
  const float scale = reciprocal_root(static_cast<float>(size));
  const Run<4> q = map([&](float value) { return scale * value; }, load(query));
  Run<4> sums = Run<4>::all(0);
  float maximum = kLowest;
  float total = 0;
#pragma unroll 1
  for (int key = 0; key < step.layers.keys; ++key) {
    const Run<4> k = load(row_of(step.k, item * step.layers.keys + key) + first_column);
    const Run<4> v = load(row_of(step.v, item * step.layers.keys + key) + first_column);
    const float logit = sum_over_lanes(q[0] * k[0] + q[1] * k[1] + q[2] * k[2] + q[3] * k[3]) +
                        load_float_or(0, step.key_mask, item, key);
    const float before = maximum;
    maximum = fmaxf(before, logit);
    const float kept = exp2(kLog2E * (before - maximum));
    const float weight = exp2(kLog2E * (logit - maximum));
    total = total * kept + weight;
    sums = map([&](float sum, float value) { return sum * kept + weight * value; }, sums, v);
  }
  const float factor = total == 0 ? 0 : reciprocal(total);
  SOLKERN_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (lane_index() + i * kWarpSize < size) query[lane_index() + i * kWarpSize] = sums[i] * factor;
  }
}

// stream = residual + out(attention). A chunk holds a multiple of four heads, to stay aligned.
SOLKERN_DEVICE void compute_attention(const BlockGuardParams& p, const AttentionStep& step,
                                      const View<2>& residual, RowSet rows, Chunk& chunk) {
  const AttentionLayers& layers = step.layers;
  const int heads_in_chunk = kChunk / layers.head_size / 4 * 4;
  normalise(p, step.norm, residual, rows);
#pragma unroll 1
  for (int first_head = 0; first_head < layers.heads; first_head += heads_in_chunk) {
    const int heads = min(heads_in_chunk, layers.heads - first_head);
    const int first = first_head * layers.head_size;
    const int count = (heads * layers.head_size + 3) / 4 * 4;
    fill(chunk, count, [&](int column) {
      return output_of(layers.query.float32, first + column, p.feed_forward.x, rows);
    });
#pragma unroll 1
    for (int pair = warp_index(); pair < kRows * heads; pair += kThreads / kWarpSize) {
      const int row = pair / heads;
      const int column = pair % heads * layers.head_size;
      if (rows.has(row)) {
        attend(step, (rows.first + row) / p.marks.tokens, first + column,
               chunk.values[row] + column);
      }
    }
    __syncthreads();
    add_chunk(layers.out.float32, chunk, first, count, residual, p.feed_forward.residual, rows);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    guard_block(const __grid_constant__ BlockGuardParams p) {
  follow_earlier_launch();
  __shared__ Chunk chunk;
  const FeedForwardGuard& feed_forward = p.feed_forward;
  const View<2>& stream = feed_forward.residual;
  const int first = first_own_row(feed_forward);
  const bool is_any_marked = p.marks.words[GuardMarks::kAnyItem] != 0;
  join_own_rows(feed_forward);
  unsigned untrusted = find_untrusted_rows(feed_forward);
  if (is_any_marked) {
    make_keys_and_values(p);
    const unsigned marked = marked_rows(p.marks, first, own_rows(feed_forward), p.marks.tokens);
    untrusted |= marked;
    for_each_set(first, marked, [&](RowSet rows) {
#pragma unroll 1
      for (int step = 0; step < 2; ++step) {
        compute_attention(p, p.attention[step], step == 0 ? p.x : stream, rows, chunk);
      }
    });
  }
  for_each_set(first, untrusted, [&](RowSet rows) {
    normalise(p, p.last_norm, stream, rows);
    compute_feed_forward(feed_forward, rows, chunk);
  });
}

}  // namespace

Kernel<BlockGuardParams> block_guard_kernel() { return {guard_block, kThreads}; }

}  // namespace solkern::cuda
