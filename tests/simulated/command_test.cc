// The command, on a simulated GPU.
#include "support/command_test.h"

#include <nlohmann/json.hpp>

#include "support/vectors.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

constexpr const char* kTinyCase = " --case batch_size=2,num_pages=300,num_kv_indices=200";

class SimulatedCommand : public CommandTest {
 protected:
  SimulatedCommand() { command_ = program("solkern-sim"); }

  nlohmann::json json_of(const std::string& arguments, const std::string& before = "") const {
    const Outcome outcome = solkern(arguments + " --json", "PTXSIM_ARCH=sm_90a " + before);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  // Returns the report.
  std::string rehearse_bundle(const std::string& before, const std::string& stages, int status) {
    command_ = source_path("tools/gpu_bundle/assemble");
    const Outcome made =
        solkern(program("solkern-sim") + " " + program("tests/solkern_sim_tests") + " bundle",
                "MOST_MEGABYTES=999");
    EXPECT_EQ(made.status, 0) << made.err;
    command_ = "bundle/run";
    EXPECT_EQ(solkern("--tiny " + stages, "PTXSIM_ARCH=sm_90a " + before).status, status);
    return read_file(folder_ / "report/report.txt");
  }
};

TEST_F(SimulatedCommand, ReproducesTheBenchmarksVectors) {
  if (!std::filesystem::exists(kSharedProblems)) GTEST_SKIP() << kSharedProblems << " is absent";
  for (const eval::Problem& problem : eval::problems()) {
    const Outcome outcome = solkern(
        "run " + problem.name + " --device cuda --output out --inputs " + vectors_path(problem));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    expect_the_vectors_outputs(problem, folder_ / "out");
  }
}

TEST_F(SimulatedCommand, TakesTheGpuByDefaultAndSaysThatItIsSimulated) {
  const nlohmann::json result = json_of(std::string("bench") + kTinyCase);
  EXPECT_EQ(result["device"], "cuda:0");
  EXPECT_EQ(result["simulated"], true);
  EXPECT_EQ(result["timer"], "events");
  EXPECT_FALSE(result["problems"][0].contains("sol_score"));
  EXPECT_EQ(json_of("info")["devices"].dump(), R"(["cpu","cuda"])");
}

TEST_F(SimulatedCommand, GivesALowerBoundAndCallsASampledOneAnEstimate) {
  const std::string bench = "bench ssd_diagonal --case num_chunks=1";
  const nlohmann::json whole = json_of(bench)["problems"][0];
  const double floor_us = whole["cases"][0]["floor_us"];
  EXPECT_GT(floor_us, 2.2 + 1.5e6 / 3e6);  // The first launch, and reading the inputs.
  EXPECT_NEAR(whole["floor_us"], floor_us, 1e-9);
  const nlohmann::json sampled = json_of(bench + " --sample-blocks 4")["problems"][0];
  EXPECT_FALSE(sampled.contains("floor_us"));
  EXPECT_NEAR(sampled["floor_estimate_us"], floor_us, 0.2 * floor_us);
  EXPECT_EQ(sampled["cases"][0]["launches"][0]["blocks_run"], 4);
  EXPECT_NE(solkern(std::string("bench") + kTinyCase, "PTXSIM_ARCH=sm_90a").out.find("lower bound"),
            std::string::npos);
}

TEST_F(SimulatedCommand, PassesTheServingSuiteAtSmallSizes) {
  for (const char* one :
       {"gated_delta_rule --case seq_len=70,key_heads=1,value_heads=2",
        "delta_step --case batch_size=2,key_heads=1,value_heads=2",
        "ssd_scan --case seq_len=70,heads=2", "ssd_step --case batch_size=2,heads=3",
        "mla_decode --case batch_size=2,seq_len=70,heads=20", "gated_mlp --case width=64,hidden=96",
        "transformer_block --case spatial_seq_len=40,width=128,context_width=48"}) {
    EXPECT_EQ(json_of(std::string("bench --suite serving ") + one)["problems"][0]["passed"], true);
  }
}

TEST_F(SimulatedCommand, ForcesAndSweepsSettings) {
  const std::string check = std::string("check") + kTinyCase;
  const auto has_small_tile = [](const nlohmann::json& one_case) {
    return one_case["config"].get<std::string>().find("mla_tile=16x3") != std::string::npos;
  };
  const auto first_case = [&](const std::string& more, const std::string& before = "") {
    return json_of(check + more, before)["problems"][0]["cases"][0];
  };
  const std::string launch = " --config mla_merge=launch";
  EXPECT_TRUE(has_small_tile(first_case(launch + ",mla_tile=16x3")));
  EXPECT_TRUE(has_small_tile(first_case(launch, "SOLKERN_CUDA_CONFIG=mla_tile=16x3")));
  const nlohmann::json swept = first_case(launch + " --sweep");
  EXPECT_FALSE(has_small_tile(swept));
  EXPECT_EQ(std::count_if(swept["sweep"].begin(), swept["sweep"].end(), has_small_tile), 1);
  EXPECT_TRUE(is_error(solkern(check + " --config mla_tile=7", "PTXSIM_ARCH=sm_90a"), 2,
                       "mla_tile must be one of 32x2, 16x3"));
  EXPECT_TRUE(is_error(solkern(check + " --config speed=high", "PTXSIM_ARCH=sm_90a"), 2,
                       "unknown kernel setting"));
}

// Each call takes 10 µs, at the given clock.
struct ClockedTimer : eval::Timer {
  eval::Protocol protocol() const override { return {"clocked", 0, 1, 1, 0}; }
  eval::Sample time(FunctionRef<void()> call, eval::Operands /*operands*/) override {
    call();
    return {10, 1, 1, megahertz};
  }

