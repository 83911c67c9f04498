#include <algorithm>
#include <cmath>
#include <numeric>

#include "problems/gpu.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

class SsdScan : public OpTest {
 protected:
  struct Sizes {
    int64_t batch = 2;
    int64_t tokens = 150;
    int64_t heads = 2;
    int64_t head_size = 64;
    int64_t groups = 1;
    int64_t state_size = 64;
    int64_t states = batch;
  };

  static constexpr std::array kTokenInputs = {&SsdScanArgs::x, &SsdScanArgs::dt, &SsdScanArgs::b,
                                              &SsdScanArgs::c, &SsdScanArgs::z};

  // Steps near 0.05 and slow decay, as in real models.
  SsdScanArgs make(DType dtype, const Sizes& s) {
    const Extents by_head = {s.batch, s.tokens, s.heads, s.head_size};
    const Extents by_group = {s.batch, s.tokens, s.groups, s.state_size};
    const Extents state = {s.states, s.heads, s.head_size, s.state_size};
    return {.x = tensor(dtype, by_head),
            .dt = tensor(dtype, {s.batch, s.tokens, s.heads}),
            .a = tensor(DType::float32, {s.heads}, uniform(-1, -0.1)),
            .b = tensor(dtype, by_group),
            .c = tensor(dtype, by_group),
            .d = tensor(dtype, {s.heads}),
            .z = tensor(dtype, by_head),
            .dt_bias = tensor(DType::float32, {s.heads}, uniform(-4, -3)),
            .dt_softplus = true,
            .initial_state = tensor(DType::float32, state),
            .output = output(dtype, by_head),
            .final_state = output(DType::float32, state)};
  }

  static double bound(DType dtype) { return dtype == DType::float32 ? 1e-4 : 1e-2; }

  void run(const SsdScanArgs& args) { OpTest::run(ssd_scan, ssd_scan_workspace_size, args); }

  void run(SsdStepArgs args) {
    run_on(
        tensors_of(args), [] { return 0; }, [&](Workspace) { ssd_step(context_, args); });
  }

  // On CUDA, if the build has this setting.
  void force(const std::string& setting, const std::string& option) {
    if (is_on_cuda() && cuda::Setting::find(setting) != nullptr)
      eval::gpu_of(context_)->tuning.force(setting + "=" + option);
  }

  void expect_right(const SsdScanArgs& args) {
    SCOPED_TRACE(format_text("{} x {} b {}", to_string(args.x.dtype()), to_string(args.x.shape()),
                             to_string(args.b.shape())));
    const reference::RecurrenceResult expected = reference::ssd_scan(args);
    run(args);
    EXPECT_TRUE(is_close_by_head(args.output, 1, expected.output, bound(args.x.dtype())));
    if (args.final_state) {
      EXPECT_TRUE(
          is_close_by_head(args.final_state, 2, expected.final_states, bound(args.x.dtype())));
    }
  }

  void expect_right(const SsdStepArgs& args) {
    const reference::RecurrenceResult expected = reference::ssd_step(args);
    reference::Array pool = reference::read_all(args.state);
    const int64_t rows = args.state.shape()[1] * args.state.shape()[2];
    for (int64_t item = 0; item < args.x.shape()[0]; ++item) {
      const int64_t slot =
          args.state_indices ? reference::read_index(args.state_indices, item) : item;
      for (int64_t row = 0; row < rows && slot >= 0; ++row)
        std::ranges::copy(expected.final_states[item * rows + row],
                          pool[slot * rows + row].begin());
    }
    run(args);
    EXPECT_TRUE(is_close(args.output, expected.output, bound(args.output.dtype())));
    EXPECT_TRUE(is_close_by_head(args.state, 2, pool, bound(args.state.dtype())));
  }

  // Some of the batch (axis 0) or of the tokens (axis 1), with the states unchanged.
  static SsdScanArgs part(SsdScanArgs args, int axis, int64_t begin, int64_t end) {
    for (const auto input : kTokenInputs) {
      if (args.*input) args.*input = (args.*input).sliced(axis, begin, end);
    }
    args.output = args.output.sliced(axis, begin, end);
    args.seq_idx = args.cu_seqlens = {};
    return args;
  }

