// info, list, check and bench
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "solkern/context.h"
#include "support/command_test.h"

namespace solkern::test {
namespace {

using Json = nlohmann::ordered_json;

class Command : public CommandTest {
 protected:
  Json json_of(const std::string& arguments, const std::string& before = "") const {
    const Outcome outcome = solkern(arguments + " --json", before);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    return Json::parse(outcome.out);
  }
};

TEST_F(Command, InfoNamesTheInstructionSetInUse) {
  for (const std::string& name : cpu_instruction_sets()) {
    EXPECT_EQ(json_of("info", "SOLKERN_INSTRUCTION_SET=" + name)["instruction_set"], name);
  }
  EXPECT_NE(solkern("info").out.find(version()), std::string::npos);
}

TEST_F(Command, ListsThePublishedCases) {
  if (!std::filesystem::exists(kSharedProblems)) GTEST_SKIP() << kSharedProblems << " is absent";
  std::string table = "problem,axes,b200_baseline_us,b200_speed_of_light_us\n";
  const Json list = json_of("list");
  for (const Json& problem : list["problems"]) {
    for (const Json& one : problem["cases"]) {
      std::vector<std::string> axes;
      for (const auto& axis : one["axes"].items())
        axes.push_back(axis.key() + "=" + axis.value().dump());
      table += format_text("{},{},{},{}\n", problem["name"].get<std::string>(), join(axes, " "),
                           one["b200_baseline_us"].dump(), one["b200_speed_of_light_us"].dump());
    }
  }
  std::string published = read_file(std::filesystem::path(kSharedProblems) / "cases.csv");
  std::erase(published, '\r');
  EXPECT_EQ(table, published);
}

TEST_F(Command, ChecksCasesOfTheUsersOwn) {
  const Json result = json_of(
      "check 060_chunk_gated_delta_rule_linear_attention --case seq_len=5,batch_size=3 --case "
      "seq_len=1 --threads 3 --seed 9");
  EXPECT_EQ(result["threads"], 3);
  ASSERT_EQ(result["problems"].size(), 1U);
  const Json& problem = result["problems"][0];
  EXPECT_EQ(problem["name"], "gated_delta_rule");
  EXPECT_EQ(problem["passed"], true);
  EXPECT_EQ(problem["cases"][0]["axes"].dump(), R"({"batch_size":3,"seq_len":5})");
  EXPECT_EQ(problem["cases"][1]["axes"].dump(), R"({"batch_size":1,"seq_len":1})");
  EXPECT_FALSE(problem.contains("latency_us"));
}

TEST_F(Command, HasAServingSuite) {
  const Json list = json_of("list --suite serving");
  size_t cases = 0;
  for (const Json& problem : list["problems"]) cases += problem["cases"].size();
  EXPECT_EQ(list["problems"].size(), 13U);
  EXPECT_EQ(cases, 28U);
  const Json result =
      json_of("check --suite serving --case batch_size=2,key_heads=1,value_heads=2,seq_len=5");
  EXPECT_EQ(result["suite"], "serving");
  ASSERT_EQ(result["problems"].size(), 1U);
  EXPECT_EQ(result["problems"][0]["cases"][0]["outputs"][1]["name"], "final_state");
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"check --suite training", "unknown suite"},
           {"check ssd_scan", "unknown problem"},
           {"check --suite serving 074_fused_gated_mlp_silu", "of the serving suite"},
           {"check --suite serving delta_step --case key_heads=3", "a multiple of key_heads"},
           {"check --suite serving transformer_block --case width=100", "a multiple of 64"},
           {"check --suite serving mla_decode --case batch_size=9000000000000000000", "memory"},
           {"bench --sample-blocks 4", "solkern-sim"}}) {
    EXPECT_TRUE(is_error(solkern(arguments), 2, message)) << arguments;
  }
}

TEST_F(Command, SaysWhenItComparesASample) {
  const Outcome outcome = solkern("check gated_mlp --case batch_size=1,seq_len=257");
  EXPECT_EQ(outcome.status, 0);
  for (const char* text : {"256/257", "seeded sample", "1 of 1 cases passed"}) {
    EXPECT_NE(outcome.out.find(text), std::string::npos) << outcome.out;
  }
}

