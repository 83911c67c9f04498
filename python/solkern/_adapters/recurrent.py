"""transformers' gated delta rule and Mamba-2 layers."""

import importlib.util
import math
from typing import Any

from torch import Tensor, nn

from .._functions import chunk_gated_delta_rule, mamba_chunk_scan_combined, selective_state_update
from .._layers import require
from .adapter import is_from_transformers, require_16_bits_on_cuda
from .rebound_adapter import ReboundAdapter

_LARGEST_SIZE = 256
_LARGEST_DEPTH_ON_CUDA = 128


def _delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
    **unknown: Any,
) -> tuple[Tensor, Tensor | None]:
    options = (initial_state, output_final_state, use_qk_l2norm_in_kernel, cu_seqlens)
    return chunk_gated_delta_rule(query, key, value, g, beta, None, *options)


def _scan(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    seq_idx: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    **unknown: Any,
) -> Any:
    options = (initial_states, seq_idx, None, dt_softplus, dt_limit, return_final_states)
    return mamba_chunk_scan_combined(x, dt, A, B, C, chunk_size, D, z, dt_bias, *options)


def _step(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    *,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    **unknown: Any,
) -> Tensor:
    return selective_state_update(state, x, dt, A, B, C, D, z, dt_bias, dt_softplus)


class _RecurrentAdapter(ReboundAdapter):
    rival: str  # The package that transformers uses on a GPU, if it is installed.
    sizes: tuple[str, str]  # The attributes that give the state's depth and width.

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.has_rival = importlib.util.find_spec(self.rival) is not None

    def __setstate__(self, state: tuple[nn.Module]) -> None:
        _RecurrentAdapter.__init__(self, *state)

    def require_suitable(self, like: Tensor) -> None:
        super().require_suitable(like)
        require_16_bits_on_cuda(like)
        require(
            like.is_cpu or not self.has_rival, f"it is not shown to be faster than {self.rival}"
        )
        depth, width = (getattr(self.module, name) for name in self.sizes)
        fits = depth <= (_LARGEST_SIZE if like.is_cpu else _LARGEST_DEPTH_ON_CUDA)
        require(fits and width <= _LARGEST_SIZE, "its states are too large")

    def forward(self, states: Tensor, *arguments: Any, **keywords: Any) -> Any:
        return self.own_code(self.module, states, *arguments, **keywords)


class DeltaRuleAdapter(_RecurrentAdapter):
    kernel = "gated_delta_rule"
    names = {
        "torch_chunk_gated_delta_rule": _delta_rule,
        "torch_recurrent_gated_delta_rule": _delta_rule,
    }
    rival = "fla"
    sizes = ("head_k_dim", "head_v_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        layers = ("Qwen3NextGatedDeltaNet", "Qwen3_5GatedDeltaNet", "Qwen3_5MoeGatedDeltaNet")
        return is_from_transformers(module, *layers)


class Mamba2Adapter(_RecurrentAdapter):
    kernel = "ssd_scan and ssd_step"
    names = {"mamba2_chunk_scan": _scan, "mamba2_selective_state_update": _step}
    rival = "mamba_ssm"
    sizes = ("ssm_state_size", "head_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        layers = ("Mamba2Mixer", "NemotronHMamba2Mixer", "GraniteMoeHybridMambaLayer")
        return is_from_transformers(module, *layers)
