"""Small models of each covered kind, built from configs."""

import torch
import transformers
from diffusers.models.attention import BasicTransformerBlock

SIZES = {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 2, "initializer_range": 0.1}
ATTENTION = {"intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 4}
DELTA_RULE = {
    **ATTENTION,
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}

# For each model type: its config, and the kernels that it should get.
LANGUAGE_MODELS = {
    "llama": ({**ATTENTION, "mlp_bias": True}, {"gated_mlp"}),
    "gemma": ({**ATTENTION, "head_dim": 16}, {"gated_mlp"}),
    "phi3": ({**ATTENTION, "pad_token_id": 0}, {"gated_mlp"}),
    "qwen3_5_text": (DELTA_RULE, {"gated_delta_rule", "causal_conv1d", "gated_mlp"}),
    "olmo_hybrid": (
        {**DELTA_RULE, "pad_token_id": 0, "eos_token_id": 1},
        {"gated_delta_rule", "causal_conv1d", "gated_mlp"},
    ),
    "lfm2": (
        {**ATTENTION, "layer_types": ["conv", "full_attention"]},
        {"causal_conv1d", "gated_mlp"},
    ),
    "qwen3_next": (
        {
            **DELTA_RULE,
            "num_experts": 2,
            "num_experts_per_tok": 1,
            "moe_intermediate_size": 32,
            "shared_expert_intermediate_size": 32,
        },
        {"gated_delta_rule", "causal_conv1d", "gated_mlp", "gated_experts"},
    ),
    "mamba2": (
        {"num_heads": 4, "head_dim": 32, "state_size": 16, "n_groups": 2, "chunk_size": 32},
        {"ssd_scan", "causal_conv1d"},
    ),
    "nemotron_h": (
        {
            **ATTENTION,
            "head_dim": 16,
            "layers_block_type": ["mamba", "attention"],
            "mamba_num_heads": 4,
            "mamba_head_dim": 32,
            "ssm_state_size": 16,
            "n_groups": 2,
        },
        {"ssd_scan", "causal_conv1d"},
    ),
    "granitemoehybrid": (
        {
            **ATTENTION,
            "layer_types": ["mamba", "attention"],
            "mamba_n_heads": 4,
            "mamba_d_state": 16,
            "num_local_experts": 0,
            "shared_intermediate_size": 96,
        },
        {"ssd_scan", "causal_conv1d", "gated_mlp"},
    ),
    "deepseek_v3": (
        {
            **ATTENTION,
            "q_lora_rank": 32,
            "qk_nope_head_dim": 16,
            "v_head_dim": 24,
            "first_k_dense_replace": 2,
        },
        {"mla_decode", "gated_mlp"},
    ),
    "minicpm3": (
        {**ATTENTION, "q_lora_rank": 32, "qk_nope_head_dim": 16, "v_head_dim": 24},
        {"mla_decode", "gated_mlp"},
    ),
}


def language_model(kind, **changes):
    config = transformers.AutoConfig.for_model(kind, **SIZES | LANGUAGE_MODELS[kind][0] | changes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def diffusion_block(**changes):
    block = BasicTransformerBlock(64, 2, 32, cross_attention_dim=48, **changes)
    for parameter in block.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    return block.eval()


def generated_logits(model, ids, mask, **options):
    output = model.generate(
        ids,
        attention_mask=mask,
        min_new_tokens=4,
        max_new_tokens=4,
        do_sample=False,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return torch.stack(output.logits)


def block_inputs():
    return {"hidden_states": torch.randn(2, 50, 64), "encoder_hidden_states": torch.randn(2, 7, 48)}
