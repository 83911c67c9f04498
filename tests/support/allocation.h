#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace solkern::test {

// A far tensor's pieces are a multiple of this many bytes apart.
inline constexpr int64_t kFarLane = int64_t{1} << 21;

// The host memory behind a test's tensor: one piece, or several that lie far apart.
struct Allocation {
  int64_t span() const { return (pieces - 1) * pitch + piece_bytes; }

  std::shared_ptr<std::byte> memory;
  int64_t piece_bytes;
  int64_t pieces = 1;
  int64_t pitch = 0;
};

}  // namespace solkern::test
