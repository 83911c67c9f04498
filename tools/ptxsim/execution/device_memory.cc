#include "execution/device_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "checks/report.h"
#include "execution/lanes.h"

namespace ptxsim {

DeviceMemory::DeviceMemory() {
  void* range =
      mmap(nullptr, kRange, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) throw std::bad_alloc();
  start_ = reinterpret_cast<uint64_t>(range);
  next_ = start_ + kGap;
}

uint64_t DeviceMemory::allocate(size_t size) {
  if (size >= kRange || !is_device_address(next_ + size + 2 * kGap)) throw std::bad_alloc();
  const uint64_t address = next_ + 256;
  Allocation allocation{size, {static_cast<std::byte*>(std::malloc(size)), std::free}};
  if (!allocation.bytes) throw std::bad_alloc();
  if (size <= INT32_MAX) std::memset(allocation.bytes.get(), kPoison, size);
  allocations_.emplace(address, std::move(allocation));
  next_ += (size / kGap + 2) * kGap;
  used_ += size;
  return address;
}

bool DeviceMemory::release(uint64_t address) {
  const auto allocation = allocations_.extract(address);
  if (allocation.empty()) return false;
  used_ -= allocation.mapped().size;
  recent_size_ = 0;
  return true;
}

void DeviceMemory::release_all() {
  while (!allocations_.empty()) release(allocations_.begin()->first);
}

std::byte* DeviceMemory::search(uint64_t address, size_t size) {
  auto allocation = allocations_.upper_bound(address);
  if (allocation == allocations_.begin()) return nullptr;
  auto& [start, found] = *--allocation;
  const uint64_t offset = address - start;
  if (offset >= found.size || size > found.size - offset) return nullptr;
  recent_address_ = start;
  recent_size_ = found.size;
  recent_bytes_ = found.bytes.get();
  return recent_bytes_ + offset;
}

DeviceMemory::Extent DeviceMemory::extent_at(uint64_t address) const {
  const auto& [start, found] = *std::prev(allocations_.upper_bound(address));
  return {start, found.size};
}

std::string DeviceMemory::describe(uint64_t address) const {
  if (!is_device_address(address)) return text("{:#x}, which is not device memory", address);
  auto nearest = allocations_.upper_bound(address + kGap / 2);
  if (nearest != allocations_.begin()) {
    const auto& [start, found] = *--nearest;
    if (address < start + found.size + kGap / 2) {
      return text("byte {} of an allocation of {} bytes", static_cast<int64_t>(address - start),
                  found.size);
    }
  }
  return text("{:#x}, which was freed or is far from any allocation", address);
}

}  // namespace ptxsim
