#include "core/call.h"

#include "core/fail.h"

namespace solkern {

std::byte* Call::aligned_workspace(size_t size) const {
  const Workspace supplied = workspace_.value_or(Workspace{});
  if (supplied.data == nullptr) {
    Buffer& own = context_.state().workspace;
    if (own.size() < size) {
      own = Buffer();  // Never hold both.
      own = Buffer(size);
    }
    return own.data();
  }
  if (supplied.size < size) {
    fail_argument("{}: workspace must have at least {} bytes, got {}", op_, size, supplied.size);
  }
  const auto address = reinterpret_cast<uintptr_t>(supplied.data);
  return static_cast<std::byte*>(supplied.data) + (-address % kCacheLine);
}

}  // namespace solkern
