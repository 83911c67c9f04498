#pragma once

#include <optional>

#include "core/instruction_set.h"
#include "core/packed_weight.h"
#include "solkern/linear.h"

namespace solkern::cpu {

#if defined(__x86_64__)
constexpr bool has_bfloat16_dot(Isa isa) { return isa == Isa::avx512_bf16; }
// Whether int16 products outrun float32 ones. Without VNNI, AVX-512 has no port to spare for the
// addition that follows each multiplication. So its int16 code assumes VNNI, and needs this to
// hold.
inline bool has_fast_int16_dot(Isa isa) {
  return isa != Isa::avx512 || __builtin_cpu_supports("avx512vnni");
}
#else
constexpr bool has_bfloat16_dot(Isa /*isa*/) { return false; }
constexpr bool has_fast_int16_dot(Isa /*isa*/) { return false; }
#endif

// Whether products may use scaled int16, which is about as accurate as TF32.
inline bool allows_int16(Isa isa, DType dtype, std::optional<Precision> precision) {
  return has_fast_int16_dot(isa) &&
         (precision ? *precision == Precision::high : dtype != DType::float32);
}

inline Arithmetic linear_arithmetic(Isa isa, DType dtype, std::optional<Precision> precision) {
  if (dtype == DType::bfloat16 && has_bfloat16_dot(isa)) return Arithmetic::bfloat16;
  return allows_int16(isa, dtype, precision) ? Arithmetic::int16 : Arithmetic::float32;
}

// A packed 16-bit weight serves every precision, so it is laid out for the fastest.
inline Arithmetic packed_arithmetic(Isa isa, DType dtype, Precision precision) {
  return linear_arithmetic(isa, dtype, dtype == DType::float32 ? precision : Precision::high);
}

}  // namespace solkern::cpu
