// Products that some CPUs have and that no kernel uses. A share of the peak must count them too.
#include "timing/peaks.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace solkern::eval {
namespace {

constexpr int kRounds = 1024;

#if defined(__x86_64__)
struct Features {
  Features() {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
    amx_bfloat16 =
        (edx >> 22 & 1) != 0 && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
    __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
    amx_float16 = amx_bfloat16 && (eax >> 21 & 1) != 0;
    avx_vnni = (eax >> 4 & 1) != 0 && __builtin_cpu_supports("avx2");
  }

  bool amx_bfloat16;
  bool amx_float16;
  bool avx_vnni;
};

// AMX multiplies float16 at bfloat16's rate.
double multiply_tiles() {
  struct alignas(64) {
    uint8_t palette[16] = {1};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } const shapes;
  asm volatile("ldtilecfg %0" : : "m"(shapes));
  for (int i = 0; i < kRounds; ++i)
    asm volatile(".irp sum,0,1,2,3,4,5\n\ttdpbf16ps %%tmm7, %%tmm6, %%tmm\\sum\n\t.endr" : :);
  asm volatile("tilerelease");
  return 2.0 * 16 * 16 * 32 * 6 * kRounds;
}

double multiply_with_avx_vnni() {
  for (int i = 0; i < kRounds; ++i) {
    asm volatile(
        ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n\t"
        "%{vex%} vpdpwssd %%ymm15, %%ymm14, %%ymm\\sum\n\t.endr"
        :
        :
        : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
          "xmm11");
  }
  asm volatile("vzeroupper");
  return 2.0 * 16 * 12 * kRounds;
}
#else
double multiply_matrices() {
  for (int i = 0; i < kRounds; ++i) {
    asm volatile(
        ".arch armv8.2-a+bf16\n\t.irp sum,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
        "bfmmla v\\sum\\().4s, v0.8h, v1.8h\n\t.endr"
        :
        :
        : "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28",
          "v29", "v30", "v31");
  }
  return 2.0 * 16 * 16 * kRounds;
}
#endif

}  // namespace

std::vector<PeakLoop> unused_peak_loops(bool allows_bfloat16) {
  std::vector<PeakLoop> loops;
#if defined(__x86_64__)
  static const Features features;
  if (allows_bfloat16 ? features.amx_bfloat16 : features.amx_float16)
    loops.emplace_back(multiply_tiles);
  if (features.avx_vnni) loops.emplace_back(multiply_with_avx_vnni);
#else
  if (allows_bfloat16 && (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0)
    loops.emplace_back(multiply_matrices);
#endif
  return loops;
}

}  // namespace solkern::eval
