#pragma once

#include "problems/adapters/adapter.h"
#include "solkern/transformer_block.h"

namespace solkern::eval {

inline constexpr int64_t kBlockHeadSize = 24;

inline LayerNorm norm_arguments(const Views& tensors, const std::string& name) {
  return {tensors.at(name + "_weight"), tensors.at(name + "_bias")};
}

inline Attention attention_arguments(const Views& tensors, const std::string& name) {
  const Tensor query = tensors.at(name + "_to_q_weight");
  return {.heads = query.shape()[0] / kBlockHeadSize,
          .query = {query},
          .key = {tensors.at(name + "_to_k_weight")},
          .value = {tensors.at(name + "_to_v_weight")},
          .out = {tensors.at(name + "_to_out_weight"), tensors.at(name + "_to_out_bias")}};
}

inline TransformerBlockArgs transformer_block_arguments(const Views& tensors) {
  const Tensor weight = tensors.at("ff_linear1_weight");
  const Tensor bias = tensors.at("ff_linear1_bias");
  const int64_t hidden = weight.shape()[0] / 2;
  return {.x = tensors.at("hidden_states"),
          .context = tensors.at("encoder_hidden_states"),
          .norm1 = norm_arguments(tensors, "norm1"),
          .self_attention = attention_arguments(tensors, "attn1"),
          .norm2 = norm_arguments(tensors, "norm2"),
          .cross_attention = attention_arguments(tensors, "attn2"),
          .norm3 = norm_arguments(tensors, "norm3"),
          .gate = {weight.sliced(0, hidden, 2 * hidden), bias.sliced(0, hidden, 2 * hidden)},
          .up = {weight.sliced(0, 0, hidden), bias.sliced(0, 0, hidden)},
          .down = {tensors.at("ff_linear2_weight"), tensors.at("ff_linear2_bias")},
          .activation = Activation::gelu_tanh,
          .norm_eps = scalar(tensors, "norm_eps"),
          .precision = Precision::high,
          .output = tensors.at("output")};
}

}  // namespace solkern::eval
