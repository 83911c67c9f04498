#pragma once

#include <cstddef>
#include <memory>

namespace solkern {

// Uninitialised host memory, aligned to a cache line. Large buffers ask for huge pages.
class Buffer {
 public:
  Buffer() = default;
  // Throws an ErrorKind::system error if the memory cannot be had.
  explicit Buffer(size_t size);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }

 private:
  struct Free {
    void operator()(std::byte* data) const;

    size_t huge_page_bytes;
  };

  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

}  // namespace solkern
