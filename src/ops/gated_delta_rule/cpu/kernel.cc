// The gated delta rule on the CPU: how sequences are shared among threads. The formulas are in
// chunk.h and step.h.
//
// No result depends on how the work is shared.
#include "cpu/parallel.h"
#include "ops/gated_delta_rule/cpu/chunk.h"
#include "ops/gated_delta_rule/cpu/sequence.h"
#include "ops/gated_delta_rule/cpu/step.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

struct DeltaPartition : PanelPartition {
  // Packed sequences count as one, since a single long one may be nearly all the work.
  DeltaPartition(const GatedDeltaRuleParams& params, int threads)
      : PanelPartition(std::max<int64_t>(params.args.q.shape()[0], 1) * params.key_heads,
                       params.value_heads / params.key_heads, params.key_size, params.value_size,
                       threads),
        p(params) {}

  const GatedDeltaRuleParams& p;
};

// One task: a sequence's chunks in order, for some state panels of one key head.
template <class Format>
class DeltaTask {
 public:
  DeltaTask(Arena& arena, const DeltaPartition& partition)
      : partition_(partition),
        p_(partition.p),
        chunk_(arena, p_),
        states_(arena, partition.max_panels(), p_.key_size) {}

  void run(const DeltaSequence& sequence, int64_t key_head, int64_t part) {
    key_head_ = key_head;
    part_ = part;
    panels_ = partition_.panels(part);
    const SequenceSlots& slots = sequence.slots();
    if (slots.is_padding()) return zero_output(sequence);
    if (!slots.starts_from_zero() || sequence.length() == 0) load_states(sequence);
    for (int64_t start = 0; start < sequence.length(); start += kDeltaChunk) {
      advance(sequence, start);
      store_states(sequence, slots.checkpoint(start + kDeltaChunk));
    }
    store_states(sequence, slots.last());
  }

 private:
  int64_t head(int64_t panel) const {
    const int64_t index = partition_.panel(part_, panel).head;
    return p_.args.variant == DeltaRuleVariant::models
               ? key_head_ * (p_.value_heads / p_.key_heads) + index
               : index * p_.key_heads + key_head_;
  }
  int64_t column(int64_t panel) const { return partition_.panel(part_, panel).column; }
  int64_t columns(int64_t panel) const { return partition_.panel(part_, panel).columns; }
  Matrix rows(const DeltaSequence& sequence, const Tensor& tensor, int64_t panel) const {
    return sequence.rows(tensor, head(panel)).from(0, column(panel));
  }

  void zero_output(const DeltaSequence& sequence) const {
    const float row[kPanel] = {};
    for (int64_t panel = 0; panel < panels_; ++panel) {
      store_rows(row, 0, sequence.length(), columns(panel), rows(sequence, p_.args.output, panel));
    }
  }

