#include "records/recording/recording.h"

#include "eval/records/made_records.h"
#include "problems/gpu.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

class Recording : public StoreTest {
 protected:
  // Its median is `latency_us`, and its limit a quarter of that.
  static eval::CaseResult timed(int64_t seq_len, double latency_us) {
    return {{{1, seq_len}},
            {{"", 1, 0, 1, 1}},
            eval::Timing{.samples_us = {latency_us - 1, latency_us, latency_us + 1},
                         .compute_limit_us = latency_us / 4}};
  }

  std::string record(const std::vector<eval::CaseResult>& cases,
                     const eval::Protocol& protocol = {"clock", 0, 3, 3, 1}) const {
    Store store(store_);
    require_recordable(context_, store);
    const std::string tree = digest_of_bytes("sources");
    return store_record(store, make_record({context_,
                                            eval::find_problem("gated_mlp"),
                                            cases,
                                            protocol,
                                            0,
                                            {"", tree.c_str(), "cc"}}));
  }

  Json shown(const std::vector<eval::CaseResult>& cases) const {
    return runs_json("show " + record(cases));
  }

  void pretend_gpu(const char* name) const {
    context_.state().gpu = std::make_shared<cuda::Gpu>();
    context_.state().gpu->device.name = name;
    context_.state().gpu->device.architecture = "sm_100";
  }

  Context context_ = Context::cpu({.threads = 1});
};

TEST_F(Recording, BenchStoresWhatItPrints) {
  const test::Outcome outcome = solkern(
      "bench mla_decode --case batch_size=1,num_pages=9,num_kv_indices=8 --json --record --store "
      "store");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json printed = Json::parse(outcome.out)["problems"][0];
  const Json run = runs_json("show " + printed["digest"].get<std::string>());
  EXPECT_NEAR(run["latency_ns"], 1e3 * printed["latency_us"].get<double>(), 2);
  EXPECT_EQ(run["samples"]["cases"][0]["samples_ns"].size(), printed["cases"][0]["samples"]);
  EXPECT_EQ(run["evidence"], "reproducible");
  EXPECT_EQ(run["rank"], 1);
  EXPECT_TRUE(test::is_error(solkern("bench --store store"), 2, "--record"));
}

TEST_F(Recording, AServingRunIsOfItsOwnProblem) {
  const test::Outcome outcome = solkern(
      "bench --suite serving mla_decode --case batch_size=1,seq_len=9 --json --record --store "
      "store");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const std::string digest = Json::parse(outcome.out)["problems"][0]["digest"];
  EXPECT_EQ(runs_json("show " + digest)["problem"], "serving_mla_decode");
  EXPECT_EQ(solkern("runs verify --store store").status, 0);
}

// Version 0.1 timed every call on the same values, so its runs must not rank with today's.
TEST_F(Recording, EachWayOfTimingHasItsOwnDigest) {
  const auto digest_with = [&](const eval::Protocol& protocol) {
    return runs_json("show " + record({timed(1, 100)}, protocol))["run"]["spec"]["protocolDigest"];
  };
  const Json released = Json::parse(test::read_file(
      test::source_path("tests/eval/records/store_v1/runs/"
                        "1a48de1ac47760db2af3a2c536d3cf2254ce6f003d3d87db78953dcaf3f283ca.json")));
  EXPECT_NE(digest_with({"clock", 0, 5, 50, 1}), released["run"]["spec"]["protocolDigest"]);
  EXPECT_NE(digest_with({"cupti", 10, 3, 50, 2, true}), digest_with({"cupti", 10, 3, 50, 2}));
}

TEST_F(Recording, AB200ScoreIsKeptOnlyAtTheLeaderboardsClock) {
  const auto score_at = [&](double clock_mhz) {
    eval::CaseResult result = timed(1, 40);
    result.timing = {.samples_us = {39, 40, 41}, .compute_limit_us = 10, .clock_mhz = clock_mhz};
    result.score = {40, 100, 10};
    result.is_scored_on_b200 = true;
    return shown({result})["sol_score"];
  };
  EXPECT_EQ(score_at(1500), 0.75);
  EXPECT_TRUE(score_at(1965).is_null());
}