  // Token t as a step on the final state, with parameters repeated by strides of 0.
  static SsdStepArgs step_of(const SsdScanArgs& scan, int64_t t) {
    const Extents& state = scan.final_state.shape();
    const auto token = [&](const Tensor& all) {
      const bool has_columns = all.rank() == 4;
      return MutableTensor(
          const_cast<void*>(only(all, 1, t).data()), all.dtype(),
          {state[0], all.shape()[2], has_columns ? all.shape()[3] : state[2]},
          {all.strides()[0], all.strides()[2], has_columns ? all.strides()[3] : 0});
    };
    const auto by_row = [&](const Tensor& by_head) {
      return Tensor(by_head.data(), by_head.dtype(), {state[1], state[2]},
                    {by_head.strides()[0], 0});
    };
    return {.x = token(scan.x),
            .dt = token(scan.dt),
            .a = {scan.a.data(),
                  scan.a.dtype(),
                  {state[1], state[2], state[3]},
                  {scan.a.strides()[0], 0, 0}},
            .b = token(scan.b),
            .c = token(scan.c),
            .d = by_row(scan.d),
            .z = token(scan.z),
            .dt_bias = by_row(scan.dt_bias),
            .dt_softplus = true,
            .state = scan.final_state,
            .output = token(scan.output)};
  }

  void expect_same_alone(SsdScanArgs alone, const Tensor& initial, const Tensor& final_together) {
    const Tensor output_together = std::exchange(alone.output, output_like(alone.output));
    alone.initial_state = initial;
    alone.final_state = final_together ? output_like(final_together) : MutableTensor();
    run(alone);
    EXPECT_TRUE(is_same(alone.output, output_together));
    EXPECT_TRUE(!final_together || is_same(alone.final_state, final_together));
  }
};

TEST_P(SsdScan, IsRightInEveryConfiguration) {
  for (const DType dtype : dtypes()) {
    for (const int64_t tokens : {0, 1, 5, 63, 64, 65, 131}) {
      expect_right(
          make(dtype, {.batch = 1, .tokens = tokens, .state_size = tokens % 3 == 0 ? 64 : 128}));
    }
  }
}

// Two groups of four panels of 64 columns, or enough chunks to use every stage of a pipeline again.
TEST_P(SsdScan, KeepsItsBitsHoweverHeadsShareBAndC) {
  for (const Sizes& sizes :
       {Sizes{.batch = 1, .tokens = 70, .heads = 4, .head_size = 128, .groups = 2},
        Sizes{.batch = 1, .tokens = 390, .heads = 4, .state_size = 128}}) {
    SsdScanArgs args = make(DType::bfloat16, sizes);
    args.z = {};
    expect_right(args);
    if (!is_on_cuda()) continue;
    for (const char* panels : {"2", "1"}) {
      for (const char* multicast : {"on", "off"}) {
        SCOPED_TRACE(format_text("{} panels, multicast {}", panels, multicast));
        force("ssd_scan_panels", panels);
        force("ssd_scan_multicast", multicast);
        expect_same_alone(args, args.initial_state, args.final_state);
      }
    }
  }
}

TEST_P(SsdScan, TakesAnySizesAndOptions) {
  for (int trial = 0; trial < trials(30, 10); ++trial) {
    const int64_t groups = 1 + random_.below(2);
    const Sizes sizes{.batch = 1,
                      .tokens = 1 + random_.below(100),
                      .heads = groups * (1 + random_.below(3)),
                      .head_size = trial < 3 ? 256 : 1 + random_.below(140),
                      .groups = groups,
                      .state_size = 1 + random_.below(is_on_cuda() ? 128 : 256)};
    SsdScanArgs args = make(dtypes()[trial % dtypes().size()], sizes);
    args.d = tensor(DType::float32, {sizes.heads, sizes.head_size});
    for (Tensor* optional : {&args.d, &args.z, &args.dt_bias, &args.initial_state}) {
      if (random_.below(2) == 0) *optional = {};
    }
    if (random_.below(2) == 0) args.final_state = {};
    args.dt_softplus = random_.below(2) == 0;
    args.dt_min = 0.01F;
    args.dt_max = random_.below(2) == 0 ? 0.1F : 100;
    expect_right(args);
  }
}

TEST_P(SsdScan, FollowsHugeTinyAndNoDecay) {
  for (const DType dtype : dtypes()) {
    for (const double a : {-1e9, -300.0, 0.0, 0.2}) {
      const SsdScanArgs args = make(dtype, {.batch = 1});
      fill(args.a, a);
      expect_right(args);
    }
    SsdScanArgs args = make(dtype, {.batch = 1});
    fill(only(args.dt, 1, 70), 500);
    expect_right(args);
    args.initial_state = args.d = {};
    fill(args.dt, -4);  // Softplus must stay accurate where it is tiny.
    expect_right(args);
  }
}

