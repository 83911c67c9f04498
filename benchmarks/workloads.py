"""Layers and whole models at real sizes, with random weights, before and after `accelerate`."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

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
QWEN_NEXT = {"layer_types": ["linear_attention"]}
MAMBA_LARGE = {"hidden_size": 2560, "num_heads": 80, "n_groups": 1}  # Mamba-2-2.7B
NEMOTRON = {"layers_block_type": ["mamba"], "hidden_size": 4096, "mamba_num_heads": 128}
GRANITE = {
    "layer_types": ["mamba"],
    "hidden_size": 1536,
    "num_attention_heads": 12,
    "mamba_n_heads": 48,
    "mamba_d_state": 128,
    "num_local_experts": 0,
}
DEEPSEEK_LITE = {
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "q_lora_rank": None,
    "moe_intermediate_size": 1408,
    "num_experts_per_tok": 6,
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
    has_other_forms: bool = False  # It also races in the other dtype, and compiled.
    used_bytes: int = 0  # Of weights and states, if it is to be compared with reading them.


def _sharing_weights(module: nn.Module) -> nn.Module:
    return copy.deepcopy(module, {id(parameter): parameter for parameter in module.parameters()})


def _language_model(kind: str, sizes: dict[str, Any]) -> Any:
    import transformers

    config = transformers.AutoConfig.for_model(kind, **sizes)
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.get_default_dtype()
    ).eval()


def _used_bytes(module: nn.Module, config: Any, cache: Any) -> int:
    """A token reads only its own experts."""
    experts = getattr(config, "num_experts_per_tok", None)
    weights = (
        weight[:experts] if name.endswith("_proj") and weight.ndim == 3 else weight
        for name, weight in module.named_parameters()
    )
    states = [t for t in tree_leaves(vars(cache.layers[0])) if isinstance(t, Tensor)]
    return sum(tensor.nbytes for tensor in (*weights, *states))


def _phases(
    name: str,
    module: nn.Module,
    config: Any,
    prompt: Tensor,
    call: Callable[..., Tensor],
    is_whole_layer: bool = False,
) -> Iterator[Workload]:
    """call(module, inputs, cache) runs some tokens."""
    from transformers import DynamicCache

    def prefill(one: nn.Module) -> Callable[[], Tensor]:
        inputs = prompt.to(next(one.parameters()).dtype) if prompt.is_floating_point() else prompt
        return lambda: call(one, inputs, DynamicCache(config=config))

    def after_prompt() -> Any:
        cache, fast = DynamicCache(config=config), _sharing_weights(module)
        solkern.accelerate(fast)
        call(fast, prompt, cache)
        return cache

    def decode(one: nn.Module) -> Callable[[], Tensor]:
        return partial(call, one, prompt[:, -1:], copy.deepcopy(filled))

    yield Workload(f"{name}, prefill", module, prefill, has_other_forms=is_whole_layer)
    filled = after_prompt()
    used_bytes = _used_bytes(module, config, filled) if is_whole_layer else 0
    yield Workload(f"{name}, decode", module, decode, used_bytes=used_bytes)


def _whole_layer(name: str, kind: str, sizes: dict[str, Any]) -> Iterator[Workload]:
    """A decoder layer, with its norms and its experts."""
    model = _language_model(kind, sizes | ALONE).base_model
    states = torch.randn(1, PROMPT, model.config.hidden_size)
    keywords: dict[int, dict[str, Any]] = {1: {}, PROMPT: {}}
    for tokens, first in ((PROMPT, 0), (1, PROMPT)) if hasattr(model, "rotary_emb") else ():
        positions = torch.arange(first, first + tokens)[None]
        keywords[tokens]["position_embeddings"] = model.rotary_emb(states, positions)
    yield from _phases(
        name,
        model.layers[0],
        model.config,
        states,
        lambda one, x, cache: one(x, cache=cache, **keywords[x.shape[1]]),
        is_whole_layer=True,
    )


def _mixer(name: str, kind: str, sizes: dict[str, Any], layer: str) -> Iterator[Workload]:
    model = _language_model(kind, sizes | ALONE)
    states = torch.randn(1, PROMPT, model.config.hidden_size)
    mixer = model.get_submodule(layer)
    yield from _phases(name, mixer, model.config, states, lambda one, x, cache: one(x, cache=cache))


def _whole_model(name: str, kind: str, sizes: dict[str, Any]) -> Iterator[Workload]:
    model = _language_model(kind, sizes)
    yield from _phases(
        name,
        model,
        model.config,
        torch.randint(1000, (1, PROMPT)),
        lambda one, x, cache: one(x, cache=cache, use_cache=True, logits_to_keep=1).logits,
    )


def _llama_mlp(name: str) -> Iterator[Workload]:
    model = _language_model("llama", LLAMA | ALONE)
    states = torch.randn(1, PROMPT, model.config.hidden_size)
    mlp = model.model.layers[0].mlp
    yield from _phases(name, mlp, model.config, states, lambda one, x, cache: one(x))


def _latent_attention(name: str) -> Iterator[Workload]:
    from transformers import DynamicCache

    model, cached = _language_model("deepseek_v3", DEEPSEEK).model, 4096
    x = torch.randn(1, 1, model.config.hidden_size)
    angles = model.rotary_emb(x, torch.tensor([[cached]]))
    past = torch.randn(1, 1, cached, 512), torch.randn(1, 1, cached, 64)

    def decode(layer: nn.Module) -> Callable[[], Tensor]:
        cache = DynamicCache()
        cache.update(*past, 0)
        return lambda: layer(x, angles, None, cache=cache)[0]

    yield Workload(f"{name}, decode at {cached}", model.layers[0].self_attn, decode)


def _sdxl_block(name: str) -> Iterator[Workload]:
    from diffusers.models.attention import BasicTransformerBlock

    block = BasicTransformerBlock(1280, 20, 64, cross_attention_dim=2048).eval()
    x, context = torch.randn(1, 1024, 1280), torch.randn(1, 77, 2048)
    yield Workload(f"{name}, 1024 tokens", block, lambda one: partial(one, x, None, context))


_WORKLOADS: dict[str, Callable[[str], Iterator[Workload]]] = {
    "Qwen3-Next layer": partial(_whole_layer, kind="qwen3_next", sizes=QWEN_NEXT),
    "Mamba-2-2.7B layer": partial(_whole_layer, kind="mamba2", sizes=MAMBA_LARGE),
    "DeepSeek-V2-Lite layer": partial(_whole_layer, kind="deepseek_v2", sizes=DEEPSEEK_LITE),
    "Qwen3.5-0.8B": partial(_whole_model, kind="qwen3_5_text", sizes=QWEN),
    "Mamba-2-130M": partial(_whole_model, kind="mamba2", sizes=MAMBA),
    "Nemotron-H mixer": partial(
        _mixer, kind="nemotron_h", sizes=NEMOTRON, layer="model.layers.0.mixer"
    ),
    "Granite hybrid mixer": partial(
        _mixer, kind="granitemoehybrid", sizes=GRANITE, layer="model.layers.0.mamba"
    ),
    "Llama MLP": _llama_mlp,
    "DeepSeek-V3 attention": _latent_attention,
    "SDXL block": _sdxl_block,
}


def all_workloads(only: str = "") -> Iterator[Workload]:
    for name, make in _WORKLOADS.items():
        if only in name:
            yield from make(name)


def _other_forms(workload: Workload, compiles: bool) -> dict[str, Callable[[], Tensor]]:
    """What a user could do without solkern: change the dtype, or compile."""
    torch.compiler.reset()
    forms = {}
    for dtype in (torch.bfloat16, torch.float32):
        module, name = workload.module, str(dtype).removeprefix("torch.")
        if dtype != torch.get_default_dtype():
            module = copy.deepcopy(module).to(dtype)
            forms[f"eager, {name}"] = workload.start(module)
        if compiles:
            compiled: Any = torch.compile(module, dynamic=False)
            call = workload.start(compiled)
            try:
                call()
            except Exception as error:  # Whatever keeps it from compiling.
                print(f"      compiled, {name} is absent: {str(error).splitlines()[0]}")
            else:
                forms[f"compiled, {name}"] = call
    return forms


def time_workload(workload: Workload, timer: Timer, compiles: bool = False) -> dict[str, Any]:
    accelerated = _sharing_weights(workload.module)
    report = solkern.accelerate(accelerated)
    ours, theirs = workload.start(accelerated), workload.start(workload.module)
    actual, expected = ours().float(), theirs().float()
    forms = _other_forms(workload, compiles) if workload.has_other_forms else {}
    calls = {"solkern": ours, "library": theirs} | forms
    if workload.used_bytes:  # By this prefix, the timer takes it for no peer.
        calls["solkern's bytes"] = torch.ones(workload.used_bytes // 4, dtype=torch.float32).sum
    times = timer.medians(calls)
    record = {
        "name": workload.name,
        "latency_us": times["solkern"],
        "baseline_us": times["library"],
        "ratio": times["library"] / times["solkern"],
        "difference": ((actual - expected).norm() / expected.norm()).item(),
        "accelerate": str(report),
    }
    if forms:
        best = min(["library", *forms], key=times.__getitem__)
        record |= {"best_form": best, "best_form_us": times[best]}
    return record | ({"read_us": times["solkern's bytes"]} if workload.used_bytes else {})
