// The warpgroup of warpgroups.cu that has one panel's state h, 16 rows in each warp. Its three
// products of a chunk are started one by one, and the operands of each are made while the one
// before runs.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/causal.cuh"
#include "ops/ssd_scan/cuda/block.cuh"

namespace solkern::cuda::scan {

template <class B>
class StateGroup {
 public:
  SOLKERN_DEVICE StateGroup(const WarpgroupParams& p, Warpgroup& group)
      : p_(p),
        group_(group),
        state_sums_(group.place(0)),
        weighted_(group.place(B::kWeightedPlace)),
        output_sums_(group.place(B::kOutputPlace)),
        input_(group.place(B::kInputPlace)),
        rounded_state_(group.place(B::kRoundedStatePlace)) {}

  SOLKERN_DEVICE void sum_up() {
    state_sums_.write(state_);
    block().for_each_chunk(block().inputs, [&](uint32_t item, int /*length*/) {
      const X weighted = weigh(load_x(item), item);
      group_.wait(state_sums_, weighted_);
      if (item > 0) block().inputs.release(item - 1);
      state_ = state_sums_.read();
      start_update(weighted, item);
    });
    group_.wait(state_sums_, weighted_);
    state_ = state_sums_.read();
    stored(p_.split.states, task().place).store(state_);
  }

  SOLKERN_DEVICE void scan() {
    const Panel own = panel();
    const int column = own.column + Warpgroup::first_row();
    const RawFloat raw_d[] = {load_d(p_, own.head, column, 0), load_d(p_, own.head, column, 1)};
    wait_for_earlier_launch();
    if (task().source >= 0) stored(task().sources(p_), task().source).load(state_);
    const RowValues<kFragment> d = {{raw_d[0].value(), raw_d[1].value()}};

    block().for_each_chunk(block().inputs, [&](uint32_t item, int length) {
      if (__any_sync(kAllLanes, block().chunk(item).resets) != 0) [[unlikely]] {
        state_ = {};
        state_sums_.write(state_);  // Without it, the branch becomes a select for each element.
      }
      rounded_state_.write(rounded<kType>(state_));
      group_.start(set_to_product<kType, B::kStateSize>(output_sums_, rounded_state_,
                                                        from(block().tiles(item).c)));
      // The score group clears the rest of a short chunk's tiles.
      if (length < kChunk) scored().wait_until_filled(item);
      const X x = load_x(item);
      start_update(weigh(x, item), item);

      group_.wait<1>(output_sums_, rounded_state_);
      start_own_tokens(x, d, item);
      group_.wait(state_sums_, weighted_, output_sums_, input_);
      scored().release(item);
      gate_and_put(item);

      state_ = state_sums_.read();
      if (p_.pool.most_checkpoints > 0 && length == kChunk) {
        const auto end = task().tokens.start + int64_t{kChunk} * (item + 1);
        store_state(task().checkpoint(p_, end));
      }
    });
    store_state(task().final_slot(p_));
  }

 private:
  // This warp's 16 rows of Xᵀ and of Yᵀ.
  using X = Operand<kFragment, kChunk>;
  using Y = Accumulator<kFragment, kChunk>;

  static SOLKERN_DEVICE B& block() { return B::get(); }
  static SOLKERN_DEVICE const Task& task() { return block().task; }
  SOLKERN_DEVICE int index() const { return B::kPanels == 1 ? 0 : group_.index(); }
  SOLKERN_DEVICE Panel panel() const { return Panel::of_block<B::kPanels>(p_, opaque(index())); }
  SOLKERN_DEVICE auto& scored() const { return block().scored[index()]; }
  SOLKERN_DEVICE const PanelFactors& factors(uint32_t item) const {
    return block().factors(item, index());
  }

  SOLKERN_DEVICE StoredState<B::kStateSize> stored(const View<4>& states, int64_t slot) const {
    const Panel own = panel();
    return {states,       slot,         own.head, own.column + Warpgroup::first_row(),
            p_.head_size, p_.state_size};
  }

  SOLKERN_DEVICE void store_state(int64_t slot) {
    if (slot >= 0) stored(p_.final_state, slot).store(state_);
  }

