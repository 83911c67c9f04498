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
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, pages * alignment)));
  if (!data_) fail_system("out of memory: could not allocate {} bytes", size);
  if (alignment == kHugePage) madvise(data_.get(), pages * alignment, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(std::byte* data) const { std::free(data); }

}  // namespace solkern
