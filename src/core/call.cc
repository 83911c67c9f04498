#include "core/call.h"

#include "core/fail.h"

namespace solkern {

std::byte* Call::supplied_workspace(size_t size, int64_t alignment) const {
  const Workspace supplied = workspace_.value_or(Workspace{});
  if (supplied.data == nullptr) return nullptr;
  if (supplied.size < size) {
    fail_argument("{}: workspace must have at least {} bytes, got {}", op_, size, supplied.size);
  }
  const auto address = reinterpret_cast<uintptr_t>(supplied.data);
  return static_cast<std::byte*>(supplied.data) + (-address % alignment);
}

std::byte* Call::aligned_workspace(size_t size) const {
  if (std::byte* supplied = supplied_workspace(size, kCacheLine)) return supplied;
  Buffer& own = context_.state().workspace;
  if (own.size() < size) {
    own = Buffer();  // Never hold both.
    own = Buffer(size);
  }
  return own.data();
}

}  // namespace solkern
