"""One token of a gated delta net on the CPU, in place of the layer's own code.

The projections push everything else out of the CPU's caches, so each of the layer's fifty small ops
takes as long as reading 100 kB of weights. Here the kernel takes the raw gates, and one gather
unscrambles a joint projection.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._layers import is_plain
from .._ops import causal_conv1d, gated_delta_rule
from .._torch_internals import children
from .convolution import is_unpatched_silu
from .rebound_adapter import note_late_refusal

# Before the convolution: q, k and v in one row. Then the output's gate, and the raw β and decay.
Projected = tuple[Tensor, Tensor, Tensor, Tensor]

_PARAMETERS = ["self", "hidden_states", "cache", "attention_mask", "kwargs"]
_IGNORED_KEYWORDS = frozenset(
    ("cache", "position_ids", "use_cache", "output_hidden_states", "output_router_logits")
)
# Every global, attribute and method that the known layers' forwards name, beside their layout's.
_KNOWN_NAMES = frozenset(
    (
        *("conv1d", "activation", "layer_idx", "A_log", "dt_bias", "key_dim", "value_dim"),
        *("head_k_dim", "head_v_dim", "apply_mask_to_padding_states", "causal_conv1d_forward"),
        *("torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule"),
        *("get_recurrent_state", "get_recurrent_states_to_keep", "update_recurrent_state"),
        *("torch", "F", "cat", "split", "tensor_split", "reshape", "view", "transpose", "shape"),
        *("float", "exp", "sigmoid", "softplus", "append", "pop", "len", "min", "range"),
    )
)
_REORDER = "fix_query_key_value_ordering"


def advance_in_place(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    l2_norm: bool,
    **raw: Any,
) -> Tensor:
    """The delta rule's output. Unlike the public function, the op takes a pool with no indices."""
    return gated_delta_rule.op(
        q, k, v, None, False, g, beta, None, l2_norm, None, pool=state, **raw
    )[0]


def _separate(layer: Any, parts: dict[str, Any], x: Tensor) -> Projected:
    return (
        parts["in_proj_qkv"](x),
        parts["in_proj_z"](x),
        parts["in_proj_b"](x),
        parts["in_proj_a"](x),
    )


def _all_separate(layer: Any, parts: dict[str, Any], x: Tensor) -> Projected:
    qkv = torch.cat([parts["q_proj"](x), parts["k_proj"](x), parts["v_proj"](x)], -1)
    beta, decay = parts["b_proj"](x), parts["a_proj"](x)
    return qkv, parts["g_proj"](x), beta, decay


@functools.lru_cache(maxsize=16)
def _by_kind(
    batch: int, key_heads: int, key_size: int, value_heads: int, value_size: int
) -> Tensor:
    """Each of the two joint projections has a group of columns for each key head. This orders their
    columns as q, k, v, the output's gate, β and the decay."""
    share = value_heads // key_heads
    sizes = ([key_size] * 2 + [share * value_size] * 2, [share] * 2)
    widths = [key_heads * sum(each) for each in sizes]
    joints = torch.arange(sum(widths), device="cpu").split(widths)
    kinds = [
        joint.view(key_heads, -1).split(each, 1) for joint, each in zip(joints, sizes, strict=True)
    ]
    return torch.cat([kind.flatten() for kind in kinds[0] + kinds[1]]).expand(batch, 1, -1)


def _joint(layer: Any, parts: dict[str, Any], x: Tensor) -> Projected:
    heads, size = layer.num_v_heads, layer.head_v_dim
    order = _by_kind(x.shape[0], layer.num_k_heads, layer.head_k_dim, heads, size)
    columns = torch.cat([parts["in_proj_qkvz"](x), parts["in_proj_ba"](x)], -1).gather(2, order)
    widths = [2 * layer.key_dim + layer.value_dim, heads * size, heads, heads]
    qkv, gate, beta, decay = columns.split_with_sizes(widths, 2)
    return qkv, gate, beta, decay


@dataclass(frozen=True)
class _Layout:
    project: Callable[[Any, dict[str, Any], Tensor], Projected]
    others: tuple[str, ...]  # What else of the layer its forward reads.
    norm: str = "norm"
    out: str = "out_proj"


