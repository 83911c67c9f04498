#include "checks/memory_access.h"

#include "checks/report.h"
#include "checks/traffic.h"
#include "execution/block.h"

namespace ptxsim {
namespace {

// Takes the window off a generic address.
Space resolve(uint64_t& address) {
  for (const Space space : {Space::shared, Space::local, Space::param}) {
    if (address >> 56 == window_of(space) >> 56) {
      address -= window_of(space);
      return space;
    }
  }
  return Space::global;
}

class Accessor {
 public:
  Accessor(Warp& warp, int bytes, Use use)
      : warp_(warp), block_(warp.block()), grid_(block_.grid()), bytes_(bytes), use_(use) {}

  std::byte* reach(int lane, Space space, uint64_t address, int used_bytes) const {
    std::byte* pointer = find(lane, space, address, used_bytes);
    if (pointer == nullptr) fail(Fault::out_of_bounds, lane, space, address);
    if ((address & (bytes_ - 1)) != 0) fail(Fault::misaligned, lane, space, address);
    if (space == Space::shared) {
      block_.races().check(warp_.thread(lane), warp_.pc(), use_,
                           static_cast<int64_t>(address) - kSharedStart, bytes_);
    }
    return pointer;
  }

 private:
  // Shared, local or parameter memory.
  std::span<std::byte> memory_of(Space space, int lane) const {
    if (space == Space::shared) return block_.shared_memory();
    if (space == Space::param) return grid_.parameters;
    return {warp_.local_memory(lane), static_cast<size_t>(grid_.kernel.local_bytes)};
  }

  static uint64_t offset_in(Space space, uint64_t address) {
    return space == Space::shared ? address - kSharedStart : address;
  }

  std::byte* find(int lane, Space space, uint64_t address, int used_bytes) const {
    if (window_of(space) == 0) return grid_.memory.find(address, used_bytes);
    const std::span<std::byte> memory = memory_of(space, lane);
    const uint64_t offset = offset_in(space, address);
    return offset < memory.size() && offset + used_bytes <= memory.size() ? &memory[offset]
                                                                          : nullptr;
  }

  [[noreturn]] void fail(Fault fault, int lane, Space space, uint64_t address) const {
    const char* name = space == Space::shared ? "shared" : "local";
    const std::string place =
        window_of(space) == 0
            ? grid_.memory.describe(address)
            : text("byte {} of {} bytes of {} memory",
                   static_cast<int64_t>(offset_in(space, address)), memory_of(space, lane).size(),
                   space == Space::param ? "parameter" : name);
    throw Stop(fault,
               text("a {}-byte {} at {}", bytes_, use_ == Use::read ? "read" : "write", place),
               lane);
  }

  Warp& warp_;
  Block& block_;
  Grid& grid_;
  int bytes_;
  Use use_;
};

}  // namespace

Lanes Address::evaluate(const Warp& warp) const {
  const uint64_t mask = is_32_bit ? UINT32_MAX : UINT64_MAX;
  Lanes addresses = warp.read(base);
  for (uint64_t& address : addresses) address = (address + offset) & mask;
  return addresses;
}

Pointers access(Warp& warp, Mask lanes, const Address& address, int bytes, Use use,
                const Lanes* used_bytes) {
  const Accessor accessor(warp, bytes, use);
  Lanes addresses = address.evaluate(warp);
  Pointers pointers;
  std::array<int, kWarpSize> widths;
  Mask global_lanes = 0;
  Mask shared_lanes = 0;
  for_each_lane(lanes, [&](int lane) {
    widths[lane] = used_bytes != nullptr ? static_cast<int>((*used_bytes)[lane]) : bytes;
    pointers[lane] = nullptr;
    if (widths[lane] == 0) return;
    const Space space = address.space == Space::generic ? resolve(addresses[lane]) : address.space;
    pointers[lane] = accessor.reach(lane, space, addresses[lane], widths[lane]);
    if (space == Space::global) global_lanes |= Mask{1} << lane;
    if (space == Space::shared) shared_lanes |= Mask{1} << lane;
  });
  if (global_lanes != 0)
    count_global(addresses, global_lanes, widths, use != Use::read, warp.counts());
  if (shared_lanes != 0) count_bank_conflicts(addresses, shared_lanes, bytes, warp.counts());
  return pointers;
}

}  // namespace ptxsim
