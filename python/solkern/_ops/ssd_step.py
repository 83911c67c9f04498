import math

import torch
from torch import Tensor

from .. import _core
from .outputs import contiguous_like
from .registration import register


@register(
    "ssd_step(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, Tensor? state_indices, Tensor(a!) state) -> Tensor"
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
    state_indices: Tensor | None,
    state: Tensor,
) -> Tensor:
    output = contiguous_like(x)
    if not shapes_only:
        _core.ssd_step(
            x=x,
            dt=dt,
            a=a,
            b=b,
            c=c,
            d=d,
            z=z,
            dt_bias=dt_bias,
            dt_softplus=dt_softplus,
            state_indices=state_indices,
            state=state,
            output=output,
        )
        torch.autograd.graph.increment_version(state)
    return output


def selective_state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    state_batch_indices: Tensor | None = None,
) -> Tensor:
    """One token of Mamba's scan, as in mamba-ssm. It updates `state` and returns the output.

    state is [b, H, P, N]; x, dt and z are [b, H, P]; A is [H, P, N]; B and C are [b, G, N]; D and
    dt_bias are [H, P]. All may lack their axis H or G, and a parameter that is the same for a whole
    head may lack its P and N. With `state_batch_indices` the state is a pool, and a negative index
    is padding.
    """
    if B.ndim == 2:
        B, C = B.unsqueeze(1), C.unsqueeze(1)
    has_heads = state.ndim != 3
    if not has_heads:  # All rows share B and C, so they can be cut into heads anywhere.
        cut = (-1, math.gcd(state.shape[1], 64))
        state, x, dt = state.unflatten(1, cut), x.unflatten(1, cut), dt.unflatten(1, cut)
        A = A.unflatten(0, cut)
        D, z, dt_bias = (None if t is None else t.unflatten(-1, cut) for t in (D, z, dt_bias))
    if dt.ndim == 2:
        dt = dt[..., None].expand_as(x)
    if A.ndim == 1:
        A = A[:, None, None].expand(state.shape[1:])
    if D is not None and D.ndim == 1:
        D = D[:, None].expand(x.shape[1:])
    if dt_bias is not None and dt_bias.ndim == 1:
        dt_bias = dt_bias[:, None].expand(x.shape[1:])
    output = op(
        x=x,
        dt=dt,
        a=A,
        b=B,
        c=C,
        d=D,
        z=z,
        dt_bias=dt_bias,
        dt_softplus=bool(dt_softplus),
        state_indices=state_batch_indices,
        state=state,
    )
    return output if has_heads else output.flatten(1)
