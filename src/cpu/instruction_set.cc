#include "core/instruction_set.h"

#include <hwy/targets.h>

#include <array>

#include "core/fail.h"
#include "solkern/context.h"

namespace solkern {
namespace {

struct InstructionSet {
  Isa isa;
  std::string_view name;
  int64_t highway_targets;  // Any of these can run it.
};

constexpr std::array kInstructionSets = {
#if defined(__x86_64__)
    // Highway names the same features after Zen 4 on AMD and after Sapphire Rapids on Intel.
    InstructionSet{Isa::avx512_bf16, "avx512_bf16", HWY_AVX3_ZEN4 | HWY_AVX3_SPR},
    InstructionSet{Isa::avx512, "avx512", HWY_AVX3},
    InstructionSet{Isa::avx2, "avx2", HWY_AVX2},
    InstructionSet{Isa::sse2, "sse2", HWY_SSE2},
#else
    InstructionSet{Isa::neon, "neon", HWY_NEON_WITHOUT_AES},
#endif
};

bool is_supported(const InstructionSet& set) {
  static const int64_t supported = hwy::SupportedTargets();
  return (supported & set.highway_targets) != 0;
}

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : kInstructionSets) {
    if (is_supported(set)) names.emplace_back(set.name);
  }
  return names;
}

std::string_view to_string(Isa isa) { return kInstructionSets.at(static_cast<size_t>(isa)).name; }

Isa choose_instruction_set(std::string_view name) {
  for (const InstructionSet& set : kInstructionSets) {
    if (is_supported(set) && (name.empty() || name == set.name)) return set.isa;
  }
  fail_argument("the instruction set must be one that this machine has ({}), got {:?}",
                join(cpu_instruction_sets()), name);
}

}  // namespace solkern
