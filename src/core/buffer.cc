#include "core/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/arena.h"
#include "core/fail.h"

namespace solkern {

Buffer::Buffer(size_t size) : size_(size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = size >= kHugePage / 8 ? kHugePage : kCacheLine;
  const size_t pages = std::max<size_t>(size / alignment + (size % alignment != 0 ? 1 : 0), 1);
  const size_t bytes = pages * alignment;
  data_ = {static_cast<std::byte*>(std::aligned_alloc(alignment, bytes)),
           Free{alignment == kHugePage ? bytes : 0}};
  if (!data_) fail_system("out of memory: could not allocate {} bytes", size);
  if (alignment == kHugePage) madvise(data_.get(), bytes, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(std::byte* data) const {
  // malloc would keep the pages of a block of up to 32 MB for itself.
  if (huge_page_bytes > 0) madvise(data, huge_page_bytes, MADV_DONTNEED);
  std::free(data);
}

}  // namespace solkern
