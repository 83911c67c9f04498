// Routed experts on the CPU:  output[t] = Σ over k of weight[t, k] · mlp[expert[t, k]](x[t]).
//
// The choices are sorted by expert, so that each expert's weights are read once for all its tokens.
// They go in waves, which bounds the workspace. In a wave, the light experts are shared out, each
// to one thread, and each heavy one then has all threads. The wave's results are added in the order
// of the experts, so the bits do not depend on which thread had which.
#include <numeric>

#include "cpu/arithmetic.h"
#include "cpu/feed_forward.h"
#include "cpu/parallel.h"
#include "ops/gated_experts/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMaxLightRows = 2 * kBandRows;

// Consecutive sorted choices of one expert.
struct ExpertGroup {
  // In rows: reading the weights takes as long as multiplying about six rows by them.
  int64_t cost() const { return rows + 6; }

  int64_t expert;
  int64_t first;
  int64_t rows;
};

// What runs one expert on some threads.
struct ExpertRunner {
  struct Sizes {
    const GatedExpertsParams& params;
    int threads;
    int64_t rows;
  };

  ExpertRunner(Arena& arena, const Sizes& sizes)
      : arithmetic(
            linear_arithmetic(kIsa, sizes.params.args.x.dtype(), sizes.params.args.precision)),
        engine(arena, sizes.threads, arithmetic, std::max(sizes.params.width, sizes.params.hidden)),
        x(arena, arithmetic, sizes.rows, sizes.params.width),
        hidden(arena, arithmetic, sizes.rows, sizes.params.hidden) {}

  Arithmetic arithmetic;
  LinearEngine engine;
  Activations x;
  Activations hidden;
};

Linear layer_of(const Tensor& stacked, int64_t expert) {
  const Extents& strides = stacked.strides();
  return {Tensor(matrix_of(stacked, {expert}).data, stacked.dtype(),
                 {stacked.shape()[1], stacked.shape()[2]}, {strides[1], strides[2]})};
}

class GatedExperts {
 public:
  GatedExperts(Arena& arena, int threads, const GatedExpertsParams& params)
      : p_(params),
        threads_(threads_for(params, threads)),
        wave_rows_(std::clamp<int64_t>(params.tokens * params.choices, 1, kMaxMicroBatchRows)),
        ends_(arena.take<int64_t>(params.experts + 1)),
        sorted_(arena.take<int64_t>(params.tokens, params.choices)),
        groups_(arena.take<ExpertGroup>(params.experts)),
        results_(arena, wave_rows_, params.outputs),
        sums_(arena, params.tokens, params.outputs),
        team_(arena, {params, threads_, wave_rows_}),
        alone_(arena, threads_, {params, 1, std::min(wave_rows_, kMaxLightRows)}) {}

  void run() {
    sort_choices();
    for_each_span([&](int64_t column, int64_t count) {
      for (int64_t token = 0; token < p_.tokens; ++token)
        std::fill_n(sums_.row(token) + column, padded(count), 0.0F);
    });
    for (int64_t first = 0, expert = 0; first < ends_[p_.experts];) {
      // An expert that does not fit waits for the next wave, unless it is the first.
      int64_t groups = 0;
      int64_t end = first;
      for (; expert < p_.experts && (end == first || ends_[expert] - first <= wave_rows_);
           ++expert) {
        const int64_t rows = std::min(ends_[expert] - end, wave_rows_);
        if (rows > 0) groups_[groups++] = {expert, end, rows};
        end += rows;
        if (end < ends_[expert]) break;
      }
      run_wave(groups, first);
      add_wave(first, end);
      first = end;
    }
    for_each_span([&](int64_t column, int64_t count) {
      store_rows(sums_.values + column, sums_.stride, p_.tokens, count,
                 matrix_of(p_.args.output, {kRow, kColumn}).from(0, column));
    });
  }

 private:
  static int threads_for(const GatedExpertsParams& p, int threads) {
    const double weights = product_of(p.choices, p.hidden, 2 * p.width + p.outputs);
    return threads_for_work(threads, product_of(p.tokens, weights), weights);
  }