_LAYOUTS = (
    _Layout(_separate, ("in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a")),
    _Layout(_joint, ("in_proj_qkvz", "in_proj_ba", _REORDER)),
    _Layout(
        _all_separate,
        ("q_proj", "k_proj", "v_proj", "g_proj", "b_proj", "a_proj", "allow_neg_eigval"),
        norm="o_norm",
        out="o_proj",
    ),
)


class DeltaStep:
    def __init__(self, kind: type[nn.Module], layout: _Layout) -> None:
        self._layout = layout
        self._file = sys.modules[kind.forward.__module__]
        self._reorder = getattr(kind, _REORDER, None)
        self._may_double_beta = "allow_neg_eigval" in layout.others

    @staticmethod
    def of(module: nn.Module) -> "DeltaStep | None":
        """If the layer's forward has no argument, and names nothing, that the step would ignore."""
        forward = inspect.unwrap(type(module).forward)
        if list(inspect.signature(forward).parameters) != _PARAMETERS:
            return None
        names = set(forward.__code__.co_names) - _KNOWN_NAMES
        for layout in _LAYOUTS:
            if names == {*layout.others, layout.norm, layout.out}:
                return DeltaStep(type(module), layout)
        return None

    def _takes(self, layer: Any, x: Tensor, keywords: dict[str, Any]) -> bool:
        conv = children(layer)["conv1d"]
        return (
            x.is_cpu
            and not torch.is_grad_enabled()
            and all(value is None or name in _IGNORED_KEYWORDS for name, value in keywords.items())
            and is_unpatched_silu(layer.activation)
            and "_hf_hook" not in conv.__dict__  # It fetches weights that were offloaded.
            and F.conv1d is torch.conv1d
            and getattr(type(layer), _REORDER, None) is self._reorder
            and _REORDER not in layer.__dict__
        )

    def run(self, layer: Any, x: Tensor, keywords: dict[str, Any]) -> Tensor | None:
        """For a cache whose states may be overwritten. If it returns None, nothing has changed."""
        if not self._takes(layer, x, keywords):
            return None
        cache, index, parts = keywords["cache"], layer.layer_idx, children(layer)
        state, conv_state = cache.get_recurrent_state(index), cache.get_conv_state(index)
        qkv, gate, beta, decay = self._layout.project(layer, parts, x)
        weight, bias = parts["conv1d"].weight, parts["conv1d"].bias
        a_log, dt_bias = layer.A_log, layer.dt_bias
        if not all(map(is_plain, (state, conv_state, qkv, beta, decay, weight, a_log, dt_bias))):
            return None
        try:
            qkv = causal_conv1d.causal_conv1d_update(
                qkv.mT, conv_state, weight[:, 0], bias, "silu"
            ).mT
        except ValueError:
            return None
        cache.increase_count(index, 0)

        batch, key_size, value_size = x.shape[0], layer.head_k_dim, layer.head_v_dim
        q, k, v = qkv.split_with_sizes([layer.key_dim, layer.key_dim, layer.value_dim], 2)
        q, k = q.view(batch, 1, -1, key_size), k.view(batch, 1, -1, key_size)
        v = v.view(batch, 1, -1, value_size)
        doubles_beta = self._may_double_beta and bool(layer.allow_neg_eigval)
        try:
            raw = {
                "a_log": a_log,
                "dt_bias": dt_bias,
                "beta_sigmoid": True,
                "doubles_beta": doubles_beta,
            }
            output = advance_in_place(state, q, k, v, decay, beta, l2_norm=True, **raw)
        except ValueError as reason:  # The convolution's state has moved on, so the step must too.
            note_late_refusal(str(reason))
            output, state = self._file.torch_recurrent_gated_delta_rule(
                q,
                k,
                v,
                g=-a_log.float().exp() * F.softplus(decay.float() + dt_bias),
                beta=beta.sigmoid() * (1 + doubles_beta),
                initial_state=state,
                output_final_state=True,
                use_qk_l2norm_in_kernel=True,
            )
        cache.update_recurrent_state(state, index)
        rows = output.reshape(-1, value_size), gate.reshape(-1, value_size)
        return parts[self._layout.out](parts[self._layout.norm](*rows).reshape(batch, 1, -1))
