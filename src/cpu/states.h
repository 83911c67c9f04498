// What the recurrent ops share in moving states to and from a pool.
#pragma once

#include <hwy/cache_control.h>

#include "core/state_pool.h"
#include "cpu/convert.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Whether a kernel can work on the caller's state where it lies.
inline bool is_float_rows(const Matrix& state, int64_t columns) {
  return state.data != nullptr && state.dtype == DType::float32 && state.has_contiguous_rows() &&
         columns % kLanes == 0;
}

// Where an update leaves a state's rows: in `held`, from which the next token reads them, and in
// the caller's slot. A slot that the call has not read is written past the caches, since a plain
// store would first fetch its old bytes.
class StateTarget {
 public:
  // `source` is the state that the sequence started from. Both it and `slot` may be null.
  StateTarget(const Matrix& source, const Matrix& slot, const Matrix& scratch, int64_t columns) {
    const bool is_direct = is_float_rows(slot, columns);
    const auto offsets =
        reinterpret_cast<intptr_t>(slot.data) | slot.row_bytes | columns * slot.column_bytes;
    const bool is_in_place = is_direct && slot.data == source.data;
    held_ = is_in_place ? slot : scratch;
    if (!is_in_place) (is_direct && offsets % kCacheLine == 0 ? streamed_ : copied_) = slot;
  }

  const Matrix& held() const { return held_; }

  HWY_INLINE void put(Vector vector, int64_t row, int64_t column) const {
    store(vector, reinterpret_cast<float*>(held_.address(row)) + column);
    if (streamed_.data != nullptr)
      hn::Stream(vector, kFloat, reinterpret_cast<float*>(streamed_.address(row)) + column);
  }

  void finish(int64_t rows, int64_t columns) const {
    if (streamed_.data != nullptr) hwy::FlushStream();
    if (copied_.data == nullptr) return;
    store_rows(reinterpret_cast<const float*>(held_.data), held_.row_bytes / held_.column_bytes,
               rows, columns, copied_);
  }

 private:
  Matrix held_;
  Matrix streamed_;
  Matrix copied_;
};

// Brings the next task's state into L2 at an even pace, so that memory is busy while this task
// computes.
class StateLookahead {
 public:
  StateLookahead() = default;
  // Only a dense state is fetched.
  StateLookahead(const Matrix& state, int64_t rows, int64_t columns) {
    if (!state.has_contiguous_rows() || state.row_bytes != columns * state.column_bytes) return;
    at_ = state.data;
    end_ = at_ + rows * state.row_bytes;
  }

  HWY_INLINE void fetch_lines(int64_t lines) {
    for (; lines > 0 && at_ < end_; --lines, at_ += kCacheLine) prefetch<Cache::l2>(at_);
  }

 private:
  const std::byte* at_ = nullptr;
  const std::byte* end_ = nullptr;
};

// Zeroes the output of tokens [begin, end) along `axis`.
inline void zero_tokens(const Tensor& output, int axis, int64_t begin, int64_t end) {
  if (begin >= end) return;
  constexpr int64_t kPiece = 256;
  const float zeros[kPiece] = {};
  const Tensor tokens = output.sliced(axis, begin, end);
  for (int64_t row = 0; row < row_count(tokens); ++row) {
    for (int64_t column = 0; column < last_size(tokens); column += kPiece) {
      store_row(zeros, std::min(kPiece, last_size(tokens) - column),
                row_of(tokens, row).from(0, column));
    }
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
