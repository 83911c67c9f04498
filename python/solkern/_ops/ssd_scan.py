import math
from typing import Any

from torch import Tensor

from .. import _core
from .outputs import contiguous_like, final_states
from .registration import register


@register(
    "ssd_scan(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, float dt_min, float dt_max, Tensor? seq_idx, "
    "Tensor? cu_seqlens, Tensor? initial_state, bool keep_state) -> (Tensor, Tensor)"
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
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(x)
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
            initial_state=initial_state,
            output=output,
            final_state=state if keep_state else None,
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
) -> Any:
    """Mamba-2's scan, as in mamba-ssm. Returns the output, or a tuple with the states asked for.

    x and z are [b, L, H, P], dt is [b, L, H], A is [H], B and C are [b, L, G, N], D is [H] or
    [H, P], and states are [b, H, P, N]. With `cu_seqlens`, b is 1 and each sequence has its own
    initial and final state. The result does not depend on `chunk_size`.
    """
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be positive, got {chunk_size}")
    if return_varlen_states and cu_seqlens is None:
        raise ValueError("return_varlen_states needs cu_seqlens")
    dt_min, dt_max = dt_limit
    keep_state = bool(return_final_states or return_varlen_states)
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
        initial_state=None if initial_states is None else initial_states.float(),
        keep_state=keep_state,
    )
    if return_final_states and return_varlen_states:
        return output, states, states.clone()
    return (output, states) if keep_state else output
