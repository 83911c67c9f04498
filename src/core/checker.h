#pragma once

#include <cstdint>
#include <string_view>

#include "core/dtype.h"
#include "core/fail.h"
#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// An argument's name in messages, such as "q" or "cross_attention.key.bias".
struct ArgumentName {
  ArgumentName(const char* own_name) : name(own_name) {}
  ArgumentName(const ArgumentName* owner_name, const char* own_name)
      : owner(owner_name), name(own_name) {}

  std::string text() const { return owner != nullptr ? owner->text() + "." + name : name; }

  const ArgumentName* owner = nullptr;
  const char* name;
};

// The dtypes that an argument may have.
class DTypes {
 public:
  constexpr DTypes(DType dtype) : bits_(1U << static_cast<unsigned>(dtype)) {}
  constexpr DTypes operator|(DTypes other) const {
    other.bits_ |= bits_;
    return other;
  }
  constexpr bool contains(DType dtype) const { return (bits_ & DTypes(dtype).bits_) != 0; }
  std::string text() const;

 private:
  unsigned bits_;
};

static_assert(kDTypeCount == 7, "decide which of these sets take the new dtype");
inline constexpr DTypes kHalves = DTypes(DType::float16) | DType::bfloat16;
inline constexpr DTypes kFloats = kHalves | DType::float32;
inline constexpr DTypes kIndices = DTypes(DType::int32) | DType::int64;

// In an expected shape, matches any size.
inline constexpr int64_t kAny = -1;

// Checks one call's arguments. A message reads "op: argument must <expected>, got <what came>".
class Checker {
 public:
  Checker(const char* op, const Context& context) : op_(op), context_(context) {}

  const Context& context() const { return context_; }
  bool is_on_cuda() const { return context_.device().kind == DeviceKind::cuda; }
  // For operands that are multiplied as they come, which tensor cores do only in 16 bits.
  DTypes operand_dtypes() const { return is_on_cuda() ? kHalves : kFloats; }

  void input(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
             const Extents& expected) const;
  void output(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
              const Extents& expected) const;
  void optional_input(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
                      const Extents& expected) const {
    if (tensor) input(name, tensor, dtypes, expected);
  }
  void optional_output(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
                       const Extents& expected) const {
    if (tensor) output(name, tensor, dtypes, expected);
  }

  void dtype(const ArgumentName& name, DType actual, DTypes expected) const;
  void shape(const ArgumentName& name, const Extents& actual, const Extents& expected) const;
  void range(const ArgumentName& name, int64_t value, int64_t low, int64_t high) const;
  void multiple(const char* name, int64_t value, const char* divisor_name, int64_t divisor) const;
  // Reads the indices, so they must be in host memory.
  void never_falls(const char* name, const Tensor& indices) const;

  template <class... Args>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> format,
                                                   const Args&... args) const {
    fail_argument("{}: {}", op_, format_text(format, args...));
  }

 private:
  const char* op_;
  const Context& context_;
};

// A shape of the tensor's rank (at least 1) that matches any sizes.
Extents any_shape_like(const Tensor& tensor);

}  // namespace solkern
