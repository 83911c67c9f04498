// `solkern tune` and its tables, on a simulated GPU.
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "problems/gpu.h"
#include "support/command_test.h"
#include "tuning/tune_case.h"

namespace solkern::test {
namespace {

using cuda::TuningTable;
using eval::Problem;

class SimulatedTuneCommand : public CommandTest {
 protected:
  static constexpr const char* kMla =
      " mla_decode --case batch_size=1,num_pages=99,num_kv_indices=";

  SimulatedTuneCommand() { command_ = program("solkern-sim"); }

  Outcome on_h100(const std::string& arguments, const std::string& before = "") const {
    return solkern(arguments, "PTXSIM_ARCH=sm_90a " + before);
  }

  // The settings that a call used.
  std::string config_of(const std::string& arguments, const std::string& before = "") const {
    const Outcome outcome = on_h100(arguments + " --json", before);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out)["problems"][0]["cases"][0]["config"];
  }

  // Tunes with all that the GEMM could choose forced, so that there is little to measure.
  void tune_mlp(int tokens, const std::string& tile, const std::string& more = "") const {
    const Outcome outcome = on_h100(format_text(
        "tune {} --config gated_tile={},residual_tile=64x64,residual_splits=1 --output table {}",
        mlp(tokens), tile, more));
    ASSERT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  }

