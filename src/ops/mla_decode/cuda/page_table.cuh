// Reads kv_indptr, kv_lens and kv_indices. A warp waits at the first use of a load, so loading and
// interpreting are separate steps, and all that is loaded before one use makes one trip to memory.
#pragma once

#include "cuda/tile/raw_elements.cuh"
#include "ops/mla_decode/cuda/kernels.h"

namespace solkern::cuda::mla {

struct Sequence {
  template <int kTokens>
  SOLKERN_DEVICE int tiles() const {
    return static_cast<unsigned>(tokens + kTokens - 1) / kTokens;
  }

  int first_entry;  // In its row of kv_indices.
  int tokens;
  bool is_valid;
};

struct RawSequence {
  static SOLKERN_DEVICE RawSequence load(const Params& p, int64_t item, bool exists = true) {
    const bool has_indptr = exists && p.kv_indptr.data != nullptr;
    return {RawIndex::load_if(has_indptr, p.kv_indptr, item),
            RawIndex::load_if(has_indptr, p.kv_indptr, item + 1),
            RawIndex::load_if(exists && p.kv_lens.data != nullptr, p.kv_lens, item)};
  }

  // Entries that make no sense give a sequence of no tokens that is not valid.
  SOLKERN_DEVICE Sequence checked(const Params& p) const {
    constexpr uint32_t kMostTokens = INT32_MAX - 1024;  // Leaves room to count past the end.
    // A negative int32 has too large a low word, and a negative int64 a high one.
    const uint64_t room =
        uint64_t{end.low - begin.low + p.pages_in_row} * static_cast<unsigned>(p.page_size.value());
    const uint64_t tokens = p.kv_lens.data != nullptr ? length.low : room;
    const bool is_valid = (begin.high | end.high | length.high) == 0 && begin.low <= end.low &&
                          end.low <= p.table_size && tokens <= room && tokens <= kMostTokens;
    return {static_cast<int>(begin.low), is_valid ? static_cast<int>(tokens) : 0, is_valid};
  }

  RawIndex begin;
  RawIndex end;
  RawIndex length;
};

SOLKERN_DEVICE bool is_fast_page(const Params& p, const RawIndex& page) {
  return page.high == 0 && page.low < p.fast_pages;
}

// A head does not see the query tokens after its own, which are the last of its sequence.
SOLKERN_DEVICE int hidden_tokens(const Params& p, int head) {
  return max(p.query_tokens - 1 - head / p.heads_in_token, 0);
}

// Between them the blocks bring the start of kv_indices into L2, while they wait for kv_indptr.
SOLKERN_DEVICE void prefetch_page_table(const Params& p) {
  constexpr int kEntriesInLine = 16;
  const int64_t entry = kEntriesInLine * (blockIdx.x + int64_t{gridDim.x} * thread_index());
  if (entry < p.table_size) prefetch(p.kv_indices, 0, entry);
}

// The tiles of one sequence that fall to a block.
struct Piece {
  int item;  // The merge has a block for each sequence, so a batch is below 2^31.
  Sequence sequence;
  int first_tile;
  int end_tile;
};

}  // namespace solkern::cuda::mla
