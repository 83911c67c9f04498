#pragma once

#include <cstring>

#include "execution/block.h"
#include "instructions/decoder.h"

namespace ptxsim {

// The simulator has no caches.
inline void take_cache_hints(Decoder& decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take_any({"L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.take_any({"L2::64B", "L2::128B", "L2::256B"});
}

// Every write is seen by all threads at once, which satisfies any order. Returns whether the access
// asks for one, as a spin loop's must.
inline bool take_ordering(Decoder& decoder) {
  decoder.take_any({"cta", "cluster", "gpu", "sys"});
  return !decoder.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}).empty();
}

inline uint64_t read_bytes(const std::byte* from, int bytes) {
  uint64_t value = 0;
  if (bytes == 4) {
    std::memcpy(&value, from, 4);  // The usual size, without a call.
  } else {
    std::memcpy(&value, from, std::min(bytes, 8));  // Only opaque 128-bit values are known.
  }
  return value;
}

// Only a change is progress: a failed compare-and-swap must not look like it.
inline void write_bytes(Warp& warp, std::byte* to, uint64_t value, int bytes) {
  if (std::memcmp(to, &value, bytes) == 0) return;
  std::memcpy(to, &value, bytes);
  ++warp.block().grid().progress;
}

}  // namespace ptxsim
