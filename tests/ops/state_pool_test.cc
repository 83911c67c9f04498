// Pools of states, in every op that takes one. Each call is compared with plain calls on one
// sequence at a time, and with the reference.
#include <algorithm>
#include <numeric>

#include "core/views.h"
#include "problems/gpu.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

enum class Recurrence { delta_rule, scan, step, convolution };

// One row of packed tokens. The step takes it as a batch of equally long sequences.
struct PoolCall {
  std::vector<Tensor> inputs;  // Those with tokens have them as axis 1, and come first.
  MutableTensor output;
  Tensor cu_seqlens{};
  Tensor initial_state{};
  MutableTensor final_state{};
  Tensor state_indices{};
  PoolOptions pool{};
};

using Slots = std::vector<std::vector<int64_t>>;

class StatePools : public OpTest {
 protected:
  static constexpr std::array kAll = {Recurrence::delta_rule, Recurrence::scan, Recurrence::step,
                                      Recurrence::convolution};
  static constexpr std::array kSpeculating = {Recurrence::delta_rule, Recurrence::step,
                                              Recurrence::convolution};
  static constexpr std::array kPacking = {Recurrence::delta_rule, Recurrence::scan,
                                          Recurrence::convolution};

  // Draws the dtypes, the sizes and the states' layout.
  void choose(Recurrence recurrence, int trial) {
    recurrence_ = recurrence;
    dtype_ = dtypes()[trial % dtypes().size()];
    state_dtype_ =
        std::array{DType::float32, DType::bfloat16, DType::float32, DType::float16}[trial / 2 % 4];
    is_transposed_ = random_.below(2) == 1;
    rows_ = trial % 3 == 0 ? 64 : 17 + random_.below(60);
    columns_ = trial % 3 == 0 ? 128 : 17 + random_.below(recurrence == Recurrence::step ? 200 : 60);
    if (recurrence == Recurrence::convolution)
      std::tie(rows_, columns_) = std::pair{3 * columns_, 3 + trial % 3};
    use_threads(1 + trial % 3);
  }

  MutableTensor states(int64_t slots, const RowFill& fill) {
    const auto extents = [&](int64_t rows, int64_t columns) {
      return recurrence_ == Recurrence::convolution ? Extents{slots, rows, columns}
                                                    : Extents{slots, 2, rows, columns};
    };
    const int last = extents(0, 0).rank() - 1;
    return is_transposed_
               ? tensor(state_dtype_, extents(columns_, rows_), fill).transposed(last - 1, last)
               : tensor(state_dtype_, extents(rows_, columns_), fill);
  }

  PoolCall make(const std::vector<int64_t>& lengths, int64_t slots, int64_t padding = 0) {
    starts_.assign(lengths.size() + 1, 0);
    std::partial_sum(lengths.begin(), lengths.end(), starts_.begin() + 1);
    const int64_t tokens = starts_.back() + padding;
    const auto by_head = [&](int64_t heads, int64_t size) {
      return tensor(dtype_, {1, tokens, heads, size});
    };
    const auto gates = [&] { return tensor(DType::float32, {1, tokens, 2}); };
    const auto of_heads = [&](double low, double high) {
      return tensor(DType::float32, {2}, uniform(low, high));
    };
    PoolCall call;
    if (recurrence_ == Recurrence::delta_rule) {
      call.inputs = {by_head(1, rows_), by_head(1, rows_), by_head(2, columns_), gates(),
                     gates(),           of_heads(-5, -3),  of_heads(-1, 1)};
      call.output = output(dtype_, {1, tokens, 2, columns_});
    } else if (recurrence_ == Recurrence::convolution) {
      call.inputs = {tensor(dtype_, {1, tokens, rows_}), tensor(dtype_, {rows_, 4}, weight()),
                     tensor(dtype_, {rows_})};
      call.output = output(dtype_, {1, tokens, rows_});
    } else {
      call.inputs = {by_head(2, rows_), by_head(1, columns_), by_head(1, columns_), gates(),
                     of_heads(-0.05, -0.01)};
      call.output = output(dtype_, {1, tokens, 2, rows_});
    }
    call.cu_seqlens = indices(starts_);
    call.initial_state = call.final_state = states(slots, scaled(0.3));
    return call;
  }

