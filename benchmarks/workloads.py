"""Layers and whole models at real sizes, with random weights, before and after `accelerate`."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import solkern
from timing import Timer

PROMPT = 512

# Qwen3.5-0.8B's text model and Mamba-2-130M.
QWEN = {
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "tie_word_embeddings": True,
}
MAMBA = {
    "hidden_size": 768,
    "num_hidden_layers": 24,
    "num_heads": 24,
    "n_groups": 1,
    "vocab_size": 50288,
}
# One layer each of the other covered models, with the rest of the model made tiny.
ALONE = {"num_hidden_layers": 1, "vocab_size": 8}
QWEN_NEXT = {"layer_types": ["linear_attention"], "num_experts": 2, "num_experts_per_tok": 1}
NEMOTRON = {"layers_block_type": ["mamba"], "hidden_size": 4096, "mamba_num_heads": 128}
GRANITE = {
    "layer_types": ["mamba"],
    "hidden_size": 1536,
    "num_attention_heads": 12,
    "mamba_n_heads": 48,
    "mamba_d_state": 128,
    "num_local_experts": 0,
}
LLAMA = {"hidden_size": 2048, "intermediate_size": 8192}
# DeepSeek-V3's attention, as one of eight devices holds it.
DEEPSEEK = {
    "num_hidden_layers": 1,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "intermediate_size": 8,
    "vocab_size": 8,
}


@dataclass
class Workload:
    name: str
    module: nn.Module
    start: Callable[[nn.Module], Callable[[], Tensor]]  # Gives the call to time, on a copy of it.


def _language_model(kind: str, sizes: dict[str, Any]) -> Any:
    import transformers

    config = transformers.AutoConfig.for_model(kind, **sizes)
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.get_default_dtype()
    ).eval()


def _phases(
    name: str, module: nn.Module, config: Any, prompt: Tensor, call: Callable[..., Tensor]
) -> Iterator[Workload]:
    """call(module, inputs, cache) runs some tokens."""
    from transformers import DynamicCache

    def prefill(one: nn.Module) -> Callable[[], Tensor]:
        return lambda: call(one, prompt, DynamicCache(config=config))

    def decode(one: nn.Module) -> Callable[[], Tensor]:
        cache = DynamicCache(config=config)
        call(one, prompt, cache)
        return partial(call, one, prompt[:, -1:], cache)

    yield Workload(f"{name}, prefill", module, prefill)
    yield Workload(f"{name}, decode", module, decode)


def _recurrent_models() -> Iterator[Workload]:
    for name, kind, sizes, layer in (
        ("Qwen3.5-0.8B", "qwen3_5_text", QWEN, "model.layers.0.linear_attn"),
        ("Mamba-2-130M", "mamba2", MAMBA, "backbone.layers.0.mixer"),
        ("Qwen3-Next", "qwen3_next", QWEN_NEXT | ALONE, "model.layers.0.linear_attn"),
        ("Nemotron-H", "nemotron_h", NEMOTRON | ALONE, "model.layers.0.mixer"),
        ("Granite hybrid", "granitemoehybrid", GRANITE | ALONE, "model.layers.0.mamba"),
    ):
        model = _language_model(kind, sizes)
        states = torch.randn(1, PROMPT, model.config.hidden_size)
        yield from _phases(
            f"{name} layer",
            model.get_submodule(layer),
            model.config,
            states,
            lambda one, x, cache: one(x, cache=cache),
        )
        if sizes["num_hidden_layers"] == 1:
            continue
        ids = torch.randint(1000, (1, PROMPT))
        yield from _phases(
            name,
            model,
            model.config,
            ids,
            lambda one, x, cache: one(x, cache=cache, use_cache=True, logits_to_keep=1).logits,
        )


def _llama_mlp() -> Iterator[Workload]:
    model = _language_model("llama", LLAMA | ALONE)
    states = torch.randn(1, PROMPT, model.config.hidden_size)
    mlp = model.model.layers[0].mlp
    yield from _phases("Llama MLP", mlp, model.config, states, lambda one, x, cache: one(x))


def _latent_attention() -> Workload:
    from transformers import DynamicCache

    model, cached = _language_model("deepseek_v3", DEEPSEEK).model, 4096
    x = torch.randn(1, 1, model.config.hidden_size)
    angles = model.rotary_emb(x, torch.tensor([[cached]]))
    past = torch.randn(1, 1, cached, 512), torch.randn(1, 1, cached, 64)

    def decode(layer: nn.Module) -> Callable[[], Tensor]:
        cache = DynamicCache()
        cache.update(*past, 0)
        return lambda: layer(x, angles, None, cache=cache)[0]

    return Workload(f"DeepSeek-V3 attention, decode at {cached}", model.layers[0].self_attn, decode)


def _sdxl_block() -> Workload:
    from diffusers.models.attention import BasicTransformerBlock

    block = BasicTransformerBlock(1280, 20, 64, cross_attention_dim=2048).eval()
    x, context = torch.randn(1, 1024, 1280), torch.randn(1, 77, 2048)
    return Workload("SDXL block, 1024 tokens", block, lambda one: partial(one, x, None, context))


def all_workloads() -> Iterator[Workload]:
    yield from _recurrent_models()
    yield from _llama_mlp()
    yield _latent_attention()
    yield _sdxl_block()


def time_workload(workload: Workload, timer: Timer) -> dict[str, Any]:
    shared = {id(parameter): parameter for parameter in workload.module.parameters()}
    accelerated = copy.deepcopy(workload.module, shared)
    report = solkern.accelerate(accelerated)
    ours, theirs = workload.start(accelerated), workload.start(workload.module)
    actual, expected = ours().float(), theirs().float()
    difference = ((actual - expected).norm() / expected.norm()).item()
    times = timer.medians({"solkern": ours, "library": theirs})
    return {
        "name": workload.name,
        "latency_us": times["solkern"],
        "baseline_us": times["library"],
        "ratio": times["library"] / times["solkern"],
        "difference": difference,
        "accelerate": str(report),
    }
