#include "execution/grid.h"

#include <algorithm>
#include <memory>
#include <random>

#include "execution/cluster.h"

namespace ptxsim {

Dim3 Grid::block_index(int64_t cluster, int rank) const {
  Dim3 index = unflatten(cluster, shape_in_clusters());
  const Dim3 inside = unflatten(rank, cluster_shape);
  for (size_t axis = 0; axis < index.size(); ++axis)
    index[axis] = index[axis] * cluster_shape[axis] + inside[axis];
  return index;
}

void run_grid(Grid& grid, int64_t most_resident, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::unique_ptr<Cluster>> resident;
  const int64_t size = volume(grid.cluster_shape);
  while (grid.next_cluster < grid.clusters() || !resident.empty()) {
    while (grid.next_cluster < grid.clusters() &&
           std::ssize(resident) < std::max<int64_t>(most_resident / size, 1)) {
      const int64_t index = grid.next_cluster++;
      if (grid.meter == nullptr || grid.meter->runs(index))
        resident.push_back(std::make_unique<Cluster>(grid, index));
    }
    if (resident.empty()) break;
    std::shuffle(resident.begin(), resident.end(), random);
    const int64_t progress = grid.progress;
    for (const auto& cluster : resident) {
      cluster->run(random);
      if (grid.meter != nullptr && cluster->has_exited()) grid.meter->retire(*cluster);
    }
    if (std::erase_if(resident, std::mem_fn(&Cluster::has_exited)) > 0) continue;

    if (grid.progress == progress &&
        std::all_of(resident.begin(), resident.end(), std::mem_fn(&Cluster::is_stuck))) {
      const auto is_earlier = [](const auto& a, const auto& b) { return a->index() < b->index(); };
      (*std::min_element(resident.begin(), resident.end(), is_earlier))
          ->report_deadlock(size * (grid.clusters() - grid.next_cluster));
    }
  }
}

}  // namespace ptxsim