  Tensor table(const Slots& slots) {
    return tensor(DType::int64, {std::ssize(slots), std::ssize(slots[0])},
                  [&, n = size_t{0}](eval::Random&, reference::Row row) mutable {
                    std::ranges::copy(slots[n++], row.begin());
                  });
  }

  // Runs the op, or only gives its reference's result.
  reference::RecurrenceResult call_op(const PoolCall& call, bool is_reference) {
    const std::vector<Tensor>& in = call.inputs;
    const auto either = [&](auto args, auto op, auto size, auto right) {
      if (is_reference) return right(args);
      OpTest::run(op, size, args);
      return reference::RecurrenceResult{};
    };
    if (recurrence_ == Recurrence::delta_rule) {
      return either(GatedDeltaRuleArgs{.q = in[0],
                                       .k = in[1],
                                       .v = in[2],
                                       .g = in[3],
                                       .beta = in[4],
                                       .l2_norm = true,
                                       .cu_seqlens = call.cu_seqlens,
                                       .initial_state = call.initial_state,
                                       .state_indices = call.state_indices,
                                       .output = call.output,
                                       .final_state = call.final_state,
                                       .pool = call.pool,
                                       .a_log = in[5],
                                       .dt_bias = in[6],
                                       .beta_activation = BetaActivation::sigmoid},
                    gated_delta_rule, gated_delta_rule_workspace_size, reference::gated_delta_rule);
    }
    if (recurrence_ == Recurrence::scan) {
      return either(SsdScanArgs{.x = in[0],
                                .dt = in[3],
                                .a = in[4],
                                .b = in[1],
                                .c = in[2],
                                .dt_softplus = true,
                                .cu_seqlens = call.cu_seqlens,
                                .initial_state = call.initial_state,
                                .output = call.output,
                                .final_state = call.final_state,
                                .state_indices = call.state_indices,
                                .pool = call.pool},
                    ssd_scan, ssd_scan_workspace_size, reference::ssd_scan);
    }
    if (recurrence_ == Recurrence::convolution) {
      return either(CausalConv1dArgs{.x = in[0].transposed(1, 2),
                                     .weight = in[1],
                                     .bias = in[2],
                                     .silu = true,
                                     .cu_seqlens = call.cu_seqlens,
                                     .initial_state = call.initial_state,
                                     .state_indices = call.state_indices,
                                     .output = call.output.transposed(1, 2),
                                     .final_state = call.final_state,
                                     .pool = call.pool},
                    causal_conv1d, causal_conv1d_workspace_size, reference::causal_conv1d);
    }
    SsdStepArgs args = step_arguments(call);
    if (is_reference) return reference::ssd_step(args);
    run_on(
        tensors_of(args), [] { return 0; }, [&](Workspace) { ssd_step(context_, args); });
    return {};
  }

  static SsdStepArgs step_arguments(const PoolCall& call) {
    const std::vector<Tensor>& in = call.inputs;
    const int64_t batch = call.cu_seqlens ? call.cu_seqlens.elements() - 1 : 1;
    const auto batched = [&](const Tensor& packed, int64_t size) {
      const Extents& strides = packed.strides();
      const int64_t tokens = packed.shape()[1] / batch;
      return MutableTensor(
          const_cast<void*>(packed.data()), packed.dtype(),
          {batch, tokens, packed.shape()[2], size},
          {tokens * strides[1], strides[1], strides[2], packed.rank() == 4 ? 1 : 0});
    };
    const int64_t rows = last_size(in[0]);
    const int64_t columns = last_size(in[1]);
    return {.x = batched(in[0], rows),
            .dt = batched(in[3], rows),
            .a = {in[4].data(), in[4].dtype(), {2, rows, columns}, {1, 0, 0}},
            .b = batched(in[1], columns),
            .c = batched(in[2], columns),
            .dt_softplus = true,
            .state_indices = call.state_indices,
            .state = call.final_state,
            .output = batched(call.output, rows),
            .pool = call.pool};
  }

