#include <algorithm>
#include <cmath>

#include "reference/sequence.h"

namespace solkern::reference {
namespace {

struct Token {
  std::vector<double> q, k, v;
  double g;
  double beta;
  Row output;
};

// to += factor·Sᵀx
void add_state_times(Row to, double factor, const Array& state, ConstRow x) {
  for (int64_t d = 0; d < state.rows(); ++d) add_scaled(to, factor * x[d], state[d]);
}

// S += factor·k·uᵀ
void add_to_state(Array& state, double factor, ConstRow k, ConstRow u) {
  for (int64_t d = 0; d < state.rows(); ++d) add_scaled(state[d], factor * k[d], u);
}

void scale(Row row, double factor) {
  for (double& value : row) value *= factor;
}

void decay_state(Array& state, double g) {
  const double factor = std::exp(g);
  for (int64_t d = 0; d < state.rows(); ++d) scale(state[d], factor);
}

void models_recurrence(std::span<Token> tokens, Array& state) {
  for (Token& token : tokens) {
    decay_state(state, token.g);
    std::vector<double>& u = token.v;
    add_state_times(u, -1, state, token.k);
    scale(u, token.beta);
    add_to_state(state, 1, token.k, u);
    add_state_times(token.output, 1, state, token.q);
  }
}

// The chunked form, with each token's own g wherever the recurrence would have their running sum.
void benchmark_chunk(std::span<Token> tokens, double last_g, Array& state) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    Token& token = tokens[i];
    std::vector<double> decay(i + 1, 0.0);  // D[i][j]
    for (size_t j = i; j > 0; --j) decay[j - 1] = decay[j] + tokens[j].g;
    for (double& exponent : decay) exponent = std::exp(exponent);

    std::vector<double>& u = token.v;
    add_state_times(u, -std::exp(token.g), state, token.k);
    for (size_t j = 0; j < i; ++j)
      add_scaled(u, -dot(token.k, tokens[j].k) * decay[j], tokens[j].v);
    scale(u, token.beta);

    add_state_times(token.output, std::exp(token.g), state, token.q);
    for (size_t j = 0; j <= i; ++j) {
      add_scaled(token.output, dot(token.q, tokens[j].k) * decay[j], tokens[j].v);
    }
  }
  decay_state(state, last_g);
  for (const Token& token : tokens)
    add_to_state(state, std::exp(last_g - token.g), token.k, token.v);
}

void benchmark_variant(std::span<Token> tokens, Array& state) {
  constexpr size_t kChunk = 64;
  for (size_t start = 0; start < tokens.size(); start += kChunk) {
    const auto chunk = tokens.subspan(start, std::min(kChunk, tokens.size() - start));
    benchmark_chunk(chunk, chunk.size() == kChunk ? chunk.back().g : 0.0, state);
  }
}

double read_log_decay(const GatedDeltaRuleArgs& args, int64_t item, int64_t token, int64_t head) {
  const double g = element_or(0, args.g, {item, token, head});
  if (!args.a_log) return g;
  return -std::exp(read_element(args.a_log, {head})) *
         softplus(g + element_or(0, args.dt_bias, {head}));
}

double read_beta(const GatedDeltaRuleArgs& args, int64_t item, int64_t token, int64_t head) {
  const double beta = element_or(1, args.beta, {item, token, head});
  if (args.beta_activation == BetaActivation::none) return beta;
  return (args.beta_activation == BetaActivation::sigmoid ? 1 : 2) / (1 + std::exp(-beta));
}

std::vector<Token> read_tokens(const GatedDeltaRuleArgs& args, const Sequence& sequence,
                               int64_t head, Array& output) {
  const int64_t length = args.q.shape()[1];
  const int64_t key_heads = args.q.shape()[2];
  const int64_t heads = args.v.shape()[2];
  const int64_t key_head =
      args.variant == DeltaRuleVariant::models ? head / (heads / key_heads) : head % key_heads;
  const double q_scale = args.scale ? *args.scale : std::pow(args.q.shape()[3], -0.5);
  const auto normalised = [&](std::vector<double> row, double factor) {
    scale(row, args.l2_norm ? factor / std::sqrt(dot(row, row) + 1e-6) : factor);
    return row;
  };

  const int64_t b = sequence.item;
  std::vector<Token> tokens;
  for (int64_t t = sequence.begin; t < sequence.end; ++t) {
    tokens.push_back({.q = normalised(read_row(args.q, {b, t, key_head}), q_scale),
                      .k = normalised(read_row(args.k, {b, t, key_head}), 1),
                      .v = read_row(args.v, {b, t, head}),
                      .g = read_log_decay(args, b, t, head),
                      .beta = read_beta(args, b, t, head),
                      .output = output[(b * length + t) * heads + head]});
  }
  return tokens;
}

}  // namespace

RecurrenceResult gated_delta_rule(const GatedDeltaRuleArgs& args) {
  const Extents& v = args.v.shape();
  const int64_t heads = v[2];
  const int64_t key_size = args.q.shape()[3];
  const int64_t sequences = args.cu_seqlens ? args.cu_seqlens.elements() - 1 : v[0];
  RecurrenceResult result{Array(v[0] * v[1] * heads, v[3]),
                          Array(sequences * heads * key_size, v[3])};
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (int64_t head = 0; head < heads; ++head) {
      const Sequence own(args.cu_seqlens, v[1], args.state_indices, args.pool, sequence);
      if (own.is_padding()) continue;
      Array state = own.start(args.initial_state, head, key_size, v[3]);
      std::vector<Token> tokens = read_tokens(args, own, head, result.output);
      if (args.variant == DeltaRuleVariant::models) {
        models_recurrence(tokens, state);
      } else {
        benchmark_variant(tokens, state);
      }
      for (int64_t d = 0; d < key_size; ++d) {
        add_scaled(result.final_states[(sequence * heads + head) * key_size + d], 1, state[d]);
      }
    }
  }
  return result;
}

}  // namespace solkern::reference