  void load_states(const DeltaSequence& sequence) const {
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const Matrix given = sequence.initial_state(head(panel));
      states_[panel].start_from(given.data != nullptr ? given.from(0, column(panel)) : given,
                                columns(panel));
    }
  }

  void store_states(const DeltaSequence& sequence, int64_t slot) const {
    for (int64_t panel = 0; panel < panels_ && slot >= 0; ++panel) {
      store_rows(states_[panel].values, kPanel, p_.key_size, columns(panel),
                 sequence.stored_state(slot, head(panel)).from(0, column(panel)));
    }
  }

  void advance(const DeltaSequence& sequence, int64_t start) {
    const GatedDeltaRuleArgs& args = p_.args;
    const int64_t length = std::min(kDeltaChunk, sequence.length() - start);
    const bool is_last = start + length == sequence.length();
    const Matrix q = sequence.rows(args.q, key_head_).from(start);
    const Matrix k = sequence.rows(args.k, key_head_).from(start);
    const bool keeps_factors = chunk_.gains_by_factors() && !args.final_state &&
                               sequence.slots().starts_from_zero() &&
                               ceil_div(sequence.length(), kDeltaChunk) == 2;
    chunk_.load_keys(q, k, length);
    if (keeps_factors && is_last) chunk_.read_through_kept_keys();
    for (int64_t panel = 0; panel < panels_; ++panel) {
      if (panel == 0 || column(panel) == 0) chunk_.load_gates(sequence, head(panel), start);
      const Matrix next_v = panel + 1 < panels_
                                ? rows(sequence, args.v, panel + 1).from(start)
                                : rows(sequence, args.v, 0).from(is_last ? start : start + length);
      chunk_.advance({.v = rows(sequence, args.v, panel).from(start),
                      .output = rows(sequence, args.output, panel).from(start),
                      .columns = columns(panel)},
                     next_v, states_[panel], start == 0 && sequence.slots().starts_from_zero(),
                     !(is_last || keeps_factors) || static_cast<bool>(args.final_state));
      if (keeps_factors && !is_last) chunk_.keep_u(states_[panel]);
    }
    if (keeps_factors && !is_last) chunk_.keep_keys();
  }

  const DeltaPartition& partition_;
  const GatedDeltaRuleParams& p_;
  DeltaChunk<Format> chunk_;
  StatePanels<Format> states_;
  int64_t key_head_ = 0;
  int64_t part_ = 0;
  int64_t panels_ = 0;
};

template <class Format>
class GatedDeltaRule {
 public:
  GatedDeltaRule(Arena& arena, int threads, const GatedDeltaRuleParams& params)
      : p_(params),
        threads_(threads_for(params, threads)),
        partition_(params, threads_),
        steps_(arena, threads_, params),
        scans_(arena, threads_, partition_) {}

  void run() const {
    int64_t stepping = 0;
    for (int64_t n = 0; n < p_.sequences.count; ++n) {
      stepping += DeltaSequence(p_, n).takes_steps() ? 1 : 0;
    }
    if (stepping > 0) run_steps();
    if (stepping < p_.sequences.count) run_scans();
    zero_tokens(p_.args.output, 1, p_.sequences.end(), p_.sequences.tokens);
  }

 private:
  static int threads_for(const GatedDeltaRuleParams& p, int threads) {
    const double outputs = product_of(p.args.output.elements());
    const double states = product_of(p.sequences.count, p.value_heads, p.key_size, p.value_size);
    return threads_for_work(threads, product_of(3, outputs, p.key_size), 4 * outputs + states);
  }

  void run_steps() const {
    parallel_for(threads_, p_.sequences.count * p_.value_heads, [&](int thread, int64_t task) {
      const DeltaSequence sequence(p_, task / p_.value_heads);
      if (!sequence.takes_steps()) return;
      const int64_t head = task % p_.value_heads;
      steps_[thread].run(sequence, head,
                         head + 1 < p_.value_heads ? sequence.initial_state(head + 1) : Matrix{});
    });
  }

  void run_scans() const {
    const int64_t parts = partition_.parts();
    parallel_for(threads_, p_.sequences.count * p_.key_heads * parts,
                 [&](int thread, int64_t task) {
                   const DeltaSequence sequence(p_, task / parts / p_.key_heads);
                   if (sequence.takes_steps()) return;
                   scans_[thread].run(sequence, task / parts % p_.key_heads, task % parts);
                 });
  }

  const GatedDeltaRuleParams& p_;
  int threads_;
  DeltaPartition partition_;
  Replicas<DeltaStep, GatedDeltaRuleParams> steps_;
  Replicas<DeltaTask<Format>, DeltaPartition> scans_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t gated_delta_rule_cpu<Isa::SOLKERN_ISA>(const Call& call,
                                              const GatedDeltaRuleParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  return params.args.q.dtype() == DType::bfloat16 ? call.launch<GatedDeltaRule<Bfloat16>>(params)
                                                  : call.launch<GatedDeltaRule<Float32>>(params);
}

}  // namespace solkern
