// Mamba-2's scan on the CPU: how sequences are shared among threads. The formulas are in
// chunk.h.
//
// A chunk also ends where seq_idx changes, so each sequence gets the bits that it would alone.
#include <cstring>

#include "cpu/parallel.h"
#include "cpu/states.h"
#include "ops/ssd_scan/cpu/chunk.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

struct SsdPartition : PanelPartition {
  // Packed sequences count as one, since a single long one may be nearly all the work.
  SsdPartition(const SsdScanParams& params, int threads)
      : PanelPartition(std::max<int64_t>(params.args.x.shape()[0], 1) * params.groups,
                       params.heads / params.groups, params.state_size, params.head_size, threads),
        p(params) {}

  const SsdScanParams& p;
};

// The matrix is null if the tensor is absent.
Matrix matrix_or_none(const Tensor& tensor, std::initializer_list<int64_t> index, int64_t row,
                      int64_t column) {
  return tensor ? matrix_of(tensor, index).from(row, column) : Matrix{};
}

// One task: a sequence's chunks in order, for some state panels of one group of heads.
template <class Format>
class SsdTask {
 public:
  SsdTask(Arena& arena, const SsdPartition& partition)
      : partition_(partition),
        p_(partition.p),
        args_(p_.args),
        chunk_(arena, p_),
        states_(arena, partition.max_panels(), p_.state_size) {}

  void run(int64_t sequence, int64_t group, int64_t part) {
    const Sequences::Range range = p_.sequences.range(sequence);
    const SequenceSlots slots(p_.pool, sequence, range.length);
    item_ = range.item;
    group_ = group;
    part_ = part;
    panels_ = partition_.panels(part);
    if (slots.is_padding()) return zero_output(range);
    bool state_is_zero = slots.starts_from_zero();
    for (int64_t panel = 0; panel < panels_ && (!state_is_zero || range.length == 0); ++panel) {
      states_[panel].start_from(
          state_is_zero ? Matrix{} : state_in(args_.initial_state, slots.source(), panel),
          columns(panel));
    }
    const int64_t end = range.start + range.length;
    for (int64_t start = range.start; start < end;) {
      const int64_t stop = end_of_chunk(start, end);
      const bool resets = stop < end && changes_at(stop);
      advance(start, stop - start, state_is_zero, stop < end ? !resets : p_.pool.is_written);
      store_states(slots.checkpoint(stop - range.start));
      state_is_zero = resets;
      start = stop;
    }
    store_states(slots.last());
  }

 private:
  Matrix state_in(const Tensor& states, int64_t slot, int64_t panel) const {
    return matrix_of(states, {slot, head(panel), kColumn, kRow}).from(0, column(panel));
  }

  void store_states(int64_t slot) const {
    for (int64_t panel = 0; panel < panels_ && slot >= 0; ++panel) {
      store_rows(states_[panel].values, kPanel, p_.state_size, columns(panel),
                 state_in(args_.final_state, slot, panel));
    }
  }

  void zero_output(const Sequences::Range& range) const {
    const float row[kPanel] = {};
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const Matrix output = matrix_of(args_.output, {item_, kRow, head(panel), kColumn});
      store_rows(row, 0, range.length, columns(panel), output.from(range.start, column(panel)));
    }
  }

  int64_t head(int64_t panel) const {
    return group_ * (p_.heads / p_.groups) + partition_.panel(part_, panel).head;
  }
  int64_t column(int64_t panel) const { return partition_.panel(part_, panel).column; }
  int64_t columns(int64_t panel) const { return partition_.panel(part_, panel).columns; }

  bool changes_at(int64_t token) const {
    if (!args_.seq_idx) return false;
    const Matrix pair = matrix_of(args_.seq_idx, {item_, kColumn}).from(0, token - 1);
    return std::memcmp(pair.data, pair.address(0, 1), size_of(pair.dtype)) != 0;
  }

  int64_t end_of_chunk(int64_t start, int64_t end) const {
    const int64_t furthest = std::min(start + ScanChunk<Format>::kChunk, end);
    int64_t stop = start + 1;
    while (stop < furthest && !changes_at(stop)) ++stop;
    return stop;
  }

  void advance(int64_t start, int64_t length, bool state_is_zero, bool keeps_state) {
    const auto rows = [&](const Tensor& tensor, int64_t index, int64_t first_column = 0) {
      return matrix_or_none(tensor, {item_, kRow, index, kColumn}, start, first_column);
    };
    chunk_.load_group(rows(args_.b, group_), rows(args_.c, group_), length);
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const int64_t h = head(panel);
      if (panel == 0 || column(panel) == 0) {
        chunk_.load_head(matrix_of(args_.dt, {item_, kColumn, h}).from(0, start),
                         load_element(matrix_of(args_.a, {h})),
                         args_.dt_bias ? load_element(matrix_of(args_.dt_bias, {h})) : 0);
      }
      const int64_t next = (panel + 1) % panels_;
      chunk_.advance({.x = rows(args_.x, h, column(panel)),
                      .d = matrix_or_none(p_.d, {h, kColumn}, 0, column(panel)),
                      .z = rows(args_.z, h, column(panel)),
                      .output = rows(args_.output, h, column(panel)),
                      .next_x = rows(args_.x, head(next), column(next)).from(next > 0 ? 0 : length),
                      .columns = columns(panel)},
                     states_[panel], state_is_zero, keeps_state);
    }
  }

  const SsdPartition& partition_;
  const SsdScanParams& p_;
  const SsdScanArgs& args_;
  ScanChunk<Format> chunk_;
  StatePanels<Format> states_;
  int64_t item_ = 0;
  int64_t group_ = 0;
  int64_t part_ = 0;
  int64_t panels_ = 0;
};

template <class Format>
class SsdScan {
 public:
  SsdScan(Arena& arena, int threads, const SsdScanParams& params)
      : p_(params),
        threads_(threads_for(params, threads)),
        partition_(params, threads_),
        scans_(arena, threads_, partition_) {}

  void run() const {
    const int64_t parts = partition_.parts();
    parallel_for(threads_, p_.sequences.count * p_.groups * parts, [&](int thread, int64_t task) {
      scans_[thread].run(task / parts / p_.groups, task / parts % p_.groups, task % parts);
    });
    zero_tokens(p_.args.output, 1, p_.sequences.end(), p_.sequences.tokens);
  }

 private:
  static int threads_for(const SsdScanParams& p, int threads) {
    const double outputs = product_of(p.args.output.elements());
    const double states = product_of(p.sequences.count, p.heads, p.head_size, p.state_size);
    return threads_for_work(threads, product_of(2, outputs, p.state_size), 2 * outputs + states);
  }

  const SsdScanParams& p_;
  int threads_;
  SsdPartition partition_;
  Replicas<SsdTask<Format>, SsdPartition> scans_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t ssd_scan_cpu<Isa::SOLKERN_ISA>(const Call& call, const SsdScanParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  return params.args.x.dtype() == DType::bfloat16 ? call.launch<SsdScan<Bfloat16>>(params)
                                                  : call.launch<SsdScan<Float32>>(params);
}

}  // namespace solkern
