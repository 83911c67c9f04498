import math
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .outputs import contiguous_like, final_states, given_or
from .pools import pool_of
from .registration import register


@register(
    "ssd_scan(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, float dt_min, float dt_max, Tensor? seq_idx, "
    "Tensor? cu_seqlens, Tensor? initial_state, bool keep_state, Tensor? state_indices=None, "
    "Tensor? has_initial_state=None, int checkpoint_every=0, Tensor? checkpoint_indices=None) "
    "-> (Tensor, Tensor)",
    writes=("pool", "out"),
)
def op(
    shapes_only: bool,
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor | None,
    z: Tensor | None,
    dt_bias: Tensor | None,
    dt_softplus: bool,
    dt_min: float,
    dt_max: float,
    seq_idx: Tensor | None,
    cu_seqlens: Tensor | None,
    initial_state: Tensor | None,
    keep_state: bool,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    checkpoint_every: int = 0,
    checkpoint_indices: Tensor | None = None,
    pool: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(x) if out is None else out
    state = final_states(x, cu_seqlens, (*x.shape[2:], *b.shape[3:]), keep_state)
    if not shapes_only:
        _core.ssd_scan(
            x=x,
            dt=dt,
            a=a,
            b=b,
            c=c,
            d=d,
            z=z,
            dt_bias=dt_bias,
            dt_softplus=dt_softplus,
            dt_min=dt_min,
            dt_max=dt_max,
            seq_idx=seq_idx,
            cu_seqlens=cu_seqlens,
            initial_state=initial_state if pool is None else pool,
            output=output,
            final_state=state if keep_state else pool,
            state_indices=state_indices,
            pool=_core.PoolOptions(
                has_initial_state=has_initial_state,
                checkpoint_every=checkpoint_every,
                checkpoint_indices=checkpoint_indices,
            ),
        )
    return output, state


def mamba_chunk_scan_combined(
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
    cu_seqlens: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    return_varlen_states: bool = False,
    *,
    state_dtype: torch.dtype | None = None,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    checkpoint_every: int = 0,
    checkpoint_indices: Tensor | None = None,
    out: Tensor | None = None,
) -> Any:
    """Mamba-2's scan, as in mamba-ssm. Returns the output, or a tuple with the states asked for.

    x and z are [b, L, H, P], dt is [b, L, H], A is [H], B and C are [b, L, G, N], D is [H] or
    [H, P], and states are [b, H, P, N]. With `cu_seqlens`, b is 1 and each sequence has its own
    initial and final state. The result does not depend on `chunk_size`. With `state_indices`,
    `initial_states` is a pool, which is updated in place.
    """
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be positive, got {chunk_size}")
    if return_varlen_states and cu_seqlens is None:
        raise ValueError("return_varlen_states needs cu_seqlens")
    dt_min, dt_max = dt_limit
    keep_state = bool(return_final_states or return_varlen_states)
    pool = pool_of("initial_states", initial_states, state_indices)
    output, states = op(
        x=x,
        dt=dt,
        a=A,
        b=B,
        c=C,
        d=D,
        z=z,
        dt_bias=dt_bias,
        dt_softplus=bool(dt_softplus),
        dt_min=dt_min,
        dt_max=dt_max,
        seq_idx=seq_idx,
        cu_seqlens=cu_seqlens,
        initial_state=None
        if initial_states is None or pool is not None
        else initial_states.float(),
        keep_state=keep_state and pool is None,
        state_indices=state_indices,
        has_initial_state=has_initial_state,
        checkpoint_every=checkpoint_every,
        checkpoint_indices=checkpoint_indices,
        pool=pool,
        out=out,
    )
    output = given_or(out, output)
    states = given_or(pool, states if state_dtype is None else states.to(state_dtype))
    if return_final_states and return_varlen_states:
        return output, states, states.clone() if pool is None else pool
    return (output, states) if keep_state else output