  double megahertz = 0;
};

TEST(SimulatedB200, HasAScoreOnlyIfItsClockIsKnown) {
  Context context = Context::cuda();
  eval::gpu_of(context)->device.name += " B200";
  ClockedTimer timer;
  const auto run = [&] {
    return run_trial(context, eval::find_problem("mla_decode"), {{1, 9, 8}, 20, 0},
                     {.timer = &timer});
  };
  EXPECT_FALSE(run().score);
  timer.megahertz = 1965;
  const eval::CaseResult result = run();
  EXPECT_TRUE(result.is_scored_on_b200);
  EXPECT_EQ(result.score.value_or(eval::ScoredCase{}).speedup(), 2);
}

// The stand-in's calls last from 1,000 ns to 8,500 ns, after a hold that ends at 900. Where
// no hold was queued, its time from 100 ns counts too.
TEST_F(SimulatedCommand, TimesFromCuptisFirstActivityToItsLast) {
  if (!std::filesystem::exists(program("tests/fake_cupti")))
    GTEST_SKIP() << "the toolkit has no CUPTI";
  const nlohmann::json result =
      json_of(std::string("bench") + kTinyCase, "LD_LIBRARY_PATH=" + program("tests/fake_cupti"));
  EXPECT_EQ(result["timer"], "cupti");
  EXPECT_EQ(result["problems"][0]["cases"][0]["latency_us"], 7.5);
  EXPECT_EQ(result["problems"][0]["cases"][0]["unheld_latency_us"], 8.4);
  EXPECT_EQ(result["problems"][0]["cases"][0]["clock_mhz"], 1250);
}

TEST_F(SimulatedCommand, TheBundleLeavesOneReportAndOneTable) {
  const std::string report =
      rehearse_bundle("", "machine quick tests tune serving bench tune_serving check", 0);
  for (const char* text : {"[  PASSED  ] 1 test", "1 of 1 cases passed", "SIMULATED", "2 rows"})
    EXPECT_NE(report.find(text), std::string::npos) << text << " in " << report;
  const std::string table = read_file(folder_ / "report/tuning.txt");
  for (const char* text : {"mla_decode bfloat16", "ssd_step float32"})
    EXPECT_NE(table.find(text), std::string::npos) << text << " in " << table;
}

TEST_F(SimulatedCommand, TheBundleGoesOnAfterAFailure) {
  const std::string report = rehearse_bundle("SOLKERN_CUDA_CONFIG=absent=1", "bench sweep", 1);
  for (const char* text :
       {"==== bench ====\nsolkern: unknown", "==== sweep ====\nsolkern: unknown"})
    EXPECT_NE(report.find(text), std::string::npos) << text << " in " << report;
}

TEST_F(SimulatedCommand, TheBundleStopsAStageAtItsTimeLimit) {
  const std::string report = rehearse_bundle("STAGE_SECONDS=0.001", "sweep", 1);
  EXPECT_NE(report.find("FAILED: stopped after"), std::string::npos) << report;
}

}  // namespace
}  // namespace solkern::test
