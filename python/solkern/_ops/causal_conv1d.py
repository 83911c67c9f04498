from typing import Any, Literal

import torch
from torch import Tensor

from .. import _core
from .outputs import final_states, given_or
from .pools import pool_of
from .registration import register

Activation = Literal["silu", "swish"] | None


@register(
    "causal_conv1d(Tensor x, Tensor weight, Tensor? bias, bool silu, Tensor? cu_seqlens, "
    "Tensor? initial_state, bool keep_state, Tensor? state_indices, Tensor? has_initial_state, "
    "Tensor? num_accepted_tokens, int checkpoint_every, Tensor? checkpoint_indices, "
    "int pad_slot_id) -> (Tensor, Tensor)",
    writes=("pool", "final_state", "out"),
)
def op(
    shapes_only: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    silu: bool,
    cu_seqlens: Tensor | None,
    initial_state: Tensor | None,
    keep_state: bool,
    state_indices: Tensor | None,
    has_initial_state: Tensor | None,
    num_accepted_tokens: Tensor | None,
    checkpoint_every: int,
    checkpoint_indices: Tensor | None,
    pad_slot_id: int,
    pool: Tensor | None = None,
    final_state: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    output = torch.empty_like(x) if out is None else out  # In x's layout, as the package has it.
    if initial_state is None:
        sizes = (*x.shape[1:2], *(max(width - 1, 0) for width in weight.shape[1:2]))
    else:
        sizes = initial_state.shape[1:]
    state = final_states(x, cu_seqlens, sizes, keep_state, x.dtype)
    if not shapes_only:
        _core.causal_conv1d(
            x=x,
            weight=weight,
            bias=bias,
            silu=silu,
            cu_seqlens=cu_seqlens,
            initial_state=initial_state if pool is None else pool,
            state_indices=state_indices,
            output=output,
            final_state=state if keep_state else final_state if pool is None else pool,
            pool=_core.PoolOptions(
                has_initial_state=has_initial_state,
                num_accepted_tokens=num_accepted_tokens,
                checkpoint_every=checkpoint_every,
                checkpoint_indices=checkpoint_indices,
                pad_slot_id=pad_slot_id,
            ),
        )
    return output, state


def _has_silu(activation: Activation) -> bool:
    if activation not in (None, "silu", "swish"):
        raise ValueError(f"activation must be None, 'silu' or 'swish', got {activation!r}")
    return activation is not None


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    seq_idx: None = None,
    initial_states: Tensor | None = None,
    return_final_states: bool = False,
    final_states_out: Tensor | None = None,
    activation: Activation = None,
    *,
    cu_seqlens: Tensor | None = None,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    checkpoint_every: int = 0,
    checkpoint_indices: Tensor | None = None,
    pad_slot_id: int = -1,
    out: Tensor | None = None,
) -> Any:
    """A causal convolution, as in causal-conv1d. Returns the output, or it and the states.

    x is [B, channels, T], weight is [channels, width], and a state is each channel's last inputs,
    [B, channels, width − 1 or more]. With `state_indices`, `initial_states` is a pool, which is
    updated in place.
    """
    if seq_idx is not None:
        raise ValueError("seq_idx must be None: mark packed sequences with cu_seqlens")
    pool = pool_of("initial_states", initial_states, state_indices)
    if pool is not None and final_states_out is not None:
        raise ValueError("final_states_out must be None with state_indices, which updates the pool")
    target = final_states_out if pool is None else pool
    output, states = op(
        x=x,
        weight=weight,
        bias=bias,
        silu=_has_silu(activation),
        cu_seqlens=cu_seqlens,
        initial_state=initial_states if pool is None else None,
        keep_state=bool(return_final_states) and target is None,
        state_indices=state_indices,
        has_initial_state=has_initial_state,
        num_accepted_tokens=num_accepted_tokens,
        checkpoint_every=checkpoint_every,
        checkpoint_indices=checkpoint_indices,
        pad_slot_id=pad_slot_id,
        pool=pool,
        final_state=final_states_out,
        out=out,
    )
    output = given_or(out, output)
    return (output, given_or(target, states)) if return_final_states else output


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Activation = None,
    cache_seqlens: None = None,
    conv_state_indices: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    pad_slot_id: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """The same convolution, which updates `conv_state` in place. x may lack its axis T.

    `conv_state_indices` is causal-conv1d's name for `state_indices`.
    """
    if cache_seqlens is not None:
        raise ValueError("cache_seqlens must be None: the state is not a circular buffer")
    if conv_state_indices is not None and state_indices is not None:
        raise ValueError("conv_state_indices and state_indices are the same argument: give one")
    has_tokens = x.ndim != 2
    output, _ = op(
        x=x if has_tokens else x.unsqueeze(-1),
        weight=weight,
        bias=bias,
        silu=_has_silu(activation),
        cu_seqlens=cu_seqlens,
        initial_state=None,
        keep_state=False,
        state_indices=conv_state_indices if state_indices is None else state_indices,
        has_initial_state=has_initial_state,
        num_accepted_tokens=num_accepted_tokens,
        checkpoint_every=0,
        checkpoint_indices=None,
        pad_slot_id=pad_slot_id,
        pool=conv_state,
        out=out if has_tokens or out is None else out.unsqueeze(-1),
    )
    return given_or(out, output if has_tokens else output.squeeze(-1))
