// What the CPU back end does to its process: threads, forks, memory, and time on absurd sizes.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "support/op_test.h"

namespace solkern::test {
namespace {

class Process : public OpTest {
 protected:
  GatedMlpArgs mlp(int64_t tokens, int64_t hidden) {
    constexpr DType kType = DType::float32;
    return {.x = repeated(tensor(kType, {tokens, 16}), 0),
            .gate = linear(kType, hidden, 16, false),
            .up = linear(kType, hidden, 16, false),
            .down = linear(kType, 16, hidden, false),
            .output = output(kType, {tokens, 16})};
  }

  // A child that hangs is ended by its alarm.
  static bool holds_in_child(const std::function<bool()>& test) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(test() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  static int64_t running_threads() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  }

  static int64_t resident_bytes() {
    int64_t mapped = 0;
    int64_t resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    return resident * sysconf(_SC_PAGESIZE);
  }

  // Every element is the same float, so any shape takes no memory.
  MutableTensor broadcast(const Extents& shape) {
    Extents strides = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = 0;
    return {&element_, DType::float32, shape, strides};
  }

 private:
  float element_ = 0.5F;
};

TEST_P(Process, AForkedChildAndItsOwnChildFinishOnSeveralThreads) {
  const GatedMlpArgs args = mlp(300, 256);
  gated_mlp(context_, args);
  const std::vector<double> expected = values_of(args.output);
  const auto runs = [&] {
    fill(args.output, kNaN);
    gated_mlp(context_, args);
    return values_of(args.output) == expected && running_threads() >= 3;
  };
  EXPECT_TRUE(holds_in_child([&] { return runs() && holds_in_child(runs) && runs(); }));
  EXPECT_TRUE(runs());
}

TEST_P(Process, SmallCallsStartNoThreads) {
  const auto in = [&](const Extents& shape) { return tensor(DType::float32, shape); };
  const Linear layer{in({8, 8})};
  const Attention attention{.heads = 2, .query = layer, .key = layer, .value = layer, .out = layer};
  EXPECT_TRUE(holds_in_child([&] {
    const int64_t before = running_threads();
    gated_mlp(context_, mlp(40, 128));
    pack_weight(context_, in({130, 130}));
    transformer_block(context_, {.x = in({2, 20, 8}),
                                 .context = in({2, 3, 8}),
                                 .self_attention = attention,
                                 .cross_attention = attention,
                                 .gate = layer,
                                 .up = layer,
                                 .down = layer,
                                 .output = in({2, 20, 8})});
    const Tensor rows = in({2, 5, 2, 8});
    const Tensor gates = in({2, 5, 2});
    gated_delta_rule(
        context_,
        {.q = rows, .k = rows, .v = rows, .g = gates, .beta = gates, .output = in({2, 5, 2, 8})});
    ssd_scan(
        context_,
        {.x = rows, .dt = gates, .a = in({2}), .b = rows, .c = rows, .output = in({2, 5, 2, 8})});
    const Tensor chunks = in({2, 1, 5, 2, 8});
    ssd_diagonal(context_, {.x = chunks,
                            .a = in({2, 2, 1, 5}),
                            .b = chunks,
                            .c = chunks,
                            .output = in({2, 1, 5, 2, 8})});
    const Tensor step = in({2, 2, 8});
    ssd_step(context_, {.x = step,
                        .dt = step,
                        .a = in({2, 8, 8}),
                        .b = step,
                        .c = step,
                        .state = in({2, 2, 8, 8}),
                        .output = in({2, 2, 8})});
    mla_decode(context_, {.q_nope = in({2, 2, 512}),
                          .q_pe = in({2, 2, 64}),
                          .ckv_cache = in({2, 4, 512}),
                          .kpe_cache = in({2, 4, 64}),
                          .kv_indptr = indices({0, 1, 2}),
                          .kv_indices = indices({0, 1}),
                          .sm_scale = 0.1F,
                          .output = in({2, 2, 512})});
    merge_attention(context_, {.outputs = rows, .lses = gates, .output = in({5, 2, 8})});
    return running_threads() == before;
  }));
}

// The second time, malloc serves a workspace of this size from its own heap.
TEST_P(Process, ReleasingTheWorkspaceReturnsItsPagesToTheSystem) {
  use_threads(1);
  const GatedMlpArgs args = mlp(960, 2048);
  for (int time = 0; time < 3; ++time) {
    gated_mlp(context_, args);
    EXPECT_FALSE(has_nan(args.output));
    const int64_t before = resident_bytes();
    context_.release_workspace();
    // Some pages of a workspace are never touched, and a sanitizer touches some of its own.
    const auto size = static_cast<int64_t>(gated_mlp_workspace_size(context_, args));
    EXPECT_GT(before - resident_bytes(), size * 2 / 3);
  }
}

TEST_P(Process, AHugeBatchWithNoTokensReturns) {
  constexpr int64_t kBatch = int64_t{1} << 40;
  const auto none = [&](auto... sizes) { return broadcast({kBatch, 0, sizes...}); };
  const Linear layer{broadcast({8, 8})};
  const Attention attention{.heads = 2, .query = layer, .key = layer, .value = layer, .out = layer};
  EXPECT_TRUE(holds_in_child([&] {
    const MutableTensor rows = none(2, 8);
    gated_delta_rule(
        context_, {.q = rows, .k = rows, .v = rows, .g = none(2), .beta = none(2), .output = rows});
    ssd_scan(context_,
             {.x = rows, .dt = none(2), .a = broadcast({2}), .b = rows, .c = rows, .output = rows});
    const MutableTensor chunks = none(4, 2, 8);
    ssd_diagonal(context_, {.x = chunks,
                            .a = broadcast({kBatch, 2, 0, 4}),
                            .b = chunks,
                            .c = chunks,
                            .output = chunks});
    gated_mlp(context_,
              {.x = none(8), .gate = layer, .up = layer, .down = layer, .output = none(8)});
    transformer_block(context_, {.x = none(8),
                                 .context = broadcast({kBatch, 3, 8}),
                                 .self_attention = attention,
                                 .cross_attention = attention,
                                 .gate = layer,
                                 .up = layer,
                                 .down = layer,
                                 .output = none(8)});
    merge_attention(context_, {.outputs = broadcast({2, kBatch, 0, 8}),
                               .lses = broadcast({2, kBatch, 0}),
                               .output = none(8)});
    return true;
  }));
}

// Comparing all pairs of a million indices would take minutes, and meet the child's alarm.
TEST_P(Process, FindsARepeatedSlotAmongVeryMany) {
  for (const int64_t batch : {int64_t{1} << 18, int64_t{1} << 20}) {
    std::vector<int64_t> slots(batch);
    std::iota(slots.rbegin(), slots.rend(), 0);
    slots[batch - 1] = slots[7];
    std::vector<float> memory(2 * batch);
    const Tensor rows = broadcast({batch, 1, 1});
    const SsdStepArgs args{.x = rows,
                           .dt = rows,
                           .a = broadcast({1, 1, 1}),
                           .b = rows,
                           .c = rows,
                           .state_indices = {slots.data(), DType::int64, {batch}},
                           .state = {memory.data(), DType::float32, {batch, 1, 1, 1}},
                           .output = {memory.data() + batch, DType::float32, {batch, 1, 1}}};
    const std::string message = format_text("got {} at [7] and [{}]", slots[7], batch - 1);
    EXPECT_TRUE(holds_in_child([&] {
      const bool refuses = is_refused([&] { ssd_step(context_, args); }, message);
      slots[batch - 1] = 0;
      ssd_step(context_, args);
      return refuses && memory.back() != 0;
    }));
  }
}

SOLKERN_ON(Process, std::vector{cpu_instruction_sets().front()});

}  // namespace
}  // namespace solkern::test