// C·Bᵀ passes float16's range, or falls below it, while the output stays within it.
TEST_P(SsdScan, TakesScoresOfAnySize) {
  for (const DType dtype : dtypes()) {
    for (const auto& [of_b_and_c, of_x] : {std::pair{300.0, 1e-3}, {3e-4, 1e4}}) {
      SsdScanArgs args = make(dtype, {.batch = 1, .tokens = 70, .heads = 1});
      args.initial_state = args.d = args.z = {};
      multiply(args.b, of_b_and_c);
      multiply(args.c, of_b_and_c);
      multiply(args.x, of_x);
      expect_right(args);
    }
  }
}

// The state and dt·x pass float16's range, or fall below it, while the output stays within it.
TEST_P(SsdScan, TakesStatesOfAnySize) {
  for (const DType dtype : dtypes()) {
    for (const auto& [of_state, of_c] : {std::pair{1e6, 1e-4}, {1e-8, 1e4}}) {
      SsdScanArgs args = make(dtype, {.batch = 1, .tokens = 70, .heads = 1, .state_size = 128});
      args.d = args.z = args.dt_bias = {};
      args.dt_softplus = false;
      args.dt = tensor(DType::float32, args.dt.shape(), uniform(0, 0.1 * of_state));
      fill(args.a, -0.5 / of_state);
      multiply(args.initial_state, of_state);
      multiply(args.c, of_c);
      expect_right(args);
    }
  }
}

TEST_P(SsdScan, GivesPackedSequencesTheBitsOfEachAlone) {
  const std::vector<int64_t> starts = {0, 5, 5, 6, 69, 133, 198, 330};
  for (const DType dtype : dtypes()) {
    SsdScanArgs args = make(dtype, {.batch = 1, .tokens = 330, .states = 7});
    args.cu_seqlens = indices(starts, dtype == DType::float16 ? DType::int64 : DType::int32);
    expect_right(args);
    for (int64_t n = 0; n < 7; ++n) {
      expect_same_alone(part(args, 1, starts[n], starts[n + 1]), only(args.initial_state, 0, n),
                        only(args.final_state, 0, n));
    }
  }
}

TEST_P(SsdScan, StartsAnewWhereSeqIdxChanges) {
  const std::vector<int64_t> starts = {0, 64, 65, 100, 150};
  for (const DType dtype : dtypes()) {
    SsdScanArgs args = make(dtype, {.batch = 1});
    args.seq_idx =
        tensor(dtype == DType::float16 ? DType::int64 : DType::int32, {1, 150}, constant(0));
    for (int n = 0; n < 4; ++n) fill(args.seq_idx.sliced(1, starts[n], starts[n + 1]), n % 2);
    expect_right(args);
    fill(only(args.x, 1, 99), kNaN);
    run(args);
    expect_same_alone(part(args, 1, 0, 64), args.initial_state, {});
    expect_same_alone(part(args, 1, 100, 150), {}, args.final_state);
  }
}

TEST_P(SsdScan, GivesASequenceTheSameBitsAloneAndInALargeBatch) {
  const SsdScanArgs args = make(DType::bfloat16, {.batch = 24, .tokens = 70});
  use_threads(2);
  run(args);
  use_threads(7);
  expect_same_alone(part(args, 0, 23, 24), only(args.initial_state, 0, 23),
                    only(args.final_state, 0, 23));
}

// On CUDA, with these few heads, sequences from 1,536 tokens on are split into segments.
TEST_P(SsdScan, KeepsSlowlyDecayingStatesAcrossSegments) {
  force("ssd_scan_panels", "2");
  for (const DType dtype : dtypes()) {
    SsdScanArgs args = make(dtype, {.batch = 1, .tokens = 1601, .state_size = 128});
    args.z = {};
    fill(only(args.a, 0, 0), 0);
    fill(only(args.a, 0, 1), -0.02);
    args.initial_state = args.final_state = tensor(DType::float32, args.final_state.shape());
    expect_right(args);
  }
  // More segments than are chained at once, and a state that is padded.
  const SsdScanArgs args = make(
      DType::bfloat16, {.batch = 1, .tokens = 9300, .heads = 1, .head_size = 9, .state_size = 31});
  fill(args.a, -0.002);
  expect_right(args);
}

