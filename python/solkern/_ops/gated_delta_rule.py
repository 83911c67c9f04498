from torch import Tensor

from .. import _core
from .outputs import contiguous_like, final_states
from .registration import register


@register(
    "gated_delta_rule(Tensor q, Tensor k, Tensor v, Tensor? cu_seqlens, bool keep_state, Tensor g, "
    "Tensor beta, float? scale, bool l2_norm, Tensor? initial_state) -> (Tensor, Tensor)"
)
def op(
    shapes_only: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens: Tensor | None,
    keep_state: bool,
    g: Tensor,
    beta: Tensor,
    scale: float | None,
    l2_norm: bool,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(v)
    state = final_states(v, cu_seqlens, (*v.shape[2:3], *q.shape[3:], *v.shape[3:]), keep_state)
    if not shapes_only:
        _core.gated_delta_rule(
            q=q,
            k=k,
            v=v,
            g=g,
            beta=beta,
            scale=scale,
            l2_norm=l2_norm,
            cu_seqlens=cu_seqlens,
            initial_state=initial_state,
            output=output,
            final_state=state if keep_state else None,
        )
    return output, state


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule, as in flash-linear-attention. Returns the output and the final state.

    q and k are [B, T, H, K], v is [B, T, HV, V], g and beta are [B, T, HV], and states are
    [N, HV, K, V]. g is a natural log. With `cu_seqlens`, B is 1 and each sequence has a state.
    """
    output, state = op(
        q=q,
        k=k,
        v=v,
        cu_seqlens=cu_seqlens,
        keep_state=bool(output_final_state),
        g=g,
        beta=beta,
        scale=scale,
        l2_norm=bool(use_qk_l2norm_in_kernel),
        initial_state=None if initial_state is None else initial_state.float(),
    )
    return output, state if output_final_state else None


fused_recurrent_gated_delta_rule = chunk_gated_delta_rule
