// What the simulator counts of the kernels at the benchmark's widths.
#include "problems/gpu.h"
#include "ptxsim.h"
#include "support/op_test.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

using Launches = std::vector<ptxsim::Launch>;

class SimulatedCounts : public testing::Test {
 protected:
  // Checks a case, with these constants of the problem changed.
  Launches launches_of(const std::string& name, const std::vector<int64_t>& axes,
                       const eval::Sizes& constants = {},
                       eval::Suite suite = eval::Suite::benchmark) {
    problem_ = eval::find_problem(name, suite);
    for (const auto& [constant, size] : constants) problem_.constants.at(constant) = size;
    sizes_ = sizes_of(problem_, {axes});
    ptxsim::take_launches();
    EXPECT_TRUE(run_trial(context_, problem_, {axes}, {}).passed()) << name;
    return ptxsim::take_launches();
  }

  // With each setting that the kernels could have had.
  void expect_clean(const std::string& name, const std::vector<int64_t>& axes,
                    const eval::Sizes& constants, size_t launches) {
    cuda::Tuning& tuning = eval::gpu_of(context_)->tuning;
    EXPECT_EQ(launches_of(name, axes, constants).size(), launches);
    for (const std::string& setting : tuning.alternatives()) {
      tuning = {};
      tuning.force(setting);
      SCOPED_TRACE(setting);
      expect_clean(launches_of(name, axes, constants));
    }
  }

  // Indices and scales take part of a sector whatever is done, so not quite every byte is used.
  static void expect_clean(const Launches& launches) {
    ptxsim::Counts total;
    for (const ptxsim::Launch& launch : launches) {
      total += launch.counts;
      for (const auto& [line, counts] : launch.by_line) {
        EXPECT_EQ(counts.bank_conflicts, 0) << line;
        const bool is_main_loop = counts.tensor_core_instructions > 0;
        // A head of 24 columns fills only three quarters of the two sectors that it is written to.
        ptxsim::Counts avoidable = counts;
        if (launch.kernel.find("attention") != std::string::npos)
          avoidable.global_sectors -= counts.global_bytes_written / 3 / 32;
        EXPECT_TRUE(!is_main_loop || avoidable.sector_efficiency() >= 0.94)
            << line << ": " << counts.text();
      }
    }
    EXPECT_GE(total.sector_efficiency(), 0.9);
  }

  static double bytes_read(const Launches& launches) {
    ptxsim::Counts total;
    for (const ptxsim::Launch& launch : launches) total += launch.counts;
    return static_cast<double>(total.global_bytes_read);
  }

  void pretend_multiprocessors(int count) {
    eval::gpu_of(context_)->device.multiprocessors = count;
  }

  Context context_ = Context::cuda();
  eval::Problem problem_;
  eval::Sizes sizes_;
};

TEST_F(SimulatedCounts, DeltaRuleHasNoConflictsAndFullSectors) {
  expect_clean("gated_delta_rule", {1, 128}, {{"key_heads", 1}, {"value_heads", 4}}, 1);
  eval::gpu_of(context_)->tuning = {};
  expect_clean("gated_delta_rule", {1, 256}, {{"key_heads", 1}, {"value_heads", 4}}, 2);
  EXPECT_EQ(launches_of("gated_delta_rule", {1, 1}).size(), 1U);
}

TEST_F(SimulatedCounts, SsdHasNoConflictsAndFullSectors) {
  expect_clean("ssd_diagonal", {1, 1}, {{"groups", 1}, {"heads", 4}}, 1);
}

TEST_F(SimulatedCounts, SsdScanHasNoConflictsAndFullSectors) {
  eval::Tensors tensors;
  const auto add = [&](const char* name, const Extents& shape) {
    const eval::HostTensor& tensor =
        tensors.try_emplace(name, DType::bfloat16, shape).first->second;
    fill(tensor.view(), 0);
  };
  for (const char* name : {"x", "z", "output"}) add(name, {1, 128, 1, 64});
  for (const char* name : {"b", "c"}) add(name, {1, 128, 1, 128});
  add("dt", {1, 128, 1});
  add("a", {1});
  const auto placement = place(context_, tensors);
  const eval::Views v = placement->views();
  ssd_scan(context_, {.x = v.at("x"),
                      .dt = v.at("dt"),
                      .a = v.at("a"),
                      .b = v.at("b"),
                      .c = v.at("c"),
                      .z = v.at("z"),
                      .output = v.at("output")});
  const Launches launches = ptxsim::take_launches();
  EXPECT_EQ(launches.size(), 1U);
  expect_clean(launches);
}

TEST_F(SimulatedCounts, MlaHasNoConflictsAndFullSectors) {
  pretend_multiprocessors(2);
  expect_clean("mla_decode", {2, 2000, 1000}, {}, 2);
  EXPECT_EQ(launches_of("mla_decode", {1, 200, 108}).size(), 1U);
}

