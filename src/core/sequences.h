// The sequences of an op that carries a state along each: a batch of them, or packed in one row.
#pragma once

#include "core/checker.h"
#include "core/views.h"

namespace solkern {

struct Sequences {
  struct Range {
    int64_t item;  // Of the batch.
    int64_t start;
    int64_t length;
  };

  // `first` names the tensor whose batch and tokens these are. cu_seqlens is optional.
  static Sequences checked(const Checker& check, const char* first, int64_t batch, int64_t tokens,
                           const Tensor& cu_seqlens);

  // These three read cu_seqlens, so it must be in host memory.
  void check_boundaries(const Checker& check, const char* first) const;
  Range range(int64_t n) const {
    if (!cu_seqlens) return {n, 0, tokens};
    const int64_t start = index_at(cu_seqlens, n);
    return {0, start, index_at(cu_seqlens, n + 1) - start};
  }
  // Tokens from here on belong to no sequence.
  int64_t end() const { return cu_seqlens ? index_at(cu_seqlens, count) : tokens; }

  Tensor cu_seqlens;
  int64_t count;
  int64_t tokens;  // In each sequence, or in the row if they are packed.
};

}  // namespace solkern