// A segment's whole decay passes float32's range, though no state does.
TEST_P(SsdScan, KeepsAStateOfZeroThroughARisingDecay) {
  SsdScanArgs args =
      make(DType::bfloat16, {.batch = 1, .tokens = 1540, .heads = 1, .state_size = 128});
  args.initial_state = {};
  fill(args.a, 8);
  fill(args.x.sliced(1, 0, 1520), 0);
  expect_right(args);
}

TEST_P(SsdScan, KeepsTheBitsAndCheckpointsOfLongSequencesInAPool) {
  // More sequences than a warp has lanes. Sequence 1 is padding, and 0 and 35 are long.
  std::vector<int64_t> starts = {0, 1550};
  for (int n = 1; n < 37; ++n) starts.push_back(starts.back() + (n == 35 ? 2100 : n % 3));
  std::vector<int64_t> slots(37);
  std::iota(slots.rbegin(), slots.rend(), 0);
  slots[1] = -1;
  SsdScanArgs args =
      make(DType::bfloat16, {.batch = 1, .tokens = starts.back(), .head_size = 16, .states = 39});
  args.z = {};
  fill(args.a, -0.03);
  force("ssd_scan_panels", "2");
  const Tensor before = args.initial_state;
  copy(before, args.final_state);
  args.initial_state = args.final_state;
  args.cu_seqlens = indices(starts);
  args.state_indices = indices(slots);
  args.pool.checkpoint_every = 960;
  args.pool.checkpoint_indices = tensor(DType::int32, {37, 2}, constant(-1));
  for (const int64_t m : {0, 1})
    fill(only(only(args.pool.checkpoint_indices, 0, 35), 1, m), 37 + m);
  run(args);
  args.state_indices = {};
  args.pool = {};
  force("ssd_scan_panels", "1");
  for (const int64_t n : {0, 2, 35}) {
    expect_same_alone(part(args, 1, starts[n], starts[n + 1]), only(before, 0, slots[n]),
                      only(args.final_state, 0, slots[n]));
  }
  for (const int64_t m : {0, 1}) {
    SsdScanArgs prefix = part(args, 1, starts[35], starts[35] + 960 * (m + 1));
    prefix.initial_state = only(before, 0, slots[35]);
    EXPECT_TRUE(is_close_by_head(only(args.final_state, 0, 37 + m), 2,
                                 reference::ssd_scan(prefix).final_states, bound(DType::bfloat16)));
  }
}

TEST_P(SsdScan, KeepsTheBitsOfLongPartsThatSeqIdxMarks) {
  // Item 0 begins and ends with long parts, and item 1 has one among short ones.
  const std::vector<std::vector<int64_t>> starts = {{0, 1540, 1547, 1560, 3200},
                                                    {0, 3, 700, 2400, 3200}};
  SsdScanArgs args = make(DType::bfloat16, {.tokens = 3200, .heads = 1, .head_size = 16});
  fill(args.a, -0.03);
  args.seq_idx = tensor(DType::int32, {2, 3200}, constant(0));
  for (const int64_t item : {0, 1}) {
    for (const int n : {1, 3})
      fill(only(args.seq_idx, 0, item).sliced(1, starts[item][n], starts[item][n + 1]), 1);
  }
  run(args);
  for (const int64_t item : {0, 1}) {
    for (int n = 0; n < 4; ++n) {
      expect_same_alone(
          part(part(args, 0, item, item + 1), 1, starts[item][n], starts[item][n + 1]),
          n == 0 ? only(args.initial_state, 0, item) : Tensor(),
          n == 3 ? only(args.final_state, 0, item) : Tensor());
    }
  }
}

// Sequence 1 is padding. With seq_idx, sequence 2 has a short part and then a long one.
TEST_P(SsdScan, KeepsLongPaddingAndBadBoundariesFromThePool) {
  for (const bool has_seq_idx : {false, true}) {
    SsdScanArgs args = make(DType::bfloat16,
                            {.batch = 1, .tokens = 3100, .heads = 1, .head_size = 8, .states = 3});
    args.z = {};
    copy(args.initial_state, args.final_state);
    args.cu_seqlens = indices({0, 0, 1540, 3090});
    args.state_indices = indices({0, -1, 2});
    if (has_seq_idx) {
      args.seq_idx = tensor(DType::int32, {1, 3100}, constant(0));
      fill(args.seq_idx.sliced(1, 0, 1545), 1);
    }
    const reference::Array expected = reference::ssd_scan(args).output;
    run(args);
    EXPECT_TRUE(is_close_by_head(args.output, 1, expected, bound(DType::bfloat16)));
    EXPECT_TRUE(is_same(args.final_state.sliced(0, 0, 2), args.initial_state.sliced(0, 0, 2)));
    if (!is_on_cuda()) continue;
    args.cu_seqlens = indices({0, 1600, -9000, 3100});
    run(args);
    EXPECT_TRUE(
        std::ranges::all_of(values_of(args.output), [](double y) { return std::isnan(y); }));
  }
}

