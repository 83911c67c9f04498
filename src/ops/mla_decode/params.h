#pragma once

#include <cstdint>

#include "core/call.h"
#include "core/views.h"
#include "solkern/mla_decode.h"

namespace solkern {

inline constexpr int64_t kMaxLatent = 512;
inline constexpr int64_t kMaxRotary = 64;

// The entries of kv_indices that a sequence owns, on the CPU.
struct PageList {
  Matrix entries;  // One row.
  int64_t count;
};

struct MlaDecodeParams {
  // A sequence's queries, of all its tokens: row r is head r % heads of token r / heads.
  int64_t rows() const { return query_tokens * heads; }

  // These two read the page table, so it must be in host memory.
  PageList pages_of(int64_t item) const {
    if (!args.kv_indptr)
      return {matrix_of(args.kv_indices, {item, kColumn}), last_size(args.kv_indices)};
    const int64_t begin = index_at(args.kv_indptr, item);
    return {matrix_of(args.kv_indices, {kColumn}).from(0, begin),
            index_at(args.kv_indptr, item + 1) - begin};
  }
  int64_t length_of(int64_t item) const {
    return args.kv_lens ? index_at(args.kv_lens, item) : pages_of(item).count * page_size;
  }

  const MlaDecodeArgs& args;
  // These four always have the axis of the query tokens.
  Tensor q_nope, q_pe, output, lse;
  int64_t batch;
  int64_t query_tokens;
  int64_t heads;
  int64_t latent;
  int64_t rotary;
  int64_t pages;
  int64_t page_size;
  float sm_scale;
};

template <Isa kIsa>
size_t mla_decode_cpu(const Call& call, const MlaDecodeParams& params);

}  // namespace solkern
