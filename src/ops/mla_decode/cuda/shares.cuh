// How the sequences are divided among parts. Each block works it out from the page table.
//
// A sequence is one unit of work to start, and then one for each tile of its tokens. The units of
// all sequences are cut into equal shares.
#pragma once

#include "ops/mla_decode/cuda/page_table.cuh"
#include "ops/mla_decode/cuda/results.cuh"

namespace solkern::cuda::mla {

// How far a block has come in its share.
struct alignas(16) Progress {
  int64_t units_left;
  unsigned share_size;  // In units. It is capped, but above what any one sequence has.
  int item;
};

// Unlike lane_index(), it holds no register from one piece to the next.
SOLKERN_DEVICE bool is_first_lane() { return opaque(thread_index()) % kWarpSize == 0; }

// `parts` is as Share gives it. The first part of a sequence tells the merge about the others, in
// the one thread that `writes_span`.
SOLKERN_DEVICE Destination destination_of(const Params& p, const Piece& piece, int part, int parts,
                                          bool writes_span) {
  if (piece.first_tile > 0) return {piece.item, part};
  if (writes_span) p.spans[piece.item] = {part, parts};
  return {piece.item, parts > 1 ? part + p.parts.value() : Destination::kWhole};
}

template <int kTokens>
class Share {
 public:
  SOLKERN_DEVICE Share(const Params& p, int part) : p_(p) {
    const int64_t total = count_units();
    const int64_t size = (total + p.parts.value() - 1) / p.parts.value();
    const int64_t begin = part * size;
    at_ = {min(size, total - begin), static_cast<unsigned>(min(size, int64_t{INT32_MAX})), 0};
    if (at_.units_left > 0) find_first_sequence(begin);
  }

  // Calls visit(piece, parts), where `parts` counts this one and the later ones with the sequence.
  // The visitor needs every register, so meanwhile the progress is in the warp's own `saved`.
  template <class Visitor>
  SOLKERN_DEVICE void for_each_piece(Progress& saved, Visitor visit) {
    for (; at_.units_left > 0; passed_ = 0) {
      const Sequence sequence = RawSequence::load(p_, at_.item).checked(p_);
      const int tiles = sequence.tiles<kTokens>();
      const auto units = static_cast<int>(min(at_.units_left, int64_t{1 + tiles - passed_}));
      const Piece piece{at_.item, sequence, max(passed_ - 1, 0), passed_ + units - 1};
      __syncwarp();
      if (is_first_lane()) saved = {at_.units_left - units, at_.share_size, at_.item + 1};
      // A share that has only a sequence's start leaves all of it to the next ones.
      if (tiles == 0 || piece.end_tile > 0) visit(piece, 1 + shares_for(tiles - piece.end_tile));
      __syncwarp();
      at_ = saved;
    }
  }

 private:
  // The lanes load two sequences each, so that a batch of up to 64 is one trip to memory.
  static constexpr int kWindow = 2 * kWarpSize;

  SOLKERN_DEVICE void load_window(int64_t first) {
    const int64_t item = first + 2 * lane_index();
    const RawSequence entries[] = {RawSequence::load(p_, item, item < p_.batch),
                                   RawSequence::load(p_, item + 1, item + 1 < p_.batch)};
    SOLKERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      units_[i] = item + i < p_.batch ? 1 + entries[i].checked(p_).template tiles<kTokens>() : 0;
    }
  }

  SOLKERN_DEVICE int64_t count_units() {
    int64_t total = 0;
    // It goes backwards, so that the first window is at hand for the search.
#pragma unroll 1
    for (int64_t first = (p_.batch - 1) & -kWindow; first >= 0; first -= kWindow) {
      load_window(first);
      total += units_[0] + units_[1];
    }
    return sum_over_lanes(total);
  }

  // Finds the sequence that has unit `begin`.
  SOLKERN_DEVICE void find_first_sequence(int64_t begin) {
    for (;;) {
      const int64_t end = running_sum_over_lanes(int64_t{units_[0] + units_[1]});
      const int lane = __popc(__ballot_sync(kAllLanes, end <= begin));
      if (lane < kWarpSize) {
        const auto in_second = static_cast<int>(begin - end) + units_[1];
        const bool is_second = __shfl_sync(kAllLanes, in_second, lane) >= 0;
        at_.item += 2 * lane + (is_second ? 1 : 0);
        passed_ = __shfl_sync(kAllLanes, in_second + (is_second ? 0 : units_[0]), lane);
        return;
      }
      begin -= __shfl_sync(kAllLanes, end, kWarpSize - 1);
      at_.item += kWindow;
      load_window(at_.item);
    }
  }

  SOLKERN_DEVICE int shares_for(unsigned tiles) const {
    return static_cast<int>((tiles + at_.share_size - 1) / at_.share_size);
  }

  const Params& p_;
  Progress at_;
  int passed_ = 0;  // The units of the current sequence that earlier shares have.
  int units_[2];    // Of this lane's sequences in the window.
};

}  // namespace solkern::cuda::mla