  static std::string mlp(int tokens) {
    return format_text("gated_mlp --suite serving --case seq_len={},width=64,hidden=96", tokens);
  }
};

TEST_F(SimulatedTuneCommand, WritesATableThatCheckAndExportTake) {
  const Outcome tuned = on_h100(format_text("tune{0}40{1}40 --output table", kMla,
                                            " --case batch_size=1,num_pages=88,num_kv_indices="));
  ASSERT_EQ(tuned.status, 0) << tuned.err << tuned.out;
  for (const char* text : {"SIMULATED", "[1/2] mla_decode", "the best of", "the same call as"})
    EXPECT_NE(tuned.out.find(text), std::string::npos) << text << " in " << tuned.out;
  const TuningTable table = TuningTable::read(folder_ / "table");
  EXPECT_EQ(table.device, "ptxsim (as an H100)");
  ASSERT_EQ(table.rows.size(), 1U);
  EXPECT_EQ(on_h100(format_text("check{}70 --tuning-table table", kMla)).status, 0);

  const std::string exporting = "export mla_decode --tuning-table table --output solution";
  EXPECT_TRUE(is_error(on_h100(exporting), 2, "(as an H100)\", and the target is a B200"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "solution"));
  EXPECT_NE(on_h100(exporting + " --target local").out.find("1 tuned size"), std::string::npos);
  EXPECT_NE(read_file(folder_ / "solution").find("mla_decode bfloat16 batch=1,heads=16"),
            std::string::npos);
}

TEST_F(SimulatedTuneCommand, AllRowsOfTheScanKeepOneFamilyOfKernels) {
  const std::string scan = "ssd_scan --suite serving --case batch_size=1,heads=2,seq_len=";
  const Outcome first =
      on_h100("tune " + scan + "70 --config ssd_scan_kernel=sequential --output table");
  ASSERT_EQ(first.status, 0) << first.err << first.out;
  const Outcome second = on_h100("tune " + scan + "140 --tuning-table table --output table");
  ASSERT_EQ(second.status, 0) << second.err << second.out;
  const TuningTable table = TuningTable::read(folder_ / "table");
  ASSERT_EQ(table.rows.size(), 2U);
  for (const TuningTable::Row& row : table.rows)
    EXPECT_NE(row.settings.find("ssd_scan_kernel=sequential"), std::string::npos) << row.settings;
  EXPECT_NE(config_of("check --tuning-table table " + scan + "100").find("=sequential"),
            std::string::npos);
}

TEST_F(SimulatedTuneCommand, ACallFollowsTheRowOfTheNearestSize) {
  tune_mlp(40, "128x256");
  tune_mlp(160, "128x128", "--tuning-table table");
  const auto has = [](const std::string& config, const char* setting) {
    return testing::AssertionResult(config.find(setting) != std::string::npos) << config;
  };
  EXPECT_FALSE(has(config_of("check " + mlp(70)), "gated_tile=128x256"));
  EXPECT_TRUE(has(config_of("check --tuning-table table " + mlp(70)), "gated_tile=128x256"));
  EXPECT_TRUE(
      has(config_of("bench " + mlp(90), "SOLKERN_TUNING_TABLE=table"), "gated_tile=128x128"));
  EXPECT_TRUE(has(config_of("check --tuning-table table " + mlp(70), "SOLKERN_TUNING_TABLE=absent"),
                  "gated_tile=128x256"));
}

TEST_F(SimulatedTuneCommand, RefusesAnotherGpusOrVersionsTableButCanReplaceIt) {
  const std::string check = "check " + mlp(40);
  write_file(folder_ / "table", TuningTable{"NVIDIA B200"}.text());
  EXPECT_TRUE(is_error(on_h100(check + " --tuning-table table"), 2,
                       R"x("table" is for "NVIDIA B200", and this GPU is "ptxsim (as an H100)")x"));
  write_file(folder_ / "table", "solkern tuning table\nversion: 0.0.1\ndevice: NVIDIA B200\n");
  EXPECT_TRUE(is_error(on_h100(check, "SOLKERN_TUNING_TABLE=table"), 2, R"(for solkern "0.0.1")"));

  const std::string tune = "tune ssd_step --suite serving --case heads=1 --output ";
  EXPECT_EQ(on_h100(tune + "table", "SOLKERN_TUNING_TABLE=table").status, 0);
  EXPECT_EQ(on_h100(check, "SOLKERN_TUNING_TABLE=table").status, 0);
  EXPECT_TRUE(is_error(on_h100(tune + "absent/table"), 2, "absent/table"));
  EXPECT_TRUE(is_error(on_h100(tune + "table --device cpu"), 2, "tune is for the CUDA kernels"));
}

// The op is made wrong with one tile, and is refused with another.
TEST(SimulatedTuning, DropsAWrongOrRefusedPlanAndSaysSo) {
  Context context = Context::cuda();
  cuda::Tuning& tuning = eval::gpu_of(context)->tuning;
  tuning = {};
  tuning.force("residual_tile=64x64,residual_splits=1");
  Problem problem = eval::find_problem("gated_mlp", eval::Suite::serving);
  problem.bind = [bind = problem.bind, &tuning](const eval::Views& views) {
    eval::BoundCall call = bind(views);
    call.run = [run = call.run, &tuning](Context& on, Workspace workspace) {
      const std::string settings = tuning.describe();  // As chosen for the workspace's size.
      if (settings.find("gated_tile=128x256") != std::string::npos) fail_system("no such launch");
      if (settings.find("gated_tile=64x64") == std::string::npos) run(on, workspace);
    };
    return call;
  };
  const eval::TunedCase tuned = tune_case(context, problem, {{40, 64, 96}}, 0,
                                          *eval::make_timer(context), [](const std::string&) {});
  ASSERT_TRUE(tuned.search.has_right_plan);
  tuning.force(tuned.row.settings);
  EXPECT_TRUE(run_trial(context, problem, {{40, 64, 96}}, {}).passed()) << tuned.row.settings;
  for (const char* text : {"DROPPED", "gated_tile=64x64", "output: 2560 elements are NaN",
                           "gated_tile=128x256", "no such launch"}) {
    EXPECT_NE(tuned.text().find(text), std::string::npos) << text << " in " << tuned.text();
  }
}

// The bytes of the first sequence's outputs. Its inputs are the same in a batch of any size.
std::string first_sequences_outputs(Context& context, const Problem& problem,
                                    const eval::Case& which) {
  eval::Tensors tensors = generate(problem, sizes_of(problem, which), 0);
  const std::unique_ptr<eval::Placement> placement = eval::place(context, tensors);
  const eval::BoundCall call = bind_to_fresh_outputs(problem, *placement);
  call.run(context, placement->workspace(call.workspace_size(context)));
  std::string bytes;
  for (const eval::TensorSpec& output : problem.outputs) {
    placement->bring_back(output.name);
    const eval::HostTensor& tensor = tensors.at(output.name);
    bytes.append(reinterpret_cast<const char*>(tensor.data()), tensor.bytes() / which.axes[0]);
  }
  return bytes;
}

// Whatever a table sets for a larger batch, it changes no bit of a sequence, or it is refused.
TEST(SimulatedTuning, NoTableMakesASequencesBitsDependOnItsBatch) {
  Context context = Context::cuda();
  cuda::Gpu& gpu = *eval::gpu_of(context);
  for (const auto& [name, alone] : {std::pair{"gated_delta_rule", eval::Case{{1, 70, 1, 2}}},
                                    std::pair{"ssd_scan", eval::Case{{1, 70, 1}}}}) {
    const Problem& problem = eval::find_problem(name, eval::Suite::serving);
    eval::Case batch = alone;
    batch.axes[0] = 2;
    gpu.tuning = {};
    const std::string expected = first_sequences_outputs(context, problem, alone);
    TuningTable table{gpu.device.name,
                      {untuned_row(context, problem, alone), untuned_row(context, problem, batch)}};
    std::vector<std::string> settings = gpu.tuning.alternatives();
    settings.emplace_back("gated_tile=64x64");  // Stands for any setting that changes rounding.
    for (const std::string& setting : settings) {
      SCOPED_TRACE(format_text("{} with {}", name, setting));
      table.rows[1].settings = setting;
      gpu.tuning.use_table(table, gpu.device.name);
      gpu.tuning.forget();
      if (cuda::Setting::find(setting.substr(0, setting.find('=')))->bits() == cuda::Bits::same) {
        EXPECT_TRUE(first_sequences_outputs(context, problem, batch) == expected);
        EXPECT_NE(gpu.tuning.describe().find(setting), std::string::npos);
      } else {
        EXPECT_THROW(first_sequences_outputs(context, problem, batch), Error);
        TuningTable agreeing = table;
        agreeing.rows[0].settings = setting;
        gpu.tuning.use_table(agreeing, gpu.device.name);
        EXPECT_TRUE(first_sequences_outputs(context, problem, batch) ==
                    first_sequences_outputs(context, problem, alone));
      }
    }
  }
}

}  // namespace
}  // namespace solkern::test
