#include "execution/special_registers.h"

#include "execution/cluster.h"

namespace ptxsim {
namespace {

template <int kAxis>
uint64_t thread_index(const Warp& warp, int lane) {
  return unflatten(warp.thread(lane), warp.block().grid().block_shape)[kAxis];
}
template <int kAxis>
uint64_t block_size(const Warp& warp, int /*lane*/) {
  return warp.block().grid().block_shape[kAxis];
}
template <int kAxis>
uint64_t block_index(const Warp& warp, int /*lane*/) {
  return warp.block().index()[kAxis];
}
template <int kAxis>
uint64_t grid_size(const Warp& warp, int /*lane*/) {
  return warp.block().grid().shape[kAxis];
}

template <int kAxis>
uint64_t index_in_cluster(const Warp& warp, int /*lane*/) {
  return unflatten(warp.block().rank(), warp.block().grid().cluster_shape)[kAxis];
}
template <int kAxis>
uint64_t cluster_size(const Warp& warp, int /*lane*/) {
  return warp.block().grid().cluster_shape[kAxis];
}
template <int kAxis>
uint64_t cluster_index(const Warp& warp, int /*lane*/) {
  return unflatten(warp.block().cluster().index(), warp.block().grid().shape_in_clusters())[kAxis];
}
template <int kAxis>
uint64_t clusters_in_grid(const Warp& warp, int /*lane*/) {
  return warp.block().grid().shape_in_clusters()[kAxis];
}
uint64_t rank_in_cluster(const Warp& warp, int /*lane*/) { return warp.block().rank(); }

uint64_t lane_index(const Warp& /*warp*/, int lane) { return lane; }
uint64_t lanes_below(const Warp& /*warp*/, int lane) { return (Mask{1} << lane) - 1; }
uint64_t lanes_from(const Warp& /*warp*/, int lane) { return kAllLanes << lane; }

// A warp's time passes only with its own instructions, so that a seed always gives the same run.
uint64_t nanoseconds(const Warp& warp, int /*lane*/) { return 1000 * warp.work().instructions; }
uint64_t clocks(const Warp& warp, int /*lane*/) { return 1250 * warp.work().instructions; }

}  // namespace

bool changes_with_time(std::string_view name) {
  return name == "%globaltimer" || name == "%clock64";
}

SpecialValue find_special_register(std::string_view name) {
  static const std::map<std::string_view, SpecialValue> registers = {
      {"%tid.x", thread_index<0>},
      {"%tid.y", thread_index<1>},
      {"%tid.z", thread_index<2>},
      {"%ntid.x", block_size<0>},
      {"%ntid.y", block_size<1>},
      {"%ntid.z", block_size<2>},
      {"%ctaid.x", block_index<0>},
      {"%ctaid.y", block_index<1>},
      {"%ctaid.z", block_index<2>},
      {"%nctaid.x", grid_size<0>},
      {"%nctaid.y", grid_size<1>},
      {"%nctaid.z", grid_size<2>},
      {"%cluster_ctaid.x", index_in_cluster<0>},
      {"%cluster_ctaid.y", index_in_cluster<1>},
      {"%cluster_ctaid.z", index_in_cluster<2>},
      {"%cluster_nctaid.x", cluster_size<0>},
      {"%cluster_nctaid.y", cluster_size<1>},
      {"%cluster_nctaid.z", cluster_size<2>},
      {"%clusterid.x", cluster_index<0>},
      {"%clusterid.y", cluster_index<1>},
      {"%clusterid.z", cluster_index<2>},
      {"%nclusterid.x", clusters_in_grid<0>},
      {"%nclusterid.y", clusters_in_grid<1>},
      {"%nclusterid.z", clusters_in_grid<2>},
      {"%cluster_ctarank", rank_in_cluster},
      {"%globaltimer", nanoseconds},
      {"%clock64", clocks},
      {"%laneid", lane_index},
      {"%lanemask_lt", lanes_below},
      {"%lanemask_ge", lanes_from}};
  const auto found = registers.find(name);
  return found != registers.end() ? found->second : nullptr;
}

}  // namespace ptxsim
