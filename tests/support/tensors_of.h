// The tensors in each op's arguments.
#pragma once

#include <vector>

#include "solkern/solkern.h"

namespace solkern::test {

using TensorList = std::vector<Tensor*>;

inline TensorList with_pool(PoolOptions& pool, TensorList tensors) {
  tensors.insert(tensors.end(), {&pool.has_initial_state, &pool.num_accepted_tokens,
                                 &pool.final_indices, &pool.checkpoint_indices});
  return tensors;
}

inline TensorList tensors_of(CausalConv1dArgs& a) {
  return with_pool(a.pool, {&a.x, &a.weight, &a.bias, &a.cu_seqlens, &a.initial_state,
                            &a.state_indices, &a.output, &a.final_state});
}

inline TensorList tensors_of(GatedDeltaRuleArgs& a) {
  return with_pool(a.pool, {&a.q, &a.k, &a.v, &a.g, &a.beta, &a.cu_seqlens, &a.initial_state,
                            &a.state_indices, &a.output, &a.final_state, &a.a_log, &a.dt_bias});
}

inline TensorList tensors_of(SsdDiagonalArgs& a) { return {&a.x, &a.a, &a.b, &a.c, &a.output}; }

inline TensorList tensors_of(SsdScanArgs& a) {
  return with_pool(
      a.pool, {&a.x, &a.dt, &a.a, &a.b, &a.c, &a.d, &a.z, &a.dt_bias, &a.seq_idx, &a.cu_seqlens,
               &a.initial_state, &a.output, &a.final_state, &a.state_indices});
}

inline TensorList tensors_of(SsdStepArgs& a) {
  return with_pool(a.pool, {&a.x, &a.dt, &a.a, &a.b, &a.c, &a.d, &a.z, &a.dt_bias, &a.state_indices,
                            &a.state, &a.output});
}

inline TensorList tensors_of(MlaDecodeArgs& a) {
  return {&a.q_nope,     &a.q_pe,    &a.ckv_cache, &a.kpe_cache, &a.kv_indptr,
          &a.kv_indices, &a.kv_lens, &a.output,    &a.lse};
}

inline TensorList tensors_of(MergeAttentionArgs& a) {
  return {&a.outputs, &a.lses, &a.output, &a.lse};
}

inline TensorList with_layers(TensorList tensors, std::initializer_list<Linear*> layers) {
  for (Linear* layer : layers) {
    if (auto* weight = std::get_if<Tensor>(&layer->weight)) tensors.push_back(weight);
    tensors.push_back(&layer->bias);
  }
  return tensors;
}

inline TensorList tensors_of(LinearArgs& a) { return with_layers({&a.x, &a.output}, {&a.layer}); }

inline TensorList tensors_of(GatedExpertsArgs& a) {
  return {&a.x, &a.gate, &a.up, &a.down, &a.expert_indices, &a.expert_weights, &a.output};
}

inline TensorList tensors_of(GatedMlpArgs& a) {
  return with_layers({&a.x, &a.output}, {&a.gate, &a.up, &a.down});
}

inline TensorList tensors_of(TransformerBlockArgs& a) {
  TensorList tensors = with_layers({&a.x, &a.context, &a.output}, {&a.gate, &a.up, &a.down});
  for (LayerNorm* norm : {&a.norm1, &a.norm2, &a.norm3})
    tensors.insert(tensors.end(), {&norm->weight, &norm->bias});
  for (Attention* one : {&a.self_attention, &a.cross_attention}) {
    tensors = with_layers(tensors, {&one->query, &one->key, &one->value, &one->out});
    tensors.push_back(&one->key_mask);
  }
  return tensors;
}

}  // namespace solkern::test