  SOLKERN_DEVICE X load_x(uint32_t item) const {
    return X::load<Side::left>(
        transposed(block().tiles(item).panels[index()], 0, Warpgroup::first_row()));
  }

  SOLKERN_DEVICE X weigh(const X& x, uint32_t item) const {
    X weighted;
    SOLKERN_UNROLL
    for (int j = 0; j < kChunk / kFragment; ++j)
      weighted.fragments[0][j] = factors(item).weigh(x.fragments[0][j], kFragment * j);
    return weighted;
  }

  SOLKERN_DEVICE void start_update(const X& weighted, uint32_t item) {
    state_.scale_rows(RowValues<kFragment>::all(factors(item).from_state[kChunk - 1]));
    state_sums_.write(state_);
    weighted_.write(weighted);
    group_.start(
        add_product_to<kType, kChunk>(state_sums_, weighted_, transposed(block().tiles(item).b)));
  }

  // Decays h·Cᵀ, and adds what the chunk's own tokens contribute.
  SOLKERN_DEVICE void start_own_tokens(X x, const RowValues<kFragment>& d, uint32_t item) {
    Y y = output_sums_.read();
    y.for_each([&](float& value, Place at) {
      const float2 pair =
          unpack<kType>(x.fragments[0][at.across / 2].squares[at.slot][at.across % 2]);
      value = fmaf(at.in_pair == 0 ? pair.x : pair.y, d[at.slot],
                   __fmul_rn(value, factors(item).from_state[at.column]));
    });
    if (may_be_non_finite<kType>(x.fragments[0])) [[unlikely]] {
      move_non_finite_in_chunk(x, y);
    }
    output_sums_.write(y);
    input_.write(x);
    scored().wait_until_filled(item);
    group_.start(
        add_product_to<kType, kChunk>(output_sums_, input_, from(block().scores(item, index()))));
  }

  // The product takes in the zeros above the diagonal too, so every block of x must be finite. NaN
  // goes on from the last token of each block to all of the next.
  static SOLKERN_DEVICE void move_non_finite_in_chunk(X& x, Y& y) {
    RowValues<kFragment> before = RowValues<kFragment>::all(0);
    SOLKERN_UNROLL
    for (int j = 0; j < kChunk / kFragment; ++j) {
      FloatFragment reached;
      reached.for_each([&](float& value, Place at) { value = before[at.slot]; });
      move_non_finite<kType, Side::left>(x.fragments[0][j], reached, 0);
      reached.for_each([&](float value, Place at) {
        if (value != 0) y.pair(at.slot, 2 * j + at.across)[at.in_pair] = kNaN;
      });
      before = RowValues<kFragment>::make([&](int slot) {
        return __shfl_sync(kAllLanes, reached.pair(slot, 1)[1], lane_index() | 3);
      });
    }
  }

  // Y replaces the columns of X that only this warp has read.
  SOLKERN_DEVICE void gate_and_put(uint32_t item) {
    typename B::Stage& tiles = block().tiles(item);
    Y y = output_sums_.read();
    if (B::kMayGate && p_.z.data != nullptr) {
      const X z = X::load<Side::left>(transposed(tiles.z(), 0, Warpgroup::first_row()));
      y.for_each([&](float& value, Place at) {
        const float2 pair =
            unpack<kType>(z.fragments[0][at.across / 2].squares[at.slot][at.across % 2]);
        value *= silu(at.in_pair == 0 ? pair.x : pair.y);
      });
    }
    put<kChunk, true>(tiles.panels[index()], 0, Warpgroup::first_row(), rounded<kType>(y));
    fence_for_async_readers();
    block().outputs.mark_filled(item);
  }

  const WarpgroupParams& p_;
  Warpgroup& group_;
  Accumulator<kFragment, B::kStateSize> state_;  // While no product has it.
  Sums<B::kStateSize> state_sums_;
  LeftOperand<kChunk> weighted_;
  Sums<kChunk> output_sums_;
  LeftOperand<kChunk> input_;
  LeftOperand<B::kStateSize> rounded_state_;
};

}  // namespace solkern::cuda::scan
