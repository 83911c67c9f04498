#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <unordered_map>

namespace ptxsim {

// A set of 32-byte sectors of global memory.
class Footprint {
 public:
  // Returns the bytes of the sectors that it did not hold.
  int64_t add(uint64_t address, int64_t bytes) {
    int64_t added = 0;
    const uint64_t end = (address + bytes + kSectorBytes - 1) / kSectorBytes;
    for (uint64_t sector = address / kSectorBytes; sector < end;) {
      const uint64_t count = std::min(end - sector, kSectorsInPage - sector % kSectorsInPage);
      const uint64_t wanted = UINT64_MAX >> (kSectorsInPage - count) << sector % kSectorsInPage;
      uint64_t& held = pages_[sector / kSectorsInPage];
      added += std::popcount(wanted & ~held);
      held |= wanted;
      sector += count;
    }
    return added * kSectorBytes;
  }

  // Calls visit(address, bytes) for groups of sectors that lie in one allocation.
  template <class Visitor>
  void for_each_group(Visitor visit) const {
    for (const auto& [page, held] : pages_) {
      visit((page * kSectorsInPage + std::countr_zero(held)) * kSectorBytes,
            std::popcount(held) * kSectorBytes);
    }
  }

 private:
  static constexpr int64_t kSectorBytes = 32;
  static constexpr uint64_t kSectorsInPage = 64;

  std::unordered_map<uint64_t, uint64_t> pages_;  // A bit for each sector.
};

}  // namespace ptxsim
