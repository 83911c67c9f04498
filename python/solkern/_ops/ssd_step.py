import math

from torch import Tensor

from .. import _core
from .._torch_internals import increment_version
from .outputs import contiguous_like, given_or
from .registration import register


@register(
    "ssd_step(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, Tensor? state_indices, Tensor(a!) state, "
    "Tensor? final_indices=None, Tensor? has_initial_state=None, Tensor? num_accepted_tokens=None, "
    "int pad_slot_id=-1) -> Tensor",
    writes=("out",),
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
    final_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    pad_slot_id: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    output = contiguous_like(x) if out is None else out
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
            pool=_core.PoolOptions(
                has_initial_state=has_initial_state,
                num_accepted_tokens=num_accepted_tokens,
                final_indices=final_indices,
                pad_slot_id=pad_slot_id,
            ),
        )
        increment_version((state,))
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
    *,
    dst_state_batch_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    pad_slot_id: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """One token of Mamba's scan, as in mamba-ssm. It updates `state` and returns the output.

    state is [b, H, P, N]; x, dt and z are [b, H, P]; A is [H, P, N]; B and C are [b, G, N]; D and
    dt_bias are [H, P]. All may lack their axis H or G, and a parameter that is the same for a whole
    head may lack its P and N. With `state_batch_indices` the state is a pool, and a negative index
    is padding. For several tokens, x, dt, z, B and C have an axis of tokens after b.
    """
    has_heads, written = state.ndim != 3, out
    if not has_heads:  # All rows share B and C, so they can be cut into heads anywhere.
        cut = (-1, math.gcd(state.shape[1], 64))
        state, x, dt = state.unflatten(1, cut), x.unflatten(-1, cut), dt.unflatten(-1, cut)
        A = A.unflatten(0, cut)
        D, z, dt_bias, written = (
            None if t is None else t.unflatten(-1, cut) for t in (D, z, dt_bias, out)
        )
    if B.ndim == x.ndim - 1:
        B, C = B.unsqueeze(-2), C.unsqueeze(-2)
    if dt.ndim == x.ndim - 1:
        dt = dt[..., None].expand_as(x)
    if A.ndim == 1:
        A = A[:, None, None].expand(state.shape[1:])
    if D is not None and D.ndim == 1:
        D = D[:, None].expand(x.shape[-2:])
    if dt_bias is not None and dt_bias.ndim == 1:
        dt_bias = dt_bias[:, None].expand(x.shape[-2:])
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
        final_indices=dst_state_batch_indices,
        has_initial_state=has_initial_state,
        num_accepted_tokens=num_accepted_tokens,
        pad_slot_id=pad_slot_id,
        out=written,
    )
    return given_or(out, output if has_heads or out is not None else output.flatten(-2))
