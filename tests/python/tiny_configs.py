"""Shrinks the default configuration of any architecture of transformers."""

import copy

import torch
import transformers

_LAYERS = 4
_MOST_PARAMETERS = 20_000_000
# The settings that take each value, under the names that the architectures give them. The sizes of
# latent attention's cache stay, since the kernel takes only real ones.
_SETTINGS = {
    0: "num_nextn_predict_layers num_kv_shared_layers num_mtp_layers mtp_num_hidden_layers",
    1: "n_group topk_group first_k_dense_replace num_dense_layers n_groups mamba_n_groups "
    "mamba_ngroups num_expert_group",
    2: "num_experts_per_tok moe_topk top_k_experts num_experts_per_token linear_num_key_heads "
    "zero_expert_num moe_k",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads decoder_attention_heads "
    "encoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts "
    "linear_num_value_heads linear_num_heads num_kv_heads swa_num_attention_heads "
    "swa_num_key_value_heads index_n_heads",
    8: "mamba_n_heads mamba_num_heads n_mamba_heads rotary_dim mamba_chunk_size chunk_size",
    16: "head_dim d_kv kv_channels linear_key_head_dim linear_head_dim "
    "mamba_d_head mamba_head_dim mamba_headdim mamba_d_state ssm_state_size state_size "
    "qk_nope_head_dim v_head_dim swa_head_dim hidden_size_per_layer_input",
    32: "linear_value_head_dim q_lora_rank moe_intermediate_size expert_ffn_hidden_size "
    "shared_intermediate_size shared_expert_intermediate_size moe_shared_expert_intermediate_size",
    64: "hidden_size d_model n_embd embed_dim emb_dim embedding_size embedding_dim lru_width "
    "word_embed_proj_dim",
    96: "intermediate_size ffn_dim d_ff dff n_inner decoder_ffn_dim encoder_ffn_dim "
    "ffn_hidden_size intermediate_size_mlp dense_intermediate_size",
    128: "mamba_d_ssm",
    256: "vocab_size unpadded_vocab_size vocab_size_per_layer_input",
}
_VALUES = {name: value for value, names in _SETTINGS.items() for name in names.split()}
_LAYER_COUNTS = (
    *("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    *("decoder_layers", "encoder_layers", "num_decoder_layers", "depth"),
)
# What the rules above do not get right.
_EXCEPTIONS = {
    "bamba": {"attn_layer_indices": [1]},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 8},
    "ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 4},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 8,
        "indexer_compress_ratio": 2,
    },
    "zamba": {"layers_block_type": ["mamba", "hybrid"] * 2, "attention_head_dim": 32},
    "zaya": {"num_experts_per_tok": 1},
}


def _some_layers(settings, count):
    """The first layer of each kind, and the first of the others."""
    lists = [each for each in settings.values() if isinstance(each, list) and len(each) == count]
    kinds = [
        str([each[layer] for each in lists if isinstance(each[layer], str)])
        for layer in range(count)
    ]
    by_novelty = sorted(range(count), key=lambda layer: kinds.index(kinds[layer]) != layer)
    return sorted(by_novelty[:_LAYERS])


def _changes(config):
    settings = config.to_dict()
    counts = [settings[name] for name in _LAYER_COUNTS if isinstance(settings.get(name), int)]
    count = getattr(config, "num_hidden_layers", None) or [*counts, 0][0]
    layers = _some_layers(settings, count if isinstance(count, int) else 0)
    changes = {}
    for name, value in settings.items():
        inner = getattr(config, name) if name in config.sub_configs else None
        if isinstance(inner, transformers.PreTrainedConfig):
            changes[name] = {"model_type": inner.model_type} | _changes(inner)
        elif isinstance(value, list) and len(value) == count > _LAYERS:
            changes[name] = [_VALUES.get(name, value[layer]) for layer in layers]
        elif not isinstance(value, int) or isinstance(value, bool):
            continue
        elif name in _LAYER_COUNTS:
            changes[name] = min(value, _LAYERS)
        elif name.endswith(("token_id", "token_index")):
            changes[name] = value if value < 3 else 200 + value % 50
        elif name in _VALUES and value > 0:
            changes[name] = _VALUES[name]
    if "kv_lora_rank" in settings:  # These follow from its other sizes.
        changes.pop("head_dim", None)
    return changes | copy.deepcopy(_EXCEPTIONS.get(config.model_type, {}))


def tiny_model(kind):
    """A causal language model with random weights. Any exception means that it does not build."""
    default = transformers.AutoConfig.for_model(kind)
    config = type(default)(**_changes(default))
    with torch.device("meta"):
        size = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config)).num_parameters()
    if size > _MOST_PARAMETERS:
        raise MemoryError(f"it has {size} parameters")
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    for parameter in model.parameters():  # As initialised, some layers would barely count.
        parameter.add_(0.05 * torch.randn_like(parameter))
    return model
