#include "core/text.h"
#include "eval/records/made_records.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

using test::is_error;

class Trace : public StoreTest {
 protected:
  static std::string suite(const std::string& solution, double first_ms, double second_ms) {
    return trace_line(solution, 2, first_ms) + trace_line(solution, 10, second_ms);
  }

  Json only_run() const {
    const Json list = runs_json("list");
    EXPECT_EQ(list.size(), 1);
    return runs_json("show " + list[0]["digest"].get<std::string>());
  }
};

TEST_F(Trace, ImportsTheEvaluatorsOwn) {
  const std::string path = test::source_path("../shared/records/trace.jsonl");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
  EXPECT_EQ(runs_json("import " + path)["added"], 1);
  const Json run = only_run();
  EXPECT_EQ(run["problem"], "rmsnorm_h4096");
  EXPECT_EQ(run["status"], "incorrect_numerical");
  EXPECT_EQ(run["rank"], nullptr);
  EXPECT_EQ(run["samples"]["cases"][1]["latency_ns"], 8000);
}

TEST_F(Trace, ASolutionsLinesMakeOneRunInAnyOrder) {
  ASSERT_EQ(import_text(suite("mine", 1, 4)).err, "");
  const Json run = only_run();
  EXPECT_EQ(run["problem"], "gated_mlp");
  EXPECT_EQ(run["implementation_name"], "mine");
  EXPECT_EQ(run["latency_ns"], 2'000'000);
  EXPECT_EQ(run["speedup"], (3 + 0.75) / 2);
  EXPECT_EQ(run["cases_faster"], 1);
  EXPECT_EQ(run["evidence"], "reported");
  EXPECT_EQ(run["observed_at"], "2026-01-02T03:04:20");
  EXPECT_EQ(runs("verify").status, 0);
  const auto stored = snapshot();
  import_text(trace_line("mine", 10, 4) + suite("mine", 1, 4));
  EXPECT_EQ(snapshot(), stored);
  runs("report --output site");
  const std::string page =
      test::read_file(folder_ / "site/runs" / (hex_of(run["digest"].get<std::string>()) + ".html"));
  EXPECT_TRUE(mentions(page, "4.00 ms"));
  EXPECT_FALSE(mentions(page, "limit"));
}

TEST_F(Trace, SolutionsRankTogetherOnlyOnTheSameWorkloadsAndMachine) {
  import_text(suite("fast", 1, 1) + suite("slow", 1, 4) + trace_line("partial", 2, 0.1) +
              trace_line("other_library", 2, 0.1) +
              edited(trace_line("other_library", 10, 0.1), "2.9", "2.10") +
              edited(suite("other_inputs", 0.1, 0.1), "random", "custom"));
  std::map<std::string, Json> listed;
  std::map<Json, int> members;
  for (const Json& run : runs_json("list")) {
    listed[run["implementation_name"]] = run;
    ++members[run["comparison_key"]];
  }
  EXPECT_EQ(members.size(), 4);
  EXPECT_EQ(members[listed["fast"]["comparison_key"]], 2);
  EXPECT_EQ(listed["slow"]["rank"], 2);
  const Json comparison = runs_json("compare " + listed["slow"]["digest"].get<std::string>());
  EXPECT_EQ(comparison["ratio"], 2);
  EXPECT_EQ(comparison["cases"][1]["ratio"], 4);
}

TEST_F(Trace, OneFailureFailsTheRun) {
  const std::string failed = edited(trace_line("mine", 10, 1), "PASSED", "REWARD_HACK");
  ASSERT_EQ(import_text(trace_line("mine", 2, 1) +
                        edited(edited(failed, "0.5", "NaN"), R"("log":"")", R"("log":"\"NaN")"))
                .err,
            "");
  const Json run = only_run();
  EXPECT_EQ(run["status"], "suspected_reward_hack");
  EXPECT_EQ(run["latency_ns"], nullptr);
  EXPECT_EQ(run["samples"]["cases"][1]["failure"],
            "suspected_reward_hack; max_relative_error NaN; \"NaN");
}

TEST_F(Trace, CountsWhatWasNotEvaluatedAndNeedsNoReference) {
  Json pending = Json::parse(trace_line("mine", 10, 1));
  pending["solution"] = pending["evaluation"] = nullptr;
  test::write_file(folder_ / "in",
                   pending.dump() + "\n" + edited(trace_line("mine", 2, 1), ":3,", ":0.0,"));
  EXPECT_EQ(runs_json("import in")["skipped"], Json({{"traces without an evaluation", 1}}));
  EXPECT_EQ(only_run()["speedup"], nullptr);
}

TEST_F(Trace, RefusesByLineAndStoresNothing) {
  const std::string good = trace_line("mine", 2, 1);
  const std::string next = trace_line("mine", 10, 1);
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {trace_line("mine", 2, 7), "line 1 has another result"},
           {edited(next, "PASSED", "FINE"), "status must be one of"},
           {edited(next, "performance", "speed"), "performance is missing"},
           {edited(next, ":10}", ":\"10\"}"), "the sizes in axes must be numbers"},
           {trace_line("mine", 10, 0), "latency_ms must be a time"},
           {next.substr(0, 50), "broken JSON"},
           {workload_line(), "definition is missing"}}) {
    EXPECT_TRUE(is_error(import_text(good + line), 2, "line 2: " + cause));
  }
  EXPECT_TRUE(is_error(import_text(Json::parse(good).dump(2)), 2, "must be on one line"));
  EXPECT_TRUE(snapshot().empty());
}

}  // namespace
}  // namespace solkern::records
