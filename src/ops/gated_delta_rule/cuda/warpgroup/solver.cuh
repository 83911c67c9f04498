// The warpgroup that does what needs no state. With n and m the norm factors of the keys and the
// queries, and D[i,j] = exp(γᵢ − γⱼ):
//   A = diag(n)·K·Kᵀ ∘ D below the diagonal;   P = diag(m)·Q·Kᵀ ∘ D on and below it
//   N = (I + diag(β·n)·A)⁻¹·diag(β·n);   X = P·N;   T = diag(exp(d₆₃ − d))·N
// N has taken up the norms of the columns, so a warp needs only those of its own 16 rows.
//
// Warp w inverts diagonal block w in float32. Then, by substitution over the blocks with mma.sync,
// it finds block row w of X and block column w of T, which gives the warps nearly equal work. With
// alike keys both are small differences of large terms, so all their operands have two parts.
#pragma once

#include "cuda/tile/causal.cuh"
#include "ops/gated_delta_rule/cuda/warpgroup/stages.cuh"

namespace solkern::cuda::delta_warpgroups {

template <bool kHasOutput>
class Solver {
 public:
  SOLKERN_DEVICE Solver(const Params& p, Warpgroup& group)
      : p_(p), group_(group), own_(uniform_warp_index() % kWarpgroupWarps) {}

  SOLKERN_DEVICE void run() {
    SolvedChunk& solved = shared().solution_of(rank_in_pair());
    if (own_ == 0) solved.to_update_high.clear_corners();
    if (own_ == 1) solved.to_update_low.clear_corners();
    if (own_ == 2) solved.to_output_high.clear_corners();
    if (own_ == 3) solved.to_output_low.clear_corners();
    for_each_chunk(p_, [&](const DeltaTask&, int, uint32_t item) {
      if (is_solved_here(item)) solve(item, solved);
    });
  }

 private:
  using Rows = RowValues<kFragment>;
  // Element s is the block that lies s blocks from the warp's diagonal block.
  using Blocks = FloatFragment[kBlocksInChunk];

  using SplitBlocks = HighLow[kBlocksInChunk];

  struct Products {
    Blocks overlaps;
    Blocks scores;
    Rows key_squares;
    Rows key_norm;
    Rows query_norm;
  };

  SOLKERN_DEVICE void solve(uint32_t item, SolvedChunk& solved) {
    shared().keys.wait_until_filled(item);
    Products products = multiply(shared().keys_of(item));
    shared().gates.wait_until_filled(item / kPair);
    HeadScratch& gates = shared().gates_of(item / kPair);
    const float first_reflection = find_reflection(products, gates);
    decay_and_invert_diagonal_block(products, gates);
    decay_lower_blocks(products, gates);
    group_.sync();
    SplitBlocks x{};  // Blocks that were left undefined would hold their registers throughout.
    SplitBlocks t{};
    if constexpr (kHasOutput) solve_for_output(products.scores, x);
    solve_for_update(gates, t);

    shared().solved.wait_until_free(item);
    store_triangles(x, t, solved);
    store_factors(products, gates, first_reflection, solved);
    shared().gates.release(item / kPair);
    group_.publish();
    if (own_ != 0) return;
    const uint32_t bytes = solved.bytes_in_use(kHasOutput);
    if (is_elected()) shared().solved.send(item, &solved, bytes, rank_in_pair() ^ 1);
    shared().solved.mark_filled(item);
  }

  // Q passes through registers, which also gives its norms. Those of K are K·Kᵀ's diagonal.
  SOLKERN_DEVICE Products multiply(const Shared::Keys& keys) {
    Products products;
    Sums<kChunk> overlaps(group_.place(0));
    group_.start(set_to_product<kType, kKeySize>(overlaps, from(keys.k), from(keys.k)));
    if constexpr (kHasOutput) {
      Sums<kChunk> scores(group_.place(kChunk));
      LeftOperand<kKeySize> queries(group_.place(2 * kChunk));
      const auto q = Operand<kFragment, kKeySize>::load<Side::left>(from(keys.q, kFragment * own_));
      products.query_norm = query_norms(q);
      queries.write(q);
      group_.start(set_to_product<kType, kKeySize>(scores, queries, from(keys.k)));
      group_.wait(overlaps, scores, queries);
      take_lower_blocks(scores.read(), products.scores);
    } else {
      group_.wait(overlaps);
    }
    take_lower_blocks(overlaps.read(), products.overlaps);
    products.key_squares = Rows::make([&](int slot) {
      const float* pair = products.overlaps[0].pair(slot, slot);
      const int holder = 4 * lane_row() + lane_row() / 2;
      return __shfl_sync(kAllLanes, lane_row() % 2 == 0 ? pair[0] : pair[1], holder);
    });
    products.key_norm =
        Rows::make([&](int slot) { return norm_factor(p_, products.key_squares[slot]); });
    return products;
  }

