#include "cuda/gemm/tensor_map.h"

#include "cuda/runtime/tensor_map.h"

namespace solkern::cuda {

TensorMap MappedMatrix::in_order(int box_rows) const {
  return MappedTensor(matrix.data, columns, {{rows, matrix.stride, box_rows}}).encode();
}

// From the fastest: the two rows of a pair, the four lanes, a run's pairs, and the groups.
TensorMap MappedMatrix::in_runs(int box_rows, int run) const {
  const int group = 4 * run;
  return MappedTensor(matrix.data, columns,
                      {{2, matrix.stride, 2},
                       {4, run * matrix.stride, 4},
                       {run / 2, 2 * matrix.stride, run / 2},
                       {rows / group, group * matrix.stride, box_rows / group}})
      .encode();
}

}  // namespace solkern::cuda