  void run(const PoolCall& call) { call_op(call, false); }

  // A plain call on some tokens, which updates `state` in place. Returns the output.
  Tensor run_alone(const PoolCall& whole, int64_t begin, int64_t end, const MutableTensor& state) {
    PoolCall call{whole.inputs, output_like(whole.output.sliced(1, begin, end)), {}, state, state};
    for (Tensor& input : call.inputs) {
      if (input.rank() >= 3) input = input.sliced(1, begin, end);
    }
    run(call);
    return call.output;
  }

  // Whether the calls so far have followed a forced setting whose options differ in their bits.
  bool has_other_rounding() {
    if (!is_on_cuda()) return false;
    return std::ranges::any_of(
        eval::gpu_of(context_)->tuning.followed(), [](const std::string& forced) {
          return cuda::Setting::find(forced.substr(0, forced.find('=')))->bits() !=
                 cuda::Bits::same;
        });
  }

  MutableTensor copy_of(const Tensor& pool) {
    const MutableTensor own = states(pool.shape()[0], nullptr);
    copy(pool, own);
    return own;
  }

  // Runs the call, whose output must be near the reference's.
  void expect_output_is_right(const PoolCall& call) {
    const reference::Array expected = call_op(call, true).output;
    run(call);
    EXPECT_TRUE(
        is_close_by_head(call.output, 1, expected, dtype_ == DType::float32 ? 1e-4 : 1.5e-2));
  }

  // On the CPU the call is refused with nothing written. On CUDA the first sequence gets NaN and
  // leaves its slots, 0 and 1, alone.
  void expect_caught(const PoolCall& call, const std::string& message) {
    SCOPED_TRACE(message);
    const Tensor before = copy_of(call.final_state);
    fill(call.output, 7);
    if (!is_on_cuda()) {
      EXPECT_TRUE(is_refused([&] { run(call); }, message));
      EXPECT_TRUE(is_same(call.final_state, before));
      EXPECT_EQ(values_of(call.output), std::vector<double>(call.output.elements(), 7));
      return;
    }
    run(call);
    EXPECT_TRUE(is_same(call.final_state.sliced(0, 0, 2), before.sliced(0, 0, 2)));
    for (const double value : values_of(call.output.sliced(1, 0, starts_[1])))
      ASSERT_TRUE(std::isnan(value));
  }

  Recurrence recurrence_ = Recurrence::delta_rule;
  DType dtype_ = DType::bfloat16;
  DType state_dtype_ = DType::float32;
  bool is_transposed_ = false;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<int64_t> starts_;
};

TEST_P(StatePools, GiveEachSequenceTheBitsOfAPlainCall) {
  for (const Recurrence recurrence : kAll) {
    for (int trial = 0; trial < trials(24, 8); ++trial) {
      SCOPED_TRACE(format_text("op {} trial {}", static_cast<int>(recurrence), trial));
      choose(recurrence, trial);
      const bool is_step = recurrence == Recurrence::step;
      const int64_t each = 1 + trial % 3;
      std::vector<int64_t> lengths = {1, 0, 130 + random_.below(20), 1 + random_.below(70), 5, 3};
      if (is_step) lengths.assign(lengths.size(), each);
      PoolCall call = make(lengths, 9, is_step ? 0 : trial % 4);
      const std::vector<int64_t> slots = random_.distinct(9, 9);
      std::vector<int64_t> sources(slots.begin(), slots.begin() + 6);
      sources[4] = -1;
      call.pool.pad_slot_id = sources[5];
      std::vector<int64_t> targets = sources;
      if (trial % 2 == 1) {  // One state moves, and one is not stored.
        targets[0] = slots[6], targets[3] = -1;
        call.pool.final_indices = indices(targets, DType::int64);
      }
      call.state_indices = indices(sources);
      const std::vector<int64_t> has_state = {
          random_.below(2), random_.below(2), trial / 2 % 2, 1, 1, 1};
      call.pool.has_initial_state = indices(has_state, DType::boolean);
      const MutableTensor expected = copy_of(call.final_state);
      for (size_t n = 0; n < 4; ++n) {
        if (has_state[n] == 0) fill(only(call.final_state, 0, sources[n]), 1000);
        if (has_state[n] == 0) fill(only(expected, 0, sources[n]), 1000);
      }
      expect_output_is_right(call);

      for (size_t n = 0; n < 4; ++n) {
        const MutableTensor state = copy_of(only(expected, 0, sources[n]));
        if (has_state[n] == 0) fill(state, 0);
        const Tensor alone = run_alone(call, starts_[n], starts_[n + 1], state);
        EXPECT_EQ(values_of(call.output.sliced(1, starts_[n], starts_[n + 1])), values_of(alone))
            << n;
        if (targets[n] >= 0) copy(state, only(expected, 0, targets[n]));
      }
      EXPECT_EQ(values_of(call.final_state), values_of(expected));
    }
  }
}

