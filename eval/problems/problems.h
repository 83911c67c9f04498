// Shapes and B200 times are those of NVIDIA's SOL-ExecBench leaderboard, as of August 2026.
#pragma once

#include "problems/problem.h"
#include "solkern/transformer_block.h"

namespace solkern::eval {

Problem gated_delta_rule_problem();
Problem ssd_diagonal_problem();
Problem mla_decode_problem();
Problem gated_mlp_problem();
Problem transformer_block_problem();

// A variant of the block. `inner` is heads × head size, and `arguments` is its adapter.
Problem transformer_block_problem(Dimension inner, TransformerBlockArgs (*arguments)(const Views&));

}  // namespace solkern::eval
