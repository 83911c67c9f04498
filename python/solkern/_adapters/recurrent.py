"""transformers' gated delta rule and Mamba-2 layers."""

import importlib.util
import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._layers import defining_module, require, require_kernel_inputs
from .._ops.gated_delta_rule import chunk_gated_delta_rule
from .._ops.ssd_scan import mamba_chunk_scan_combined
from .._ops.ssd_step import selective_state_update
from .._report import Report
from .adapter import is_from_transformers, require_16_bits_on_cuda
from .rebinding import Replacement
from .rebound_adapter import ReboundAdapter, with_fallback

_LARGEST_SIZE = 256
_LARGEST_DEPTH_ON_CUDA = 128


def _require_unpacked(others: dict[str, object]) -> None:
    """The layer's convolution would run across packed sequences, so transformers refuses them
    unless it has other packages for the whole layer. It ignores any other unknown keyword."""
    is_packed = others.get("cu_seqlens") is not None or others.get("seq_idx") is not None
    require(not is_packed, "its sequences are packed")


def _delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    chunk_size: int = 64,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    **others: object,
) -> tuple[Tensor, Tensor | None]:
    _require_unpacked(others)
    require_kernel_inputs([query, key, value, g, beta, initial_state])
    return chunk_gated_delta_rule(
        query,
        key,
        value,
        g,
        beta,
        initial_state=initial_state,
        output_final_state=output_final_state,
        use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel,
    )


def _scan(
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    *,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    **others: object,
) -> Tensor | tuple[Tensor, Tensor]:
    """transformers' scan returns float32. Its output is not normalised yet, and can pass float16's
    range, so a float16 scan runs in float32. bfloat16 has the range."""
    _require_unpacked(others)
    require_kernel_inputs([hidden_states, dt, A, B, C, D, z, dt_bias, initial_states])
    require(z is None, "its scan is gated")
    if hidden_states.dtype == torch.float16:
        require(hidden_states.is_cpu, "the scan's output could overflow float16")
        hidden_states, B, C = hidden_states.float(), B.float(), C.float()
    result = mamba_chunk_scan_combined(
        hidden_states,
        dt,
        A,
        B,
        C,
        chunk_size,
        D=D,
        dt_bias=dt_bias,
        initial_states=initial_states,
        dt_softplus=dt_softplus,
        dt_limit=dt_limit,
        return_final_states=return_final_states,
    )
    return (result[0].float(), result[1]) if return_final_states else result.float()


def _step(
    state: Tensor,
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    *,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    **others: object,
) -> Tensor:
    _require_unpacked(others)
    require_kernel_inputs([state, hidden_states, dt, A, B, C, D, z, dt_bias])
    return selective_state_update(
        state, hidden_states, dt, A, B, C, D=D, z=z, dt_bias=dt_bias, dt_softplus=dt_softplus
    )


def _in_place_of(ours: Callable[..., object]) -> Replacement:
    def replace(original: Callable[..., object]) -> object:
        require(defining_module(original).startswith("transformers."), "its kernel is patched")
        unknown = inspect.signature(original).parameters.keys() - {"kwargs"}
        unknown -= inspect.signature(ours).parameters.keys()
        require(not unknown, "this version of transformers gives its kernel unknown arguments")
        return with_fallback(ours, original)

    return replace


class _RecurrentAdapter(ReboundAdapter):
    rival: ClassVar[str]  # The package that transformers uses on a GPU, if it is installed.
    sizes: ClassVar[tuple[str, str]]  # The attributes that give the state's depth and width.

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        super().__init__(module, report, name)
        self.has_rival = importlib.util.find_spec(self.rival) is not None

    def require_suitable(self, module: Any, like: Tensor) -> None:
        super().require_suitable(module, like)
        require_16_bits_on_cuda(like)
        require(
            like.is_cpu or not self.has_rival, f"it is not shown to be faster than {self.rival}"
        )
        depth, width = (getattr(module, name) for name in self.sizes)
        fits = depth <= (_LARGEST_SIZE if like.is_cpu else _LARGEST_DEPTH_ON_CUDA)
        require(fits and width <= _LARGEST_SIZE, "its states are too large")


class DeltaRuleAdapter(_RecurrentAdapter):
    kernel = "gated_delta_rule"
    names = {
        "torch_chunk_gated_delta_rule": _in_place_of(_delta_rule),
        "torch_recurrent_gated_delta_rule": _in_place_of(_delta_rule),
    }
    rival = "fla"
    sizes = ("head_k_dim", "head_v_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        layers = ("Qwen3NextGatedDeltaNet", "Qwen3_5GatedDeltaNet", "Qwen3_5MoeGatedDeltaNet")
        return is_from_transformers(module, *layers)


class Mamba2Adapter(_RecurrentAdapter):
    kernel = "ssd_scan and ssd_step"
    names = {
        "mamba2_chunk_scan": _in_place_of(_scan),
        "mamba2_selective_state_update": _in_place_of(_step),
    }
    rival = "mamba_ssm"
    sizes = ("ssm_state_size", "head_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        layers = ("Mamba2Mixer", "NemotronHMamba2Mixer", "GraniteMoeHybridMambaLayer")
        return is_from_transformers(module, *layers)
