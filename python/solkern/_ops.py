"""The ops of torch.ops.solkern. Each has a function that makes its outputs, and its kernel."""

from typing import Any

import torch
from torch import Tensor

from . import _core
from ._packing import PackedWeights
from ._registration import register

Pair = tuple[Tensor, Tensor]


def _like(first: Tensor, *others: Any) -> Tensor:
    return torch.empty_like(first, memory_format=torch.contiguous_format)


def _states(first: Tensor, cu_seqlens: Tensor | None, sizes: tuple[int, ...], keep: bool) -> Tensor:
    """An op cannot return None, so states that are not wanted are an empty tensor."""
    sequences = first.shape[:1] if cu_seqlens is None else (max(cu_seqlens.numel() - 1, 0),)
    return first.new_empty((*sequences, *sizes) if keep else (0,), dtype=torch.float32)


def _delta_outputs(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None, keep_state: bool, *others: Any
) -> Pair:
    sizes = (*v.shape[2:3], *q.shape[3:], *v.shape[3:])
    return _like(v), _states(v, cu_seqlens, sizes, keep_state)


@register(
    "gated_delta_rule(Tensor q, Tensor k, Tensor v, Tensor? cu_seqlens, bool keep_state, Tensor g, "
    "Tensor beta, float? scale, bool l2_norm, Tensor? initial_state) -> (Tensor, Tensor)",
    _delta_outputs,
)
def gated_delta_rule(outputs: Pair, *arguments: Any) -> None:
    q, k, v, cu_seqlens, keep_state, *others, initial_state = arguments
    output, state = outputs
    _core.gated_delta_rule(
        q, k, v, *others, cu_seqlens, initial_state, output, state if keep_state else None
    )


@register("ssd_diagonal(Tensor x, Tensor a, Tensor b, Tensor c) -> Tensor", _like)
def ssd_diagonal(output: Tensor, *arguments: Any) -> None:
    _core.ssd_diagonal(*arguments, output)


def _scan_outputs(x: Tensor, dt: Tensor, a: Tensor, b: Tensor, *others: Any) -> Pair:
    *_, cu_seqlens, _, keep_state = others
    return _like(x), _states(x, cu_seqlens, (*x.shape[2:], *b.shape[3:]), keep_state)


@register(
    "ssd_scan(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, float dt_min, float dt_max, Tensor? seq_idx, "
    "Tensor? cu_seqlens, Tensor? initial_state, bool keep_state) -> (Tensor, Tensor)",
    _scan_outputs,
)
def ssd_scan(outputs: Pair, *arguments: Any) -> None:
    *inputs, keep_state = arguments
    output, state = outputs
    _core.ssd_scan(*inputs, output, state if keep_state else None)


@register(
    "ssd_step(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, Tensor? state_indices, Tensor(a!) state) -> Tensor",
    _like,
)
def ssd_step(output: Tensor, *arguments: Any) -> None:
    _core.ssd_step(*arguments, output)
    torch.autograd.graph.increment_version(arguments[-1])


def _mla_outputs(q_nope: Tensor, *others: Any) -> Pair:
    return _like(q_nope), q_nope.new_empty(q_nope.shape[:2], dtype=torch.float32)


@register(
    "mla_decode(Tensor q_nope, Tensor q_pe, Tensor ckv_cache, Tensor kpe_cache, Tensor kv_indptr, "
    "Tensor kv_indices, Tensor? kv_lens, float sm_scale, bool natural_lse) -> (Tensor, Tensor)",
    _mla_outputs,
)
def mla_decode(outputs: Pair, *arguments: Any) -> None:
    _core.mla_decode(*arguments, *outputs)


def _merge_outputs(outs: Tensor, lses: Tensor, natural_lse: bool) -> Pair:
    return outs.new_empty(outs.shape[1:]), lses.new_empty(lses.shape[1:])


@register(
    "merge_attention(Tensor outs, Tensor lses, bool natural_lse) -> (Tensor, Tensor)",
    _merge_outputs,
)
def merge_attention(outputs: Pair, *arguments: Any) -> None:
    _core.merge_attention(*arguments, *outputs)


def precision_for(x: Tensor, precision: str | None) -> str | None:
    """It is looked up at each call, so that compiled code follows torch's setting too."""
    if precision is not None or x.dtype != torch.float32:
        return precision
    try:
        return None if torch.get_float32_matmul_precision() == "highest" else "high"
    except RuntimeError:  # The back ends were set one by one, so there is no overall setting.
        return None


def _mlp_output(x: Tensor, weights: list[Tensor], *others: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], *weights[2].shape[:1]))


# The layers are gate, up and down.
@register(
    "gated_mlp(Tensor x, Tensor[] weights, Tensor?[] biases, str activation, str? precision, "
    "int packed) -> Tensor",
    _mlp_output,
)
def gated_mlp(output: Tensor, *arguments: Any) -> None:
    x, weights, biases, activation, precision, packed = arguments
    precision = precision_for(x, precision)
    gate, up, down = zip(PackedWeights.of(packed, weights, precision), biases, strict=True)
    _core.gated_mlp(x, *gate, *up, *down, activation, precision, output)


# The layers are query, key, value and out of each attention, and then the MLP's. `norms` has a
# weight and a bias for each.
@register(
    "transformer_block(Tensor x, Tensor context, Tensor[] weights, Tensor?[] biases, "
    "Tensor?[] norms, int[] heads, Tensor?[] key_masks, str activation, float norm_eps, "
    "str? precision, int packed) -> Tensor",
    _like,
)
def transformer_block(output: Tensor, *arguments: Any) -> None:
    x, context, weights, biases, norms, heads, masks, activation, eps, precision, packed = arguments
    precision = precision_for(x, precision)
    pairs = zip(PackedWeights.of(packed, weights, precision), biases, strict=True)
    layers = [part for pair in pairs for part in pair]
    first = (*norms[:2], heads[0], *layers[:8], masks[0])
    second = (*norms[2:4], heads[1], *layers[8:16], masks[1])
    third = (*norms[4:], *layers[16:], activation)
    _core.transformer_block(x, context, *first, *second, *third, eps, precision, output)