  // A counting sort. Afterwards ends_[e] is where expert e's choices end, and the last entry is
  // their count.
  void sort_choices() {
    const auto for_each_choice = [&](auto visit) {
      for (int64_t token = 0; token < p_.tokens; ++token) {
        for (int64_t choice = 0; choice < p_.choices; ++choice) {
          const int64_t expert = p_.expert_of(token, choice);
          if (expert >= 0) visit(expert, token * p_.choices + choice);
        }
      }
    };
    std::fill_n(ends_, p_.experts + 1, 0);
    for_each_choice([&](int64_t expert, int64_t) { ++ends_[expert + 1]; });
    std::partial_sum(ends_, ends_ + p_.experts + 1, ends_);
    for_each_choice([&](int64_t expert, int64_t choice) { sorted_[ends_[expert]++] = choice; });
  }

  // A light expert is at most a quarter of a thread's share, so no thread ends long after the
  // others.
  void run_wave(int64_t groups, int64_t first) {
    int64_t cost = 0;
    for (int64_t i = 0; i < groups; ++i) cost += groups_[i].cost();
    const ExpertGroup* heavy =
        std::partition(groups_, groups_ + groups, [&](const ExpertGroup& group) {
          return group.rows <= kMaxLightRows && 4 * group.cost() * threads_ <= cost;
        });
    parallel_for(threads_, heavy - groups_, [&](int thread, int64_t i) {
      ExpertRunner own = alone_[thread];
      run_expert(own, groups_[i], first);
    });
    for (; heavy != groups_ + groups; ++heavy) run_expert(team_, *heavy, first);
  }

  void run_expert(ExpertRunner& runner, const ExpertGroup& group, int64_t first_of_wave) const {
    const GatedExpertsArgs& args = p_.args;
    runner.engine.prepare(runner.x, group.rows, p_.width, [&](int64_t row, float* values) {
      load_row(row_of(args.x, sorted_[group.first + row] / p_.choices), p_.width, values);
    });
    gate_and_up(runner.engine, runner.x, layer_of(args.gate, group.expert),
                layer_of(args.up, group.expert), args.activation, runner.hidden);
    const Linear down = layer_of(args.down, group.expert);
    runner.engine.multiply(runner.hidden, {&down}, [&](const OutputTile& sums) {
      for (int64_t i = 0; i < sums.rows; ++i) {
        float* result = results_.row(group.first - first_of_wave + sums.first_row + i);
        std::copy_n(sums.row(i), sums.columns, result + sums.first_column);
      }
    });
  }

  void add_wave(int64_t first, int64_t end) const {
    for_each_span([&](int64_t column, int64_t count) {
      for (int64_t i = first; i < end; ++i) {
        const int64_t token = sorted_[i] / p_.choices;
        const Vector factor = splat(
            load_element(matrix_of(p_.args.expert_weights, {token, sorted_[i] % p_.choices})));
        const float* result = results_.row(i - first) + column;
        float* sums = sums_.row(token) + column;
        for (int64_t at = 0; at < count; at += kLanes)
          store(hn::MulAdd(factor, load(result + at), load(sums + at)), sums + at);
      }
    });
  }

  // Calls visit(first column, count) on all threads, for spans that cover the output.
  template <class Visitor>
  void for_each_span(Visitor visit) const {
    const int threads = threads_for_work(threads_, 0, product_of(wave_rows_, p_.outputs));
    const int64_t span = padded(ceil_div(p_.outputs, threads));
    parallel_for(threads, ceil_div(p_.outputs, span), [&](int, int64_t task) {
      visit(task * span, std::min(span, p_.outputs - task * span));
    });
  }

  const GatedExpertsParams& p_;
  int threads_;
  int64_t wave_rows_;
  int64_t* ends_;
  int64_t* sorted_;  // Each is token · choices + choice.
  ExpertGroup* groups_;
  FloatRows results_;  // Of the wave's choices.
  FloatRows sums_;
  ExpertRunner team_;
  Replicas<ExpertRunner, ExpertRunner::Sizes> alone_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t gated_experts_cpu<Isa::SOLKERN_ISA>(const Call& call, const GatedExpertsParams& params) {
  return call.launch<cpu::HWY_NAMESPACE::GatedExperts>(params);
}

}  // namespace solkern