TEST_P(SsdScan, AgreesInOnePassTwoPassesAndSingleSteps) {
  for (const DType dtype : dtypes()) {
    SsdScanArgs args = make(dtype, {.tokens = 100});
    run(args);
    const reference::Array outputs = reference::read_all(args.output);
    const reference::Array states = reference::read_all(args.final_state);
    const Tensor initial = std::exchange(args.initial_state, args.final_state);
    for (const bool by_steps : {false, true}) {
      copy(initial, args.final_state);
      fill(args.output, kNaN);
      for (int64_t t = 0; t < 100; t += by_steps ? 1 : 50) {
        by_steps ? run(step_of(args, t)) : run(part(args, 1, t, t + 50));
      }
      EXPECT_TRUE(is_close_by_head(args.output, 1, outputs, bound(dtype)));
      EXPECT_TRUE(is_close_by_head(args.final_state, 2, states, bound(dtype)));
    }
  }
}

TEST_P(SsdScan, StepsSlotsOfAPoolOfAnyDtype) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    for (const int64_t size : {7, 128, 250}) {
      SsdStepArgs args = step_of(make(dtype, {.batch = 3,
                                              .tokens = 1,
                                              .heads = 4,
                                              .head_size = 37,
                                              .groups = 2,
                                              .state_size = size}),
                                 0);
      args.state = tensor(dtype, {5, 4, 37, size});
      args.state_indices = indices({4, -1, 1});
      expect_right(args);
      args.a = tensor(dtype, args.a.shape(), uniform(-9, 0));
      args.dt = tensor(dtype, args.dt.shape(), uniform(0, 0.1));
      args.dt_softplus = false;
      args.d = args.z = args.dt_bias = {};
      expect_right(args);
    }
  }
}

TEST_P(SsdScan, StepsToTheSameBitsInEveryConfiguration) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    const SsdScanArgs scan = make(dtype, {.tokens = 1, .head_size = 22, .state_size = 132});
    SsdStepArgs args = step_of(scan, 0);
    args.state = output(dtype, args.state.shape());
    copy(scan.initial_state, args.state);
    expect_right(args);
    const Tensor outputs = std::exchange(args.output, output_like(args.output));
    const Tensor states = std::exchange(args.state, output_like(args.state));
    with_every_setting([&] {
      copy(scan.initial_state, args.state);
      fill(args.output, kNaN);
      run(args);
      EXPECT_TRUE(is_same(args.output, outputs));
      EXPECT_TRUE(is_same(args.state, states));
    });
  }
}

TEST_P(SsdScan, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const DType dtype : dtypes()) {
      const SsdScanArgs args = make(dtype, {.tokens = 67});
      expect_right(args);
      expect_right(step_of(args, 3));
    }
  }
}

// The rows are aligned, but a tensor map can have neither of these strides.
TEST_P(SsdScan, KeepsItsBitsWithARepeatedInputAndAReversedOutput) {
  SsdScanArgs args = make(DType::bfloat16, {.tokens = 67, .heads = 1});
  const Tensor b = repeated(args.b, 0);
  copy(b, args.b);
  run(args);
  const MutableTensor other = output_like(args.output);
  const Extents& strides = other.strides();
  const Tensor expected = std::exchange(args.output, {other.sliced(0, 1, 2).data(),
                                                      other.dtype(),
                                                      other.shape(),
                                                      {-strides[0], strides[1], strides[2], 1}});
  args.b = b;
  run(args);
  EXPECT_TRUE(is_same(args.output, expected));
}

TEST_P(SsdScan, TakesMoreThan65535Heads) {
  const SsdScanArgs args = make(
      DType::bfloat16, {.batch = 4100, .tokens = 1, .heads = 16, .head_size = 2, .state_size = 2});
  expect_right(args);
  expect_right(step_of(args, 0));
}

