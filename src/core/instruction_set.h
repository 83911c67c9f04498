#pragma once

#include <string_view>

namespace solkern {

// The instruction sets that the CPU kernels are compiled for, fastest first. cmake/Sources.cmake
// has the same list.
enum class Isa {
#if defined(__x86_64__)
  avx512_bf16,
  avx512,
  avx2,
  sse2,
#else
  neon,
#endif
};

// Calls `visit.template operator()<isa>()`: the step from a run-time choice to its kernels.
template <class Visitor>
decltype(auto) dispatch([[maybe_unused]] Isa isa, Visitor visit) {
#if defined(__x86_64__)
  if (isa == Isa::avx512_bf16) return visit.template operator()<Isa::avx512_bf16>();
  if (isa == Isa::avx512) return visit.template operator()<Isa::avx512>();
  if (isa == Isa::avx2) return visit.template operator()<Isa::avx2>();
  return visit.template operator()<Isa::sse2>();
#else
  return visit.template operator()<Isa::neon>();
#endif
}

std::string_view to_string(Isa isa);

// The one with this name, or the fastest if the name is empty. Throws if this machine lacks it.
Isa choose_instruction_set(std::string_view name);

}  // namespace solkern
