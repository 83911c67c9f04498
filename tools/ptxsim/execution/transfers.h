// The hardware's own reads and writes of shared memory, which outlast their instruction.
#pragma once

#include <span>

#include "checks/memory_access.h"

namespace ptxsim {

// Poisons the place, until the bytes land at a test of the barrier.
void start_transfer(Warp& warp, int lane, std::span<const std::byte> bytes, const SharedPlace& to,
                    const SharedPlace& barrier);

// Nothing may write these bytes until the completion has been called.
Completion start_reading(Warp& warp, int lane, const SharedPlace& from, int bytes);

// Where the hardware keeps the byte that would be at this shared offset. Within rows of `row_bytes`
// (32, 64 or 128), pieces of 16 bytes are permuted by the address's higher bits. 16 means no
// swizzle.
constexpr int64_t swizzled(int64_t offset, int64_t row_bytes) {
  return offset ^ (offset >> 3 & (row_bytes - 16));
}
static_assert(kSharedStart % 1024 == 0, "so that offsets swizzle as addresses do");

}  // namespace ptxsim
