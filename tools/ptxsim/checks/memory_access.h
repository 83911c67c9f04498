// The one way from an instruction to memory. Every access is checked and counted here.
#pragma once

#include <array>
#include <cstddef>

#include "checks/race_detector.h"
#include "execution/warp.h"

namespace ptxsim {

// A generic address is an address within a space, plus the space's window.
constexpr uint64_t window_of(Space space) {
  if (space == Space::cluster) space = Space::shared;
  const bool is_flat =
      space == Space::generic || space == Space::global || space == Space::constant;
  return is_flat ? 0 : static_cast<uint64_t>(space) << 56;
}

// An operand [base + offset].
struct Address {
  Lanes evaluate(const Warp& warp) const;

  Space space;
  Slot base;
  int64_t offset;
  bool is_32_bit;
};

using Pointers = std::array<std::byte*, kWarpSize>;

// A byte of some block's shared memory.
struct SharedPlace {
  // Throws a Stop unless that many bytes are there, with this alignment, and the space reaches
  // them.
  static SharedPlace at(Warp& warp, int lane, const Address& address, int64_t bytes, int alignment);
  static SharedPlace at(Warp& warp, Space space, uint64_t address, int64_t bytes, int alignment);

  // The same place in another block of the cluster.
  SharedPlace in_block(uint64_t rank) const;
  SharedPlace operator+(int64_t bytes) const { return {block, offset + bytes}; }
  std::byte* pointer() const;
  int64_t watched() const;

  Block* block;
  int64_t offset;
};

// Where the host keeps each lane's `bytes`. Throws a Stop unless they are aligned, in bounds and
// free of races. If `used_bytes` is given, each lane touches only that many of them.
Pointers access(Warp& warp, Mask lanes, const Address& address, int bytes, Use use,
                const Lanes* used_bytes = nullptr);

}  // namespace ptxsim
