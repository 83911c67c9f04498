// Lists the segments of a call with seq_idx. A part, which lasts until seq_idx changes, gets the
// bits that it would alone, so a long one is split by its own length. Short parts stay together,
// and the scan resets its state between them.
//
// One block does it all, with a warp for each sequence. The order of the list changes no result.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "ops/ssd_scan/cuda/task.cuh"

namespace solkern::cuda::scan {

inline constexpr int kListThreads = 512;

struct ListSizes {
  unsigned numbers;
  unsigned places;
};

class PartLister {
 public:
  SOLKERN_DEVICE PartLister(const SsdScanCall& p, ListSizes& sizes, unsigned n)
      : p_(p),
        sizes_(sizes),
        n_(n),
        sequence_(TokenRange::of_sequence(p.cu_seqlens, p.tokens, n)),
        listed_(sequence_.start),
        part_(sequence_.start) {}

  // A part that lies within a window is short, so only a window's first and last change matter.
  SOLKERN_DEVICE void run() {
    for (int64_t window = sequence_.start + 1; window < sequence_.end(); window += kWindow) {
      RawIndex before[kInLane];
      RawIndex own[kInLane];
      SOLKERN_UNROLL
      for (int i = 0; i < kInLane; ++i) {
        const int64_t token = window + kWarpSize * i + lane_index();
        before[i] =
            RawIndex::load_if(token < sequence_.end(), p_.seq_idx, sequence_.item, token - 1);
        own[i] = RawIndex::load_if(token < sequence_.end(), p_.seq_idx, sequence_.item, token);
      }
      int first = kWindow;
      int last = 0;
      SOLKERN_UNROLL
      for (int i = 0; i < kInLane; ++i) {
        const int changes = __ballot_sync(kAllLanes, own[i].value() != before[i].value());
        if (changes == 0) continue;
        first = min(first, kWarpSize * i + __ffs(changes) - 1);
        last = kWarpSize * (i + 1) - 1 - __clz(changes);
      }
      if (first == kWindow) continue;
      end_part(window + first);
      part_ = window + last;
    }
    end_part(sequence_.end());
    if (listed_ < sequence_.end() || sequence_.length == 0) list_until(sequence_.end(), 1);
  }

 private:
  static constexpr int kInLane = 16;
  static constexpr int kWindow = kInLane * kWarpSize;

  SOLKERN_DEVICE void end_part(int64_t end) {
    const int count = p_.split.segmentation.rule.segments_of(end - part_);
    if (count == 1) return;
    if (listed_ < part_) list_until(part_, 1);
    list_until(end, count);
  }

  SOLKERN_DEVICE void list_until(int64_t end, unsigned count) {
    const auto take = [](unsigned& size, unsigned more) {
      return __shfl_sync(kAllLanes, lane_index() == 0 ? atomicAdd(&size, more) : 0, 0);
    };
    const unsigned number = take(sizes_.numbers, count);
    const unsigned place = take(sizes_.places, count > 1 ? count : 0);
    for (unsigned i = lane_index(); i < count; i += kWarpSize) {
      const ScanSegment segment{{{sequence_.item, listed_, end - listed_}, n_, i, count, place},
                                listed_ == sequence_.start,
                                end == sequence_.end()};
      p_.split.by_number[number + i] = segment;
      if (count > 1) p_.split.by_place[place + i] = segment;
    }
    listed_ = end;
  }

  const SsdScanCall& p_;
  ListSizes& sizes_;
  unsigned n_;
  TokenRange sequence_;
  int64_t listed_;  // The first token that is in no segment yet.
  int64_t part_;    // Where the current part began.
};

static __global__ void __launch_bounds__(kListThreads, 1)
    ssd_list_parts(const __grid_constant__ SsdScanCall p) {
  __shared__ ListSizes sizes;
  follow_earlier_launch();
  if (thread_index() == 0) sizes = {};
  // Sequences that overlap could overflow the list. The output of such a call is NaN anyway.
  bool overlaps = false;
  for (int64_t n = lane_index(); p.cu_seqlens.data != nullptr && n < p.sequences; n += kWarpSize)
    overlaps |= load_index(p.cu_seqlens, n) > load_index(p.cu_seqlens, n + 1);
  __syncthreads();
  if (__any_sync(kAllLanes, overlaps) == 0) {
    for (int64_t n = warp_index(); n < p.sequences; n += kListThreads / kWarpSize)
      PartLister(p, sizes, n).run();
  }
  __syncthreads();
  const Segmentation& all = p.split.segmentation;
  for (int64_t i = sizes.numbers + threadIdx.x; i < all.numbers; i += kListThreads)
    p.split.by_number[i] = {};
  for (int64_t i = sizes.places + threadIdx.x; i < all.places; i += kListThreads)
    p.split.by_place[i] = {};
}

}  // namespace solkern::cuda::scan
