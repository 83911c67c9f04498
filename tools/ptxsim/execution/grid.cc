#include "execution/grid.h"

#include <algorithm>
#include <memory>
#include <random>

#include "execution/block.h"

namespace ptxsim {

void run_grid(Grid& grid, int64_t most_resident, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::unique_ptr<Block>> resident;
  const int64_t blocks = volume(grid.shape);
  for (int64_t admitted = 0; admitted < blocks || !resident.empty();) {
    while (admitted < blocks && std::ssize(resident) < most_resident) {
      resident.push_back(std::make_unique<Block>(grid, admitted++));
    }
    std::shuffle(resident.begin(), resident.end(), random);
    for (const auto& block : resident) block->run(random);
    if (std::erase_if(resident, [](const auto& block) { return block->has_exited(); }) > 0)
      continue;

    if (std::all_of(resident.begin(), resident.end(),
                    [](const auto& block) { return block->is_stuck(); })) {
      const auto is_earlier = [](const auto& a, const auto& b) { return a->index() < b->index(); };
      (*std::min_element(resident.begin(), resident.end(), is_earlier))
          ->report_deadlock(blocks - admitted);
    }
  }
}

}  // namespace ptxsim