TEST_P(StatePools, KeepCheckpointsThatAreTheStatesOfPrefixes) {
  for (const Recurrence recurrence : kPacking) {
    for (int trial = 0; trial < trials(12, 3); ++trial) {
      SCOPED_TRACE(format_text("op {} trial {}", static_cast<int>(recurrence), trial));
      choose(recurrence, trial);
      const int64_t every = trial % 3 == 2 ? 128 : 64;
      PoolCall call = make({3 * every + 9, every - 1, 2 * every}, 9);
      const Tensor before = copy_of(call.final_state);
      const Slots checkpoints = {{3, -1}, {4, 99}, {5, 6}};  // The second sequence reaches none.
      call.state_indices = indices({0, 1, 2});
      call.pool = {.checkpoint_every = every, .checkpoint_indices = table(checkpoints)};
      const auto by_prefixes = [&] {
        const MutableTensor expected = copy_of(before);
        for (int64_t n = 0; n < 3; ++n) {
          const auto keep = [&](int64_t tokens, int64_t slot) {
            const MutableTensor state = copy_of(only(before, 0, n));
            run_alone(call, starts_[n], starts_[n] + tokens, state);
            copy(state, only(expected, 0, slot));
          };
          keep(starts_[n + 1] - starts_[n], n);
          for (int64_t m = 0; m < 2 && n != 1; ++m) {
            if (checkpoints[n][m] >= 0) keep((m + 1) * every, checkpoints[n][m]);
          }
        }
        return values_of(expected);
      };
      const std::vector<double> by_default = by_prefixes();
      with_every_setting([&] {
        copy(before, call.final_state);
        run(call);
        EXPECT_EQ(values_of(call.final_state), has_other_rounding() ? by_prefixes() : by_default);
      });
    }
  }
}

TEST_P(StatePools, KeepEachDraftTokensStateAsSingleStepsWould) {
  for (const Recurrence recurrence : kSpeculating) {
    for (int trial = 0; trial < trials(24, 8); ++trial) {
      SCOPED_TRACE(format_text("op {} trial {}", static_cast<int>(recurrence), trial));
      choose(recurrence, trial);
      const bool is_step = recurrence == Recurrence::step;
      PoolCall call = make(is_step ? std::vector<int64_t>(4, 3) : std::vector<int64_t>{4, 1, 0, 3},
                           16, is_step ? 0 : 2);
      const std::vector<int64_t> order = random_.distinct(16, 16);
      Slots slots;
      for (int64_t n = 0; n < 4; ++n)
        slots.emplace_back(order.begin() + 4 * n, order.begin() + 4 * n + 4);
      const std::vector<int64_t> accepted = {1 + random_.below(4), 1 + random_.below(4), 2, 3};
      slots[3][1] = -1;
      call.state_indices = table(slots);
      call.pool.num_accepted_tokens = indices(accepted);
      const Tensor before = copy_of(call.final_state);
      const MutableTensor expected = copy_of(before);
      expect_output_is_right(call);

      state_dtype_ = DType::float32;  // As between the drafts.
      for (size_t n = 0; n < 4; ++n) {
        const MutableTensor state = copy_of(only(before, 0, slots[n][accepted[n] - 1]));
        for (int64_t token = starts_[n]; token < starts_[n + 1]; ++token) {
          run_alone(call, token, token + 1, state);
          if (const int64_t slot = slots[n][token - starts_[n]]; slot >= 0)
            copy(state, only(expected, 0, slot));
        }
      }
      EXPECT_EQ(values_of(call.final_state), values_of(expected));
    }
  }
}