  SOLKERN_DEVICE Rows query_norms(const Operand<kFragment, kKeySize>& q) const {
    if (!p_.l2_norm) return Rows::all(p_.scale);
    auto squares = Rows::all(0);
    SOLKERN_UNROLL
    for (const Fragment& fragment : q.fragments[0]) {
      widen<kType>(fragment).for_each(
          [&](float x, Place at) { squares[at.slot] = fmaf(x, x, squares[at.slot]); });
    }
    return Rows::make(
        [&](int slot) { return p_.scale * norm_factor(p_, sum_over_lanes<1, 4>(squares[slot])); });
  }

  SOLKERN_DEVICE void take_lower_blocks(const Accumulator<kFragment, kChunk>& rows,
                                        Blocks& blocks) const {
    SOLKERN_UNROLL
    for (int step = 0; step < kBlocksInChunk; ++step) {
      blocks[step] = rows.block(0, 0);
      SOLKERN_UNROLL
      for (int column = 1; column + step < kBlocksInChunk; ++column) {
        const FloatFragment other = rows.block(0, kFragment * column);
        blocks[step].for_each(
            [&](float& value, Place at) { value = own_ == column + step ? other[at] : value; });
      }
    }
  }

  // Among the warp's tokens. SolvedChunk says what it is for.
  SOLKERN_DEVICE float find_reflection(const Products& products, const HeadScratch& gates) const {
    float first = kChunk;
    SOLKERN_UNROLL
    for (int slot = 1; slot >= 0; --slot) {
      const int token = own_token(slot);
      const float norm = products.key_norm[slot];
      const float beta = gates.beta[token] * (norm * norm * products.key_squares[slot]);
      const LogDecay before = token > 0 ? gates.gamma.at[token - 1] : LogDecay{};
      const float decay = gates.gamma.at[token].since(before);
      if (beta > SolvedChunk::kReflectingBeta && decay > SolvedChunk::kLittleDecay) first = token;
    }
    __syncwarp();  // β is about to take up the norms.
    return -maximum_over_lanes<4>(-first);
  }

  // Scores above the diagonal are replaced by 0 and not multiplied by it, as a later token may be
  // NaN. The substitution reads no overlap from there.
  SOLKERN_DEVICE void decay_and_invert_diagonal_block(Products& products,
                                                      HeadScratch& gates) const {
    const LogDecay* gamma = gates.gamma.at + kFragment * own_;
    products.scores[0].for_each([&](float& score, Place at) {
      const float decay = at.across > at.slot ? 0 : gamma[at.row].since(gamma[at.column]);
      products.overlaps[0].pair(at.slot, at.across)[at.in_pair] *=
          -products.key_norm[at.slot] * decay;
      if (kHasOutput)
        score = at.column <= at.row ? score * products.query_norm[at.slot] * decay : 0;
    });
    gates.store_diagonal_block(own_, products.overlaps[0]);
    if (lane_column() == 0) {
      SOLKERN_UNROLL
      for (int slot = 0; slot < 2; ++slot) gates.beta[own_token(slot)] *= products.key_norm[slot];
    }
    __syncwarp();
    if (lane_index() < 8)
      gates.invert(own_, lane_index()).store(shared().inverses[own_], lane_index());
    __syncwarp();
  }

  SOLKERN_DEVICE void decay_lower_blocks(Products& products, const HeadScratch& gates) const {
    SOLKERN_UNROLL
    for (int step = 1; step < kBlocksInChunk; ++step) {
      const int column = own_ - step;
      if (column < 0) break;
      const float* since = gates.since_block[column];
      products.overlaps[step].for_each([&](float& overlap, Place at) {
        const float decay = exp2(since[own_token(at.slot)] - since[kFragment * column + at.column]);
        overlap *= -products.key_norm[at.slot] * decay;
        if (kHasOutput)
          products.scores[step].pair(at.slot, at.across)[at.in_pair] *=
              products.query_norm[at.slot] * decay;
      });
      store_columns(overlaps(own_, column), HighLow::of(products.overlaps[step]));
    }
  }

  SOLKERN_DEVICE void store_factors(const Products& products, const HeadScratch& gates,
                                    float first_reflection, SolvedChunk& solved) const {
    if (lane_index() == 0) solved.factors.first_reflections[own_] = first_reflection;
    if (lane_column() != 0) return;
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      const int token = own_token(slot);
      const float decay = gates.d[token].since();
      solved.factors.recall[token] = products.key_norm[slot] * decay;
      if (kHasOutput) solved.factors.query[token] = products.query_norm[slot] * decay;
      if (token == kChunk - 1) solved.factors.state_decay = decay;
    }
  }

