#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct CopyParams {
  static constexpr int kPiece = 512;  // The elements of a row that one warp copies.

  struct Side {
    View<Extents::kMaxRank> view;
    int64_t shape[Extents::kMaxRank];
  };

  Side from;
  Side to;
  int64_t pieces_in_row;
  int64_t pieces;
};

Kernel<CopyParams> copy_kernel();

}  // namespace solkern::cuda
