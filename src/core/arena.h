#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"

namespace solkern {

inline constexpr int64_t kCacheLine = 64;

// Divides a workspace into aligned arrays. With no memory behind it, it only adds up their sizes,
// so the code that lays a workspace out is also the code that measures it.
class Arena {
 public:
  Arena() = default;
  explicit Arena(std::byte* aligned_memory, int64_t alignment = kCacheLine)
      : memory_(aligned_memory), alignment_(alignment) {}

  // An array of rows × columns elements.
  template <class T>
  T* take(int64_t rows, int64_t columns = 1) {
    std::byte* start = memory_ != nullptr ? memory_ + next_ : nullptr;
    // Saturates, so that an absurd request fails as too large and never wraps to a small one.
    int64_t count = 0;
    const bool overflowed = __builtin_mul_overflow(rows, columns, &count);
    const auto size = static_cast<int64_t>(sizeof(T));
    next_ = overflowed || count > (kTooLarge - next_) / size
                ? kTooLarge
                : round_up(next_ + count * size, alignment_);
    used_ = std::max(used_, next_);
    return reinterpret_cast<T*>(start);
  }

  // Later arrays take the place of those that were taken since the mark.
  int64_t mark() const { return next_; }
  void reuse_from(int64_t mark) { next_ = mark; }

  int64_t used() const { return used_; }

 private:
  static constexpr int64_t kTooLarge = int64_t{1} << 62;

  std::byte* memory_ = nullptr;
  int64_t alignment_ = kCacheLine;
  int64_t next_ = 0;
  int64_t used_ = 0;
};

// Several of one Scratch, such as one for each thread, where Scratch(arena, shape) takes its arrays
// from an arena.
template <class Scratch, class Shape>
class Replicas {
 public:
  Replicas(Arena& arena, int64_t count, const Shape& shape) : shape_(shape) {
    Arena one;
    static_cast<void>(Scratch(one, shape));
    bytes_each_ = one.used();
    memory_ = arena.take<std::byte>(count, bytes_each_);
  }

  Scratch operator[](int64_t index) const {
    Arena arena(memory_ + index * bytes_each_);
    return Scratch(arena, shape_);
  }

 private:
  Shape shape_;
  std::byte* memory_;
  int64_t bytes_each_;
};

}  // namespace solkern
