"""transformers' gated delta rule and Mamba-2 layers."""

import functools
import importlib.util
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._layers import Unsupported, require, require_kernel_inputs
from .._ops.gated_delta_rule import chunk_gated_delta_rule
from .._ops.ssd_scan import mamba_chunk_scan_combined
from .._ops.ssd_step import selective_state_update
from .._report import Report
from .._torch_internals import own_tensors
from .adapter import require_16_bits_on_cuda
from .convolution import StatefulAdapter, convolution_names, require_unpacked
from .delta_step import DeltaStep, advance_in_place
from .rebinding import ReboundFunction, Replacement
from .rebound_adapter import calls_any, in_place_of

_CACHES = "transformers.cache_utils"
_LARGEST_SIZE = 256
_LARGEST_DEPTH_ON_CUDA = 128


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
    is_in_place: bool = False,
    **others: object,
) -> tuple[Tensor, Tensor | None]:
    require_unpacked(others)
    require_kernel_inputs([query, key, value, g, beta, initial_state])
    if is_in_place and initial_state is not None and output_final_state:
        # The layer then copies the final state onto itself, which torch skips.
        l2_norm = bool(use_qk_l2norm_in_kernel)
        return advance_in_place(initial_state, query, key, value, g, beta, l2_norm), initial_state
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
    require_unpacked(others)
    require_kernel_inputs([hidden_states, dt, A, B, C, D, z, dt_bias, initial_states])
    require(z is None, "its scan is gated")
    if hidden_states.dtype == torch.float16:
        require(hidden_states.is_cpu, "the scan's output could overflow float16")
        hidden_states, B, C = hidden_states.float(), B.float(), C.float()
    out = None
    if not torch.compiler.is_compiling():  # Compiled code fuses the conversion.
        out = hidden_states.new_empty(hidden_states.shape, dtype=torch.float32)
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
        out=out,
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
    require_unpacked(others)
    require_kernel_inputs([state, hidden_states, dt, A, B, C, D, z, dt_bias])
    return selective_state_update(
        state, hidden_states, dt, A, B, C, D=D, z=z, dt_bias=dt_bias, dt_softplus=dt_softplus
    )


def _step_in_place(
    module: Any,
    hidden_states: Tensor,
    B: Tensor,
    C: Tensor,
    dt: Tensor,
    cache: Any,
    **others: object,
) -> Tensor:
    """transformers would step on a copy of the state, and copy that back."""
    require_unpacked(others)
    state = cache.get_recurrent_state(module.layer_idx, state_idx=0)
    A_log, D, dt_bias = module.A_log, module.D, module.dt_bias
    require_kernel_inputs([state, hidden_states, B, C, dt, A_log, D, dt_bias])
    batch = hidden_states.shape[0]
    groups = (batch, module.n_groups, module.ssm_state_size)
    output = selective_state_update(
        state,
        hidden_states.view(batch, module.num_heads, module.head_dim),
        dt[:, 0],
        -A_log.float().exp(),
        B.view(groups),
        C.view(groups),
        D=D,
        dt_bias=dt_bias,
        dt_softplus=True,
    )
    cache.update_recurrent_state(state, module.layer_idx)
    return output.view(batch, 1, -1)


def _may_overwrite(module: Any, cache: Any) -> bool:
    """Whether the cache has a state for the layer, which its update would only overwrite. A cache
    that records the past, or a program's own, may keep that state."""
    if type(cache).__module__ != _CACHES:
        return False
    layer = cache.layers[module.layer_idx]
    return (
        type(layer).__module__ == _CACHES
        and not getattr(layer, "record_past", True)
        and cache.get_recurrent_state(module.layer_idx, state_idx=0) is not None
    )


class _RecurrentAdapter(StatefulAdapter):
    rival: ClassVar[str]  # The package that transformers uses on a GPU, if it is installed.
    main_names: ClassVar[Mapping[str, Replacement]]  # Those of the recurrence itself.
    sizes: ClassVar[tuple[str, str]]  # The attributes that give the state's depth and width.

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        ReboundFunction(type(module).forward, self.main_names)  # The convolution is not enough.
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

    def step(self, module: Any, x: Tensor, keywords: dict[str, Any]) -> object:
        """One token, with its state updated in place."""
        return self._code.step.copy(module, x, **keywords)

    def run(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        is_one_token = states.ndim == 3 and states.shape[1] == 1
        if (
            not is_one_token
            or len(arguments) > 1
            or not _may_overwrite(module, keywords.get("cache"))
        ):
            return super().run(module, states, arguments, keywords)
        if not arguments:
            keywords = {key: value for key, value in keywords.items() if key != self._states_name}
        return self.step(module, states, keywords)


_DELTA_RULE_NAMES = {
    "torch_chunk_gated_delta_rule": in_place_of(_delta_rule),
    "torch_recurrent_gated_delta_rule": in_place_of(_delta_rule),
}
_MAMBA2_NAMES = {
    "mamba2_chunk_scan": in_place_of(_scan),
    "mamba2_selective_state_update": in_place_of(_step),
}


class DeltaRuleAdapter(_RecurrentAdapter):
    kernel = "gated_delta_rule"
    names = {**_DELTA_RULE_NAMES, **convolution_names(is_reported=False)}
    main_names = _DELTA_RULE_NAMES
    step_names = {
        "torch_recurrent_gated_delta_rule": in_place_of(
            functools.partial(_delta_rule, is_in_place=True)
        )
    }
    rival = "fla"
    sizes = ("head_k_dim", "head_v_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        looks_alike = "A_log" in own_tensors(module) and "head_k_dim" in vars(module)
        return looks_alike or calls_any(module, _DELTA_RULE_NAMES)

    def probe(self, module: nn.Module) -> DeltaStep | None:
        """The layer's own code must pass. solkern's shorter step is used if that passes too."""
        self.findings = None
        super().probe(module)
        self.findings = DeltaStep.of(module)
        try:
            if self.findings is not None:
                super().probe(module)
        except Unsupported:
            return None
        return self.findings

    def step(self, module: Any, x: Tensor, keywords: dict[str, Any]) -> object:
        output = None if self.findings is None else self.findings.run(module, x, keywords)
        return super().step(module, x, keywords) if output is None else output


class Mamba2Adapter(_RecurrentAdapter):
    kernel = "ssd_scan and ssd_step"
    names = {**_MAMBA2_NAMES, **convolution_names(is_reported=False)}
    main_names = _MAMBA2_NAMES
    step_names = {"mamba2_scan_forward": in_place_of(_step_in_place)}
    rival = "mamba_ssm"
    sizes = ("ssm_state_size", "head_dim")

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        tensors = own_tensors(module)
        looks_alike = "D" in tensors and getattr(tensors.get("A_log"), "ndim", 0) == 1
        return looks_alike or calls_any(module, _MAMBA2_NAMES)
