// Cuts a sequence into chunks, and works out each chunk's factors from dt.
#pragma once

#include "cuda/tile/activations.cuh"
#include "cuda/tile/decay.cuh"
#include "cuda/tile/raw_elements.cuh"
#include "cuda/tile/state_tile.cuh"
#include "ops/ssd_scan/cuda/kernels.h"

namespace solkern::cuda::scan {

inline constexpr int kChunk = 64;
inline constexpr int kTokensInLane = kChunk / kWarpSize;  // Tokens lane and lane + 32.

struct Chunk {
  int64_t start;
  int length;   // 0 after the last.
  bool resets;  // The state is zero at its start.
};

// A chunk's dt, loaded but not yet converted.
struct RawSteps {
  SOLKERN_DEVICE RawSteps(const SsdScanCall& p, int64_t item, const Chunk& chunk, unsigned head) {
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      const int token = kWarpSize * i + lane_index();
      dt[i] = RawFloat::load_if(token < chunk.length, p.dt, item, chunk.start + token, head);
    }
  }

  RawFloat dt[kTokensInLane];
};

// A chunk also ends where seq_idx changes, so that each part gets the bits that it would alone.
// seq_idx is read one chunk ahead of its use.
class ChunkCutter {
 public:
  SOLKERN_DEVICE ChunkCutter(const SsdScanCall& p, const TokenRange& tokens)
      : p_(p), item_(tokens.item), start_(tokens.start), end_(tokens.end()) {
    load_parts();
    part_ = __shfl_sync(kAllLanes, parts_[0].value(), 0);
  }

  SOLKERN_DEVICE Chunk next() {
    Chunk chunk{.start = start_, .length = most_tokens()};
    if (p_.seq_idx.data != nullptr) {
      const int64_t part = __shfl_sync(kAllLanes, parts_[0].value(), 0);
      chunk.resets = part != part_;
      part_ = part;
      SOLKERN_UNROLL
      for (int i = 0; i < kTokensInLane; ++i) {
        if (const int others = __ballot_sync(kAllLanes, parts_[i].value() != part); others != 0) {
          chunk.length = min(chunk.length, kWarpSize * i + __ffs(others) - 1);
        }
      }
    }
    start_ += chunk.length;
    if (p_.seq_idx.data != nullptr) load_parts();
    return chunk;
  }

 private:
  SOLKERN_DEVICE int most_tokens() const {
    return static_cast<int>(min(end_ - start_, int64_t{kChunk}));
  }

  SOLKERN_DEVICE void load_parts() {
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      const int token = kWarpSize * i + lane_index();
      parts_[i] = RawIndex::load_if(p_.seq_idx.data != nullptr && token < most_tokens(), p_.seq_idx,
                                    item_, start_ + token);
    }
  }

  const SsdScanCall& p_;
  int64_t item_;
  int64_t start_;  // Of the next chunk.
  int64_t end_;
  RawIndex parts_[kTokensInLane];  // seq_idx, from start_ on.
  int64_t part_;                   // seq_idx in the chunk before.
};

// In shared memory. One warp fills them. Tokens past the chunk's length have a dt of 0.
struct ChunkFactors {
  SOLKERN_DEVICE void fill(const SsdScanCall& p, const RawSteps& raw, int length, float a,
                           float dt_bias) {
    float steps[kTokensInLane];
    float log_decays[kTokensInLane];
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      float step = raw.dt[i].value() + dt_bias;
      if (p.dt_softplus) step = softplus(step);
      step = step < p.dt_min ? p.dt_min : step > p.dt_max ? p.dt_max : step;
      const bool is_token = kWarpSize * i + lane_index() < length;
      steps[i] = is_token ? step : 0;
      log_decays[i] = is_token ? step * a : 0;
    }
    decay.accumulate(log_decays);
    __syncwarp();
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      const int token = kWarpSize * i + lane_index();
      dt[token] = steps[i];
      from_state[token] = decay.at[token].since();
      to_state[token] = steps[i] * decay.at[kChunk - 1].since(decay.at[token]);
    }
    __syncwarp();
  }

  SOLKERN_DEVICE float log_decay() const {
    return decay.at[kChunk - 1].coarse + decay.at[kChunk - 1].fine;
  }

  ChunkDecay<kChunk> decay;
  float dt[kChunk];
  float from_state[kChunk];  // The decay since the chunk's start.
  float to_state[kChunk];    // dt, times the decay until the chunk's end.
};

}  // namespace solkern::cuda::scan