TEST_F(Command, BenchGivesGeometricMeans) {
  const Json problem =
      json_of("bench --case num_pages=99,num_kv_indices=0 --case num_pages=99,num_kv_indices=70")
          ["problems"][0];
  EXPECT_EQ(problem["name"], "mla_decode");
  for (const char* key : {"latency_us", "limit_share", "needed_share"}) {
    const double product =
        problem["cases"][0][key].get<double>() * problem["cases"][1][key].get<double>();
    EXPECT_GT(product, 0);
    EXPECT_NEAR(problem[key].get<double>() / std::sqrt(product), 1, 1e-9);
  }
  EXPECT_LE(problem["limit_share"], 1);
  EXPECT_GE(problem["cases"][0]["samples"], 5);
}

TEST_F(Command, ScoresAgainstABaseline) {
  const std::string bench =
      "bench --case batch_size=1,num_pages=9,num_kv_indices=7 --baseline peers.json";
  const auto save = [&](const std::string& device, const std::string& tokens,
                        const std::string& time) {
    write_file(
        folder_ / "peers.json",
        "\xEF\xBB\xBF{\r\n" +
            format_text(
                R"("device": "{}", "problems": [{{"name": "mla_decode", "cases": [{{"axes": )"
                R"({{"batch_size": 1, "num_pages": 9, "num_kv_indices": {}}}, "baseline_us": {}}}]}}]}})",
                device, tokens, time));
  };
  EXPECT_TRUE(is_error(solkern(bench), 2, "No such file"));
  save("cpu", "7", "1e9");
  const Json problem = json_of(bench)["problems"][0];
  EXPECT_EQ(problem["cases"][0]["baseline_us"], 1e9);
  EXPECT_EQ(problem["speedup"], 1e9 / problem["cases"][0]["latency_us"].get<double>());
  EXPECT_GT(problem["sol_score"], 0.99);
  EXPECT_EQ(problem["cases_faster"], 1);
  save("cuda", "7", "1");
  EXPECT_TRUE(is_error(solkern(bench), 2, "must be from cpu"));
  save("cpu", "8", "1");
  EXPECT_TRUE(is_error(solkern(bench), 2, "none of the chosen cases"));
  save("cpu", "7", "-1");
  EXPECT_TRUE(is_error(solkern(bench), 2, "must be positive"));
  save("cpu", "7", "fast");
  EXPECT_TRUE(is_error(solkern(bench), 2, "line 2"));
}

TEST_F(Command, NamesTheCauseOfBadUsage) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "a command is required"},
      {"frobnicate", "frobnicate"},
      {"check attention", "unknown problem \"attention\""},
      {"check gated_mlp --case heads=3",
       "unknown axis \"heads\"; gated_mlp has batch_size, seq_len"},
      {"check --case heads=3", "unknown axis"},
      {"check --case seq_len", "takes axis=value"},
      {"check --case seq_len=1e3", "must be a whole number"},
      {"check --case seq_len=99999999999999999999", "must be a whole number"},
      {"check --case seq_len=0", "must be at least 1"},
      {"check --case seq_len=1,seq_len=2", "twice"},
      {"check --case num_pages=4,num_kv_indices=5", "at most num_pages"},
      {"bench gated_mlp --case batch_size=9000000000,seq_len=9000000000", "GB of memory"},
      {"check transformer_block --case batch_size=1,spatial_seq_len=100000000", "GB of memory"},
      {"check --threads 0", "--threads"},
      {"check --seed -1", "--seed"},
      {"check --device tpu", "--device"},
      {"bench --sweep", "--sweep is for the CUDA kernels"},
      {"bench --config mla_tile=16x3", "--config is for the CUDA kernels"},
      {"run gated_mlp --inputs x", "--output is required"}};
  for (const auto& [arguments, text] : mistakes) {
    const Outcome outcome = solkern(arguments);
    EXPECT_TRUE(is_error(outcome, 2, text)) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
  }
}

TEST_F(Command, ReportsSystemFailures) {
  EXPECT_TRUE(is_error(solkern("check --device cuda"), 3, "cuda"));
  EXPECT_TRUE(is_error(solkern("info >/dev/full"), 3, "cannot write"));
}

}  // namespace
}  // namespace solkern::test