TEST_P(StatePools, CatchABadIndexOrCount) {
  for (const Recurrence recurrence : kAll) {
    choose(recurrence, 1);
    PoolCall call = make({2, 2}, 4);
    call.state_indices = indices({4, 2});
    expect_caught(call, "state_indices[0] must be below the 4 slots");
    call.state_indices = indices({0, 2});
    call.pool.final_indices = indices({int64_t{1} << 40, 2}, DType::int64);
    expect_caught(call, "final_indices[0] must be below the 4 slots");
    if (recurrence == Recurrence::scan) continue;
    call.pool = {};
    call.state_indices = table({{0, 7}, {2, 3}});
    expect_caught(call, "state_indices[0] must be below the 4 slots");
    call.state_indices = table({{0}, {2}});
    expect_caught(call, "sequence 0 must have at most the 1 tokens");
    call.state_indices = table({{0, 1}, {2, 3}});
    for (const int64_t accepted : {0, 3, -1}) {
      call.pool.num_accepted_tokens = indices({accepted, 1});
      expect_caught(call, "num_accepted_tokens[0] must be from 1 to 2");
    }
  }
}

TEST_P(StatePools, CatchABadCheckpointOrBoundary) {
  for (const Recurrence recurrence : kPacking) {
    choose(recurrence, 1);
    PoolCall call = make({70, 2}, 4);
    call.state_indices = indices({0, 2});
    call.pool = {.checkpoint_every = 64, .checkpoint_indices = table({{4}, {3}})};
    expect_caught(call, "checkpoint_indices[0] must be below the 4 slots");
    call.pool.checkpoint_every = 96;
    EXPECT_TRUE(is_refused([&] { run(call); }, "checkpoint_every must be a positive multiple"));
    call.pool = {};
    call.state_indices = indices({2, 3});
    for (const std::vector<int64_t>& starts :
         Slots{{0, 70, 73}, {1, 70, 72}, {0, 70, 5}, {0, -3, 72}}) {
      call.cu_seqlens = indices(starts);
      expect_caught(call, "cu_seqlens must ");
    }
  }
}

TEST_P(StatePools, RefuseASlotThatTwoSequencesWouldRaceFor) {
  if (is_on_cuda()) GTEST_SKIP() << "CUDA does not detect a repeated slot";
  for (const Recurrence recurrence : kAll) {
    choose(recurrence, 1);
    PoolCall call = make({2, 2}, 4);
    call.state_indices = indices({1, 1});
    expect_caught(call, "must name each slot once, got 1 at [0] and [1]");
    call.pool.final_indices = indices({1, 2});
    expect_caught(call, "must not start from a slot that another sequence writes");
    call.pool.final_indices = indices({0, 2});  // Both may read a shared prefix.
    expect_output_is_right(call);
  }
}

TEST_P(StatePools, WriteAnOutputOfAnyDtype) {
  for (const Recurrence recurrence : kAll) {
    choose(recurrence, 0);
    for (const DType dtype : {DType::float32, DType::float16}) {
      PoolCall call = make({3, 3}, 2);
      call.output = output(dtype, call.output.shape());
      expect_output_is_right(call);
    }
  }
}

SOLKERN_ON_EVERY_BACK_END(StatePools);

}  // namespace
}  // namespace solkern::test
