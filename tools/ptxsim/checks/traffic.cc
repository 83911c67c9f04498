#include "checks/traffic.h"

#include <algorithm>

#include "checks/report.h"

namespace ptxsim {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

}  // namespace

void count_global(const Lanes& addresses, Mask lanes, const std::array<int, kWarpSize>& bytes,
                  bool writes, Counts& counts) {
  std::array<uint64_t, kWarpSize> sectors;
  std::array<uint32_t, kWarpSize> used_bytes;
  int count = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t sector = addresses[lane] / kSectorBytes;
    int i = count - 1;
    while (i >= 0 && sectors[i] != sector) --i;
    if (i < 0) {
      i = count++;
      sectors[i] = sector;
      used_bytes[i] = 0;
    }
    used_bytes[i] |= ((uint64_t{1} << bytes[lane]) - 1) << addresses[lane] % kSectorBytes;
  });
  int64_t& total = writes ? counts.global_bytes_written : counts.global_bytes_read;
  for (int i = 0; i < count; ++i) total += std::popcount(used_bytes[i]);
  counts.global_sectors += count;
}

// The hardware serves 128 bytes at a time: a whole warp of words, or a quarter of one at 16 bytes a
// lane. Within such a phase, different words in one bank each take a pass; one word is broadcast.
int64_t count_bank_conflicts(const Lanes& addresses, Mask lanes, int bytes, Counts& counts) {
  const int width = std::max(bytes, kBankBytes);
  const int phase_lanes = kBanks * kBankBytes / width;
  const Mask first_phase = kAllLanes >> (kWarpSize - phase_lanes);
  int64_t served = 0;
  for (int first = 0; first < kWarpSize; first += phase_lanes) {
    std::array<uint64_t, kWarpSize> seen;
    std::array<uint8_t, kBanks> passes{};
    int count = 0;
    int most = 1;
    for_each_lane(lanes & first_phase << first, [&](int lane) {
      const uint64_t unit = addresses[lane] / width;
      uint8_t& in_bank = passes[unit & (phase_lanes - 1)];
      if (in_bank > 0 && std::count(seen.begin(), seen.begin() + count, unit) > 0) return;
      seen[count++] = unit;
      most = std::max<int>(most, ++in_bank);
    });
    counts.bank_conflicts += most - 1;
    served += most > 1 ? most * kBanks * kBankBytes : count * width;
  }
  return served;
}

double Counts::sector_efficiency() const {
  if (global_sectors == 0) return 1;
  return static_cast<double>(global_bytes_read + global_bytes_written) /
         static_cast<double>(global_sectors * kSectorBytes);
}

Counts& Counts::operator+=(const Counts& other) {
  for (const auto count :
       {&Counts::warp_instructions, &Counts::global_bytes_read, &Counts::global_bytes_written,
        &Counts::global_sectors, &Counts::bank_conflicts, &Counts::tensor_core_instructions,
        &Counts::tensor_core_flops, &Counts::special_function_operations}) {
    this->*count += other.*count;
  }
  return *this;
}

std::string Counts::text() const {
  return ptxsim::text(
      "{} warp instructions, {} bytes read, {} written, {:.1f}% of sectors, {} bank conflicts, {} "
      "tensor-core instructions ({} FLOP), {} special functions",
      warp_instructions, global_bytes_read, global_bytes_written, 100 * sector_efficiency(),
      bank_conflicts, tensor_core_instructions, tensor_core_flops, special_function_operations);
}

}  // namespace ptxsim
