#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace ptxsim {

inline constexpr int kWarpSize = 32;

// One bit for each lane of a warp.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

// A register of any type, in every lane. Only as many low bits matter as the reader's type has.
using Lanes = std::array<uint64_t, kWarpSize>;

// Fresh registers and memory hold this in every byte: NaN in each float type, and −1 in integers.
inline constexpr unsigned char kPoison = 0xFF;
inline constexpr uint64_t kPoisonedValue = ~uint64_t{0};

constexpr bool has_lane(Mask lanes, int lane) { return (lanes >> lane & 1) != 0; }

template <class Visitor>
void for_each_lane(Mask lanes, Visitor visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
  }
}

}  // namespace ptxsim
