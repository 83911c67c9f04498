#include "checks/memory_access.h"

#include "checks/report.h"
#include "checks/traffic.h"
#include "execution/cluster.h"

namespace ptxsim {
namespace {

// Takes the window off a generic address.
Space resolve(Space named, uint64_t& address) {
  if (named != Space::generic) return named == Space::cluster ? Space::shared : named;
  for (const Space space : {Space::shared, Space::local, Space::param}) {
    if (address >> 56 == window_of(space) >> 56) {
      address -= window_of(space);
      return space;
    }
  }
  return Space::global;
}

uint64_t shared_offset(uint64_t address) {
  return address % (uint64_t{1} << kRankShift) - kSharedStart;
}

Block& owner_of(Warp& warp, Space named, uint64_t address) {
  Block& own = warp.block();
  const uint64_t rank = address >> kRankShift;
  if (rank == static_cast<uint64_t>(own.rank())) return own;
  if (named == Space::shared) {
    throw Stop(Fault::out_of_bounds,
               text("the shared address {:#x} is not in this block", address));
  }
  return own.cluster().block(rank);
}

class Accessor {
 public:
  Accessor(Warp& warp, int bytes, Use use)
      : warp_(warp), owner_(&warp.block()), grid_(owner_->grid()), bytes_(bytes), use_(use) {}

  // `named` is the space that the instruction names.
  std::byte* reach(int lane, Space named, Space space, uint64_t address, int used_bytes) {
    if (space == Space::shared) owner_ = &owner_of(warp_, named, address);
    std::byte* pointer = find(lane, space, address, used_bytes);
    if (pointer == nullptr) fail(Fault::out_of_bounds, lane, space, address);
    if ((address & (bytes_ - 1)) != 0) fail(Fault::misaligned, lane, space, address);
    if (space == Space::shared) {
      owner_->races().check(warp_.thread_number(lane), warp_.pc(), use_,
                            owner_->watched(static_cast<int64_t>(offset_in(space, address))),
                            bytes_);
    } else if (space == Space::global && grid_.order != nullptr) {
      grid_.order->note(address, used_bytes, use_ != Use::read, warp_.follows_earlier_launch());
    }
    return pointer;
  }

 private:
  // Shared, local or parameter memory.
  std::span<std::byte> memory_of(Space space, int lane) const {
    if (space == Space::shared) return owner_->shared_memory();
    if (space == Space::param) return grid_.parameters;
    return {warp_.local_memory(lane), static_cast<size_t>(grid_.kernel.local_bytes)};
  }

  static uint64_t offset_in(Space space, uint64_t address) {
    return space == Space::shared ? shared_offset(address) : address;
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
  Block* owner_;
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

SharedPlace SharedPlace::at(Warp& warp, int lane, const Address& address, int64_t bytes,
                            int alignment) {
  return at(warp, address.space, address.evaluate(warp)[lane], bytes, alignment);
}

SharedPlace SharedPlace::at(Warp& warp, Space space, uint64_t address, int64_t bytes,
                            int alignment) {
  if (resolve(space, address) != Space::shared)
    throw Stop(Fault::out_of_bounds, "the address is not in shared memory");
  Block& owner = owner_of(warp, space, address);
  const auto offset = static_cast<int64_t>(shared_offset(address));
  const int64_t size = std::ssize(owner.shared_memory());
  const bool is_inside = offset >= 0 && offset + bytes <= size;
  if (is_inside && address % alignment == 0) return {&owner, offset};
  throw Stop(is_inside ? Fault::misaligned : Fault::out_of_bounds,
             text("{} bytes, aligned to {}, at byte {} of {} bytes of shared memory", bytes,
                  alignment, offset, size));
}

SharedPlace SharedPlace::in_block(uint64_t rank) const {
  return {&block->cluster().block(rank), offset};
}
std::byte* SharedPlace::pointer() const { return block->shared_memory().data() + offset; }
int64_t SharedPlace::watched() const { return block->watched(offset); }

Pointers access(Warp& warp, Mask lanes, const Address& address, int bytes, Use use,
                const Lanes* used_bytes) {
  Accessor accessor(warp, bytes, use);
  Lanes addresses = address.evaluate(warp);
  Pointers pointers;
  std::array<int, kWarpSize> widths;
  Mask global_lanes = 0;
  Mask shared_lanes = 0;
  for_each_lane(lanes, [&](int lane) {
    widths[lane] = used_bytes != nullptr ? static_cast<int>((*used_bytes)[lane]) : bytes;
    pointers[lane] = nullptr;
    if (widths[lane] == 0) return;
    const Space space = resolve(address.space, addresses[lane]);
    pointers[lane] = accessor.reach(lane, address.space, space, addresses[lane], widths[lane]);
    if (space == Space::global) global_lanes |= Mask{1} << lane;
    if (space == Space::shared) shared_lanes |= Mask{1} << lane;
  });
  if (global_lanes != 0)
    count_global(addresses, global_lanes, widths, use != Use::read, warp.counts());
  if (shared_lanes != 0) {
    warp.block().work().shared_bytes +=
        count_bank_conflicts(addresses, shared_lanes, bytes, warp.counts());
  }
  if (LaunchMeter* meter = warp.block().grid().meter) {
    using enum LaunchMeter::Access;
    const bool is_16_byte_copy = used_bytes != nullptr && bytes == 16;
    const auto kind = use != Use::read ? store : is_16_byte_copy ? load_past_l1 : load;
    uint64_t previous = 0;
    for_each_lane(global_lanes, [&](int lane) {
      if (addresses[lane] != previous)
        meter->note_global(warp, addresses[lane], widths[lane], kind);
      previous = addresses[lane];
    });
  }
  return pointers;
}

}  // namespace ptxsim