TEST_P(SsdScan, KeepsNaNInItsOwnSequenceAndHead) {
  for (const DType dtype : dtypes()) {
    SsdScanArgs args = make(dtype, {.tokens = 67});
    run(args);
    const Tensor clean = std::exchange(args.output, output_like(args.output));
    fill(only(only(only(args.x, 0, 0), 1, 2), 2, 0), kNaN);
    fill(only(only(only(args.dt, 0, 1), 1, 66), 2, 1), kNaN);
    run(args);
    for (int64_t item = 0; item < 2; ++item) {
      for (int64_t head = 0; head < 2; ++head) {
        const auto of_head = [&](const Tensor& all) { return only(only(all, 0, item), 2, head); };
        EXPECT_TRUE(item == head ? has_nan(of_head(args.output))
                                 : is_same(of_head(args.output), of_head(clean)));
      }
    }
  }
}

// As in padding that was never written. Each batch item is spoiled from a token of its own on.
TEST_P(SsdScan, KeepsNaNAndInfinityFromEarlierTokens) {
  const std::array<int64_t, 4> firsts = {1, 11, 38, 69};
  for (const DType dtype : dtypes()) {
    for (const auto input : kTokenInputs) {
      for (const double poison : kNotFinite) {
        const SsdScanArgs args = make(dtype, {.batch = 4, .tokens = 72, .heads = 1});
        for (int64_t n = 0; n < 4; ++n)
          fill(only(args.*input, 0, n).sliced(1, firsts[n], 72), poison);
        run(args);
        for (int64_t n = 0; n < 4; ++n) {
          SCOPED_TRACE(format_text("{}, {} from token {}", to_string(dtype), poison, firsts[n]));
          SsdScanArgs earlier = part(part(args, 0, n, n + 1), 1, 0, firsts[n]);
          earlier.initial_state = only(args.initial_state, 0, n);
          EXPECT_TRUE(is_close_by_head(earlier.output, 1, reference::ssd_scan(earlier).output,
                                       bound(dtype)));
          EXPECT_TRUE(!std::isnan(poison) || has_nan(only(only(args.output, 0, n), 1, firsts[n])));
        }
      }
    }
  }
}

TEST_P(SsdScan, KeepsNaNAndInfinityInTheirOwnPackedSequence) {
  for (const DType dtype : dtypes()) {
    for (const bool by_seq_idx : {false, true}) {
      SsdScanArgs args =
          make(dtype, {.batch = 1, .tokens = 90, .heads = 1, .states = by_seq_idx ? 1 : 3});
      if (by_seq_idx) {
        args.seq_idx = tensor(DType::int32, {1, 90}, constant(0));
        fill(args.seq_idx.sliced(1, 11, 21), 1);
      } else {
        args.cu_seqlens = indices({0, 11, 21, 90});
      }
      run(args);
      const Tensor outputs = std::exchange(args.output, output_like(args.output));
      const Tensor states = std::exchange(args.final_state, output_like(args.final_state));
      for (const double poison : kNotFinite) {
        for (const auto input : kTokenInputs) fill((args.*input).sliced(1, 11, 21), poison);
        run(args);
        EXPECT_TRUE(is_same(args.output.sliced(1, 0, 11), outputs.sliced(1, 0, 11)));
        EXPECT_TRUE(is_same(args.output.sliced(1, 21, 90), outputs.sliced(1, 21, 90)));
        for (const int64_t n : {0, by_seq_idx ? 0 : 2}) {
          EXPECT_TRUE(is_same(only(args.final_state, 0, n), only(states, 0, n)));
        }
      }
    }
  }
}

TEST_P(SsdScan, RefusesBadArguments) {
  SsdScanArgs args = make(DType::bfloat16, {.tokens = 3});
  SsdStepArgs step = step_of(args, 0);
  args.dt_min = kInfinity;
  args.dt_max = 1;
  EXPECT_TRUE(is_refused([&] { run(args); }, "ssd_scan: dt_min must be at most dt_max"));
  args.a = args.dt;
  EXPECT_TRUE(is_refused([&] { run(args); }, "a must have shape [2], got [2, 3, 2]"));
  step.state_indices = indices({0, 2});
  if (is_on_cuda()) {
    run(step);
    EXPECT_TRUE(has_nan(only(step.output, 0, 1)));
  } else {
    EXPECT_TRUE(
        is_refused([&] { run(step); }, "ssd_step: state_indices[1] must be below the 2 slots"));
  }
}

SOLKERN_ON_EVERY_BACK_END(SsdScan);

}  // namespace
}  // namespace solkern::test
