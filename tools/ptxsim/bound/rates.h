#pragma once

namespace ptxsim {

// What a real GPU does at best. H100's and B200's are measured or reported under load, and the
// others' follow from NVIDIA's data sheets.
struct Rates {
  static constexpr int kSchedulers = 4;  // Each issues one instruction in a clock.
  static constexpr double kFirstLaunchUs = 2.2;

  double megahertz;
  double memory_bytes_per_us;  // For the whole GPU. The rest are for a clock of a multiprocessor.
  double mma_sync_flops;
  double async_product_flops;  // wgmma or tcgen05
  double l2_bytes;
  double shared_bytes = 128;
  double special_functions = 16;
};

inline constexpr Rates kA100Rates = {1410, 1.555e6, 2048, 2048, 48};
inline constexpr Rates kRtx3090Rates = {1695, 0.936e6, 512, 512, 32};
inline constexpr Rates kH100Rates = {1750, 3.0e6, 2560, 4096, 32};
inline constexpr Rates kB200Rates = {1500, 5.3e6, 2048, 8192, 48};

}  // namespace ptxsim