TEST_F(SimulatedCounts, GatedMlpHasNoConflictsAndFullSectors) {
  expect_clean("gated_mlp", {1, 128}, {{"hidden", 512}}, 5);
}

// Beside the weights, a block reads the tokens once for every 64 weight rows.
TEST_F(SimulatedCounts, FewTokensReadTheWeightsOnceInTwoLaunches) {
  constexpr int64_t kWidth = 256;
  constexpr int64_t kHidden = 640;
  pretend_multiprocessors(4);
  for (const int64_t tokens : {1, 16}) {
    const auto expect_once = [&](const Launches& launches, double element_bytes) {
      const double weight_bytes = 3 * kWidth * kHidden * element_bytes;
      EXPECT_EQ(launches.size(), 2U);
      EXPECT_EQ(bytes_read(launches), weight_bytes * static_cast<double>(64 + tokens) / 64);
      expect_clean(launches);
    };
    expect_once(launches_of("gated_mlp", {tokens, kWidth, kHidden}, {}, eval::Suite::serving), 2);
    expect_once(launches_of("gated_mlp", {1, tokens}, {{"width", kWidth}, {"hidden", kHidden}}), 4);
  }
}

TEST_F(SimulatedCounts, TransformerBlockHasNoConflictsAndFullSectors) {
  expect_clean("transformer_block", {1, 256, 80},
               {{"width", 256}, {"context_width", 256}, {"heads", 8}, {"hidden", 256}}, 15);
}

// A guard that computed even one row again would read a whole weight.
TEST_F(SimulatedCounts, GuardsComputeNothingAgainOnUsualInputs) {
  constexpr double kWeightBytes = 4 * 256 * 256;
  const Launches mlp = launches_of("gated_mlp", {1, 24}, {{"width", 256}, {"hidden", 256}});
  const Launches block =
      launches_of("transformer_block", {1, 16, 8},
                  {{"width", 256}, {"context_width", 256}, {"heads", 8}, {"hidden", 256}});
  for (const ptxsim::Launch& last : {mlp.back(), block.back()}) {
    EXPECT_NE(last.kernel.find("guard"), std::string::npos) << last.kernel;
    EXPECT_LT(bytes_read({last}), kWeightBytes) << last.kernel;
  }
}

TEST_F(SimulatedCounts, MlaReadsItsCacheOnceAtFullSize) {
  constexpr int64_t kTokens = 75145;
  const Launches launches = launches_of("mla_decode", {64, 100000, kTokens});
  RecordProperty("reads", std::to_string(bytes_read(launches) / (1152.0 * kTokens)));
  // Everything that the first launch reads, queries and page table included.
  EXPECT_LE(bytes_read({launches.front()}), 1.1 * 1152 * kTokens);
}

TEST_F(SimulatedCounts, StepsAndDraftsReadEachStateOnce) {
  for (const auto& [name, axes] :
       {std::pair<std::string, std::vector<int64_t>>{"delta_step", {2, 1, 2}},
        {"delta_drafts", {2, 1, 2}},
        {"ssd_step", {2, 4}},
        {"ssd_drafts", {2, 4}}}) {
    constexpr double kStateBytes = 2 * 2 * 128 * 128 * 4;
    const double read = bytes_read(launches_of(name, axes, {}, eval::Suite::serving));
    EXPECT_GE(read, kStateBytes) << name;
    // For each token, a warp also reads b and c beside its 4 rows, or q and k beside its 16.
    const double others =
        eval::size(sizes_, "seq_len") * kStateBytes / (name.starts_with("ssd") ? 4 : 16);
    EXPECT_LT(read - others, 1.1 * kStateBytes) << name;
  }
}

TEST_F(SimulatedCounts, MlaReadsItsCacheOnceForFourQueryTokensAndInFloat8) {
  pretend_multiprocessors(2);
  for (const auto& [name, row_bytes] : {std::pair{"mla_drafts", 1152}, {"mla_float8", 576}}) {
    const Launches launches = launches_of(name, {1, 2048, 16}, {}, eval::Suite::serving);
    EXPECT_LE(bytes_read({launches.front()}), 1.1 * row_bytes * 2048) << name;
    expect_clean(launches);
  }
}

TEST_F(SimulatedCounts, SsdReadsItsInputsOnce) {
  pretend_multiprocessors(8);  // One chunk then fills the card as 16 do a real one.
  const double read = bytes_read(launches_of("ssd_diagonal", {1, 1}));
  constexpr double kOutputBytes = 2 * 128 * 32 * 128;
  EXPECT_LE(read, 1.1 * (tensor_bytes(problem_, sizes_) - kOutputBytes));
}

}  // namespace
}  // namespace solkern::test
