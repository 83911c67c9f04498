#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace ptxsim {

// Device addresses lie in a range that the host cannot touch, and their bytes are kept elsewhere.
// Allocations are far apart and addresses are never reused, so a stray access finds nothing.
class DeviceMemory {
 public:
  DeviceMemory();

  // Aligned to 256 bytes but to no more. It is poisoned unless it is 2 GiB or larger: such a one
  // takes host memory only where it is used.
  uint64_t allocate(size_t size);
  // Returns false unless an allocation starts here.
  bool release(uint64_t address);
  void release_all();
  size_t used() const { return used_; }

  bool is_device_address(uint64_t address) const { return address - start_ < kRange; }

  // Null unless one allocation holds all of these bytes.
  std::byte* find(uint64_t address, size_t size) {
    const uint64_t offset = address - recent_address_;
    if (offset < recent_size_ && size <= recent_size_ - offset) return recent_bytes_ + offset;
    return search(address, size);
  }

  struct Extent {
    uint64_t start;
    size_t size;
    bool operator<(const Extent& other) const { return start < other.start; }
  };
  // Of the allocation that holds this address.
  Extent extent_at(uint64_t address) const;

  // "byte 4096 of an allocation of 4096 bytes"
  std::string describe(uint64_t address) const;

 private:
  static constexpr uint64_t kRange = uint64_t{1} << 42;
  static constexpr uint64_t kGap = uint64_t{1} << 20;

  struct Allocation {
    size_t size;
    std::unique_ptr<std::byte, void (*)(void*)> bytes;
  };

  std::byte* search(uint64_t address, size_t size);

  uint64_t start_;
  uint64_t next_;
  size_t used_ = 0;
  std::map<uint64_t, Allocation> allocations_;
  uint64_t recent_address_ = 0;
  size_t recent_size_ = 0;
  std::byte* recent_bytes_ = nullptr;
};

}  // namespace ptxsim
