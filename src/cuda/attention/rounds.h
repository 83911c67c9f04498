// How persistent blocks share the tiles of queries. A block works in rounds. In each it takes a few
// neighbouring tiles of one head, which then share one read of that head's keys and values.
#pragma once

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "cuda/runtime/divisor.h"

namespace solkern::cuda {

struct Round {
  int head;  // Counted through all batch items.
  int first_tile;
  int tiles;
};

// Block b takes rounds b, b + blocks, and so on. The heads are cut into as many rounds as fill the
// last wave, and the largest rounds come first, so that the blocks' shares are nearly equal.
class Rounds {
 public:
  // heads · tiles_in_head is from 1 to 2^30.
  Rounds(int64_t heads, int64_t tiles_in_head, int64_t most_tiles, int64_t multiprocessors) {
    const int64_t fewest = heads * ceil_div(tiles_in_head, most_tiles);
    count_ = static_cast<int>(std::min(round_up(fewest, multiprocessors), heads * tiles_in_head));
    blocks_ = static_cast<int>(std::min<int64_t>(count_, multiprocessors));
    const auto all_heads = static_cast<int>(heads);
    const auto tiles = static_cast<int>(tiles_in_head);
    // The first heads have one round more than the others.
    const int finer_heads = count_ % all_heads;
    Run* run = runs_.data();
    const auto cut = [&](int first_head, int head_count, int rounds) {
      const int size = tiles / rounds;
      const int larger = tiles % rounds;
      *run++ = {head_count * larger, Divisor(larger), {first_head, 0, size + 1}};
      *run++ = {head_count * (rounds - larger),
                Divisor(rounds - larger),
                {first_head, larger * (size + 1), size}};
    };
    cut(finer_heads, all_heads - finer_heads, count_ / all_heads);
    cut(0, finer_heads, count_ / all_heads + 1);
    // Only these two can be out of order.
    if (runs_[1].first.tiles < runs_[2].first.tiles) std::swap(runs_[1], runs_[2]);
  }

  constexpr int count() const { return count_; }
  constexpr int blocks() const { return blocks_; }

  constexpr Round operator[](int number) const {
    const Run* run = runs_.data();
    for (; number >= run->rounds; ++run) number -= run->rounds;
    const Round& first = run->first;
    return {first.head + number / run->rounds_in_head,
            first.first_tile + number % run->rounds_in_head * first.tiles, first.tiles};
  }

 private:
  // Rounds of one size, as many in each of some neighbouring heads.
  struct Run {
    int rounds = 0;
    Divisor rounds_in_head;
    Round first{};
  };

  int count_;
  int blocks_;
  std::array<Run, 4> runs_;
};

}  // namespace solkern::cuda
