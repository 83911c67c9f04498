#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/buffer.h"
#include "io/named_views.h"
#include "solkern/tensor.h"

namespace solkern::eval {

// A cheap way to give every element another value from the same distribution: in each run of
// `period` bytes, the first `bytes` go to the end.
struct Rotation {
  int64_t period = 0;
  int64_t bytes = 0;
};

// A contiguous tensor that owns its host memory. It starts uninitialised.
class HostTensor {
 public:
  HostTensor(DType dtype, const Extents& shape);

  MutableTensor view() const { return {data(), dtype_, shape_}; }
  std::byte* data() const { return memory_.data() + offset_; }
  int64_t elements() const { return elements_; }
  int64_t bytes() const { return elements_ * size_of(dtype_); }

  // Rounds to the dtype.
  void set(int64_t index, double value) const;
  // Makes every floating-point element NaN, so that one left unwritten shows.
  void poison() const;

  // Declares that only these entries of the first axis matter, so that a move copies only them.
  void keep_only(std::vector<int64_t> entries);
  // Moves the elements to this many bytes past the start of their memory, at most kLargestOffset.
  void move_to(int64_t offset, Rotation rotation = {});
  static constexpr int64_t kLargestOffset = 2048;
  // Of the bits that matter.
  size_t hash() const;

 private:
  // Where each run of `period` bytes that matters starts. A period of 0 gives the longest runs.
  std::vector<int64_t> starts_of_runs(int64_t& period) const;

  DType dtype_;
  Extents shape_;
  int64_t elements_;
  Buffer memory_;
  int64_t offset_ = 0;
  bool is_sparse_ = false;
  std::vector<int64_t> kept_;
};

using Tensors = std::map<std::string, HostTensor, std::less<>>;

Views views_of(const Tensors& tensors);

// Writes one element of any dtype, rounded to nearest.
void write_element(void* address, DType dtype, double value);

}  // namespace solkern::eval
