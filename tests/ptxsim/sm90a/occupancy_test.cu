#include "../simulator_test.h"

namespace ptxsim::test {
namespace {

__global__ void idle() {}

class Occupancy : public SimulatorTest {
 protected:
  // −1 if the question is refused.
  static int resident_clusters(unsigned blocks_in_cluster, size_t shared_bytes) {
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {blocks_in_cluster, 1, 1};
    const cudaLaunchConfig_t configuration{
        dim3(blocks_in_cluster), dim3(128), shared_bytes, nullptr, &cluster, 1};
    int clusters = -1;
    cudaOccupancyMaxActiveClusters(&clusters, idle, &configuration);
    cudaGetLastError();
    return clusters;
  }
};

TEST_F(Occupancy, AClusterLiesWithinOneGroupOfMultiprocessors) {
  use_device("sm_90a");
  constexpr int kHalf = 100'000;  // Two blocks fit on each of the 132 multiprocessors.
  EXPECT_EQ(resident_clusters(8, kHalf), -1);
  cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 2 * kHalf);
  EXPECT_EQ(resident_clusters(8, kHalf), 32);
  EXPECT_EQ(resident_clusters(2, 2 * kHalf), 66);
}

}  // namespace
}  // namespace ptxsim::test