TEST_F(Recording, LatencyIsTheGeometricMeanOfTheMedians) {
  std::vector<eval::CaseResult> cases = {timed(1, 100), timed(2, 400)};
  cases[0].score = {100, 100, 25};
  EXPECT_EQ(shown(cases)["sol_score"], nullptr);
  cases[1].score = {400, 1000, 100};
  const Json run = shown(cases);
  EXPECT_EQ(run["latency_ns"], 200'000);
  const Json& interval = run["run"]["spec"]["timing"]["latencyNs"]["confidence95"];
  EXPECT_NEAR(interval[0], 198'900, 300);
  EXPECT_NEAR(interval[1], 201'100, 300);
  EXPECT_DOUBLE_EQ(run["limit_share"], 0.25);
  EXPECT_DOUBLE_EQ(run["sol_score"], (0.5 + 0.75) / 2);
  EXPECT_DOUBLE_EQ(run["speedup"], 1.75);
  EXPECT_EQ(run["cases_faster"], 1);
}

TEST_F(Recording, AGroupIsOneSetOfCasesOnOneMachine) {
  const Json key = shown({timed(1, 10), timed(2, 20)})["comparison_key"];
  EXPECT_EQ(shown({timed(2, 50), timed(1, 30)})["comparison_key"], key);
  EXPECT_NE(shown({timed(1, 10)})["comparison_key"], key);
  context_ = Context::cpu({.threads = 2});
  EXPECT_NE(shown({timed(1, 10), timed(2, 20)})["comparison_key"], key);
  pretend_gpu("NVIDIA B200");
  EXPECT_EQ(shown({timed(1, 10)})["environment"]["spec"]["hardware"]["product"], "NVIDIA B200");
}

// A release that changed these would silently stop comparing with its users' older runs.
TEST_F(Recording, KeepsTheDigestsOfItsWorkloadAndProtocol) {
  const Json spec = shown({timed(1, 10)})["run"]["spec"];
  EXPECT_EQ(short_digest(spec["workloadDigest"].get<std::string>()), "6cacaa33a47d");
  EXPECT_EQ(short_digest(spec["protocolDigest"].get<std::string>()), "cc6c01b13d56");
}

TEST_F(Recording, AFailedCheckIsRecordedAsFailed) {
  const std::string digest = record({timed(1, 10), {{{1, 2}}, {{"it has NaN", 0.5, 1, 1, 1}}, {}}});
  const Json run = runs_json("show " + digest);
  EXPECT_EQ(run["status"], "incorrect_numerical");
  EXPECT_EQ(run["latency_ns"], nullptr);
  EXPECT_EQ(run["rank"], nullptr);
  EXPECT_TRUE(mentions(runs("show " + digest).out, "output: it has NaN"));
  runs("report --output site");
  const std::string page = test::read_file(folder_ / "site/runs" / (hex_of(digest) + ".html"));
  EXPECT_TRUE(mentions(page, "wrong result"));
  EXPECT_TRUE(mentions(page, "<rect class=\"bar\" width=\"25.00%\""));  // The case that passed.
}

TEST_F(Recording, AStoreThatFailsLosesNoResult) {
  const std::string bench =
      "bench ssd_diagonal --case num_chunks=1 --json --record --store " + store_.string();
  ASSERT_EQ(solkern(bench).status, 0);
  std::filesystem::remove_all(store_ / "samples");
  test::write_file(store_ / "samples", "in the way");
  const test::Outcome failed = solkern(bench);
  EXPECT_EQ(failed.status, 3);
  const Json problem = Json::parse(failed.out)["problems"][0];
  EXPECT_GT(problem["latency_us"], 0);
  const std::string file = problem["unrecorded_file"];
  EXPECT_TRUE(mentions(failed.err, "solkern runs import " + file));
  std::filesystem::remove_all(store_);
  EXPECT_EQ(runs_json("import " + file)["added"], 1);
}

TEST_F(Recording, ASimulatedRunIsRefused) {
  pretend_gpu("ptxsim sm_86");
  EXPECT_THROW(record({timed(1, 10)}), Error);
  EXPECT_FALSE(std::filesystem::exists(store_));
}

TEST_F(Recording, ComparesCaseByCase) {
  const std::string before = record({timed(1, 100), timed(2, 100)});
  const std::string after = record({timed(2, 200), timed(1, 50)});
  const Json cases = runs_json("compare " + after + " " + before)["cases"];
  EXPECT_EQ(cases[0]["ratio"], 2);
  EXPECT_EQ(cases[1]["ratio"], 0.5);
  EXPECT_TRUE(
      mentions(runs("compare " + after + " " + before).out, "+100.0%  batch_size=1,seq_len=2"));
  EXPECT_EQ(runs_json("compare " + record({timed(2, 70)}) + " " + before)["cases"], Json::parse(R"([
    {"axes": {"batch_size": 1, "seq_len": 2}, "latency_ns": 70000, "other_latency_ns": 100000,
     "ratio": null}])"));
}

TEST_F(Recording, MovesToAnotherStoreAsJson) {
  const std::string text = shown({timed(1, 10)}).dump();
  const auto original = snapshot();
  std::filesystem::remove_all(store_);
  EXPECT_TRUE(
      test::is_error(import_text(edited(text, "[9000,10000", "[8000,10000")), 2, "raw samples"));
  ASSERT_EQ(import_text(text).err, "");
  EXPECT_EQ(snapshot(), original);
  std::filesystem::remove_all(store_ / "samples");
  EXPECT_TRUE(mentions(runs("verify").out, "it is missing: the samples of run"));
  EXPECT_EQ(runs_json("show " + Json::parse(text)["digest"].get<std::string>())["evidence"],
            "reported");
}

}  // namespace
}  // namespace solkern::records
