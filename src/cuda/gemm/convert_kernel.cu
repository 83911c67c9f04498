// row ← float16(row · 2^k), with the power that brings its largest element just below 2^15.
//
// A warp takes a row of up to 1,280 columns and a block a longer one. Up to 5,120 columns the row
// is first copied to shared memory, so it is read once, in one trip to memory, with few registers.
#include "cuda/gemm/convert_kernel.h"
#include "cuda/gemm/held_row.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace solkern::cuda {
namespace {

using Waits = ConvertParams::Waits;
using Row = HeldRow<2, false>;

// What the sm_90a GEMM leaves on a multiprocessor.
constexpr int kRegisters = 32;

// A lane later reads only what it copied itself, so no barrier is needed.
SOLKERN_DEVICE const float* copy_to_shared(Row& row, const float* source, bool takes_block) {
  float* copy = shared_memory<float[RowBlocks::kColumnsInBlock]>() +
                (takes_block ? 0 : warp_index() * RowBlocks::kColumnsInWarp);
  row.pass([](Row::Runs&, int) {},
           [&](const Run<4>&, int64_t column) {
             copy_async(shared_address(copy + column), source + column);
           });
  commit_copies();
  wait_for_copies<0>();
  return copy;
}

SOLKERN_DEVICE void convert_own_row(const ConvertParams& p) {
  int job_index = p.job_count - 1;
  while (p.jobs[job_index].first_block > blockIdx.x) --job_index;
  const ConvertParams::Job& job = p.jobs[job_index];
  const bool takes_block = RowBlocks::is_long(job.columns);
  const int index = held_row_index(static_cast<int>(blockIdx.x - job.first_block), takes_block);
  if (index >= job.rows) return;

  Row row(job.columns, takes_block);
  const float* source = job.source + index * job.stride;
  if (job.columns <= RowBlocks::kColumnsInBlock) source = copy_to_shared(row, source, takes_block);
  const auto load = [&](Row::Runs& runs, int first) {
    SOLKERN_UNROLL
    for (int i = 0; i < Row::kRuns; ++i) {
      runs[i] = row.has(first, i) ? Run<4>::load(source + first, DType::float32, i * Row::kStep)
                                  : Run<4>::all(0);
    }
  };
  const float peak = row.peak(load);
  const float norm =
      job.target.data != nullptr ? row.store_scaled(load, peak, job.target, index) : peak;
  if (p.waits == Waits::to_raise_norms) wait_for_earlier_launch();
  if (row.leads()) record_norm(job.norms, index, norm);
}

// The launch must not end before the one before it, since the next launch waits only for this one.
// One block that waits is enough.
__global__ void __maxnreg__(kRegisters) convert(const __grid_constant__ ConvertParams p) {
  if (p.waits == Waits::to_start) wait_for_earlier_launch();
  let_next_launch_start();
  if (blockIdx.x == 0) {
#pragma unroll 1
    for (int64_t i = thread_index(); i < p.word_count; i += RowBlocks::kThreads)
      p.words_to_clear[i] = 0;
  }
  if (blockIdx.x < p.blocks) convert_own_row(p);
  if (blockIdx.x == gridDim.x - 1) wait_for_earlier_launch();
}

}  // namespace

Kernel<ConvertParams> convert_kernel() {
  return {convert, RowBlocks::kThreads, ConvertParams::kSharedBytes};
}

}  // namespace solkern::cuda