  // From the diagonal leftwards:  X[w,b] = (P[w,b] − Σ over c > b of X[w,c]·A[c,b])·N[b,b].
  SOLKERN_DEVICE void solve_for_output(Blocks& scores, SplitBlocks& x) const {
    SOLKERN_UNROLL
    for (int step = 0; step < kBlocksInChunk; ++step) {
      const int block = own_ - step;
      if (block < 0) break;
      // Only the warp's own block of tokens has some that are later than a row of X.
      const auto add = [&](FloatFragment& sums, const HighLow& left,
                           const PreparedChunk::Words& words) {
        HighLow right = load_columns<true>(words);
        if (step == 0 && __builtin_expect(may_be_non_finite<kType, 1>({right.high}), 0)) {
          move_non_finite<kType, Side::right>(right.high, sums, 0);
          move_non_finite<kType, Side::right>(right.low, sums, 0);
        }
        multiply_add(sums, 0, left, right);
      };
      FloatFragment sums;
      add(sums, HighLow::of(scores[step]), shared().inverses[block]);
      x[step] = HighLow::of(sums);
      SOLKERN_UNROLL
      for (int next = step + 1; next < kBlocksInChunk; ++next) {
        if (next <= own_) add(scores[next], x[step], overlaps(block, own_ - next));
      }
    }
  }

  // From the diagonal downwards, and transposed:  N[b,w] = −N[b,b]·Σ over c < b of A[b,c]·N[c,w].
  SOLKERN_DEVICE void solve_for_update(const HeadScratch& gates, SplitBlocks& t) const {
    const LogDecay last = gates.d[kChunk - 1];
    Blocks sums;
    SOLKERN_UNROLL
    for (int step = 0; step < kBlocksInChunk; ++step) {
      const int block = own_ + step;
      if (block >= kBlocksInChunk) break;
      FloatFragment n;
      HighLow parts;
      if (step == 0) {
        parts = load_columns<true>(shared().inverses[block]);
        n = widen<kType>(parts.high);
        n += widen<kType>(parts.low);
      } else {
        multiply_add(n, 0, HighLow::of(sums[step]), load_columns(shared().inverses[block]));
        parts = HighLow::of(n);
      }
      SOLKERN_UNROLL
      for (int next = step + 1; next < kBlocksInChunk; ++next) {
        if (own_ + next < kBlocksInChunk)
          multiply_add(sums[next], 0, parts, load_columns(overlaps(own_ + next, block)));
      }
      n.for_each([&](float& value, Place at) {
        value = __fmul_rn(value, last.since(gates.d[kFragment * block + at.column]));
      });
      t[step] = HighLow::of(n);
    }
  }

  SOLKERN_DEVICE void store_triangles(const SplitBlocks& x, const SplitBlocks& t,
                                      SolvedChunk& solved) const {
    SOLKERN_UNROLL
    for (int step = 0; step < kBlocksInChunk; ++step) {
      if (kHasOutput && step <= own_) {
        solved.to_output_high.put_block<false>(own_, own_ - step, x[step].high);
        solved.to_output_low.put_block<false>(own_, own_ - step, x[step].low);
      }
      if (own_ + step < kBlocksInChunk) {
        solved.to_update_high.put_block<true>(own_ + step, own_, t[step].high);
        solved.to_update_low.put_block<true>(own_ + step, own_, t[step].low);
      }
    }
  }

  // A block of −A.
  static SOLKERN_DEVICE PreparedChunk::Words& overlaps(int row, int column) {
    return shared().overlaps[strictly_lower_block(row, column)];
  }

  // The opposite of load_columns.
  static SOLKERN_DEVICE void store_columns(PreparedChunk::Words& to, const HighLow& block) {
    const auto& squares = reinterpret_cast<const InverseColumns::Squares&>(to);
    const auto store = [&](int part, const Fragment& fragment) {
      stmatrix_x4<true>(shared_address(squares[part]) + sizeof(uint4) * lane_index(),
                        reinterpret_cast<const uint4&>(fragment));
    };
    store(0, block.high);
    store(1, block.low);
  }

  SOLKERN_DEVICE int own_token(int slot) const { return kFragment * own_ + Rows::row(slot); }

  const Params& p_;
  Warpgroup& group_;
  int own_;  // The warp's block of 16 tokens.
};

}  // namespace solkern::cuda::delta_warpgroups
