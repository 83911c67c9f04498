// Which kernels each card chooses for itself.
#include "problems/gpu.h"
#include "ptxsim.h"
#include "support/op_test.h"
#include "timing/cuda/probes.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

class SimulatedPaths : public testing::Test {
 protected:
  SimulatedPaths() { gpu_.tuning = {}; }

  // The settings for a case, which is only planned.
  std::string plan(const std::string& name, const eval::Case& which) {
    const eval::Problem& problem = eval::find_problem(name);
    gpu_.tuning.forget();
    workspace_size(context_, problem, sizes_of(problem, which));
    return gpu_.tuning.describe() + ",";
  }

  std::vector<ptxsim::Launch> launches_of(const eval::Problem& problem, const eval::Case& which) {
    ptxsim::take_launches();
    EXPECT_TRUE(run_trial(context_, problem, which, {}).passed());
    return ptxsim::take_launches();
  }

  bool is_newer() const { return gpu_.device.code_capability >= 90; }

  Context context_ = Context::cuda();
  cuda::Gpu& gpu_ = *eval::gpu_of(context_);
};

TEST_F(SimulatedPaths, EveryBenchmarkCaseUsesTheCardsOwnMainLoop) {
  const std::string own = gpu_.device.architecture == "sm_90" ? "wgmma" : "tcgen";
  for (const char* name : {"gated_mlp", "transformer_block"}) {
    for (const eval::Case& which : eval::find_problem(name).cases) {
      const std::string settings = plan(name, which);
      EXPECT_EQ(settings.find("gated_tile=" + own) != std::string::npos, is_newer()) << settings;
      EXPECT_EQ(settings.find("residual_tile=" + own) != std::string::npos, is_newer()) << settings;
    }
  }
}

TEST_F(SimulatedPaths, OnlySmallOutputsAreSplit) {
  EXPECT_EQ(plan("gated_mlp", {{2, 128}}).find("residual_splits=1,"), std::string::npos);
  EXPECT_NE(plan("gated_mlp", {{16, 773}}).find("residual_splits=1,"), std::string::npos);
}

TEST_F(SimulatedPaths, AClusterSavesShortSequencesTheMerge) {
  EXPECT_EQ(launches_of(eval::find_problem("mla_decode"), {{1, 600, 508}}).size(),
            is_newer() ? 1U : 2U);
}

TEST_F(SimulatedPaths, MlaReadsEachCacheRowOnceFor64QueryRows) {
  gpu_.device.multiprocessors = 2;
  const ptxsim::Launch launch =
      launches_of(eval::find_problem("mla_drafts", eval::Suite::serving), {{1, 1024, 16}}).at(0);
  EXPECT_EQ(launch.kernel.find("warpgroups") != std::string::npos, is_newer());
  if (!is_newer()) return;
  // Both blocks also read the queries.
  EXPECT_LE(launch.counts.global_bytes_read, 1.02 * 1152 * (1024 + 2 * 64));
  EXPECT_EQ(launch.counts.bank_conflicts, 0);
}

TEST_F(SimulatedPaths, ThePeakProbeDoesTheWorkThatItClaims) {
  gpu_.device.multiprocessors = 2;
  const cuda::DeviceMemory sink = allocate(gpu_.device, sizeof(float));
  ptxsim::take_launches();
  const double claimed = eval::queue_products(gpu_, 3, sink.get());
  const ptxsim::Launch launch = ptxsim::take_launches().at(0);
  EXPECT_EQ(launch.counts.tensor_core_flops, claimed);
  EXPECT_EQ(launch.kernel.find("native") != std::string::npos, is_newer());
}

}  // namespace
}  // namespace solkern::test
