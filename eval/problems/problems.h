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

// The same block with another total size of its heads, and another way to make its arguments.
Problem transformer_block_problem(Dimension inner, TransformerBlockArgs (*arguments)(const Views&));

}  // namespace solkern::eval
