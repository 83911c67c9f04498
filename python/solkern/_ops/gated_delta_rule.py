from torch import Tensor

from .. import _core
from .outputs import contiguous_like, final_states, given_or
from .pools import pool_of
from .registration import register

# flash-linear-attention's options that change only how it computes.
_HINTS = frozenset(
    (
        "cu_seqlens_cpu",
        "chunk_indices",
        "chunk_size",
        "disable_recompute",
        "use_graph",
        "max_num_seqs",
    )
)
# Its options that would change the result, unless they are None or False.
_LACKING = frozenset(
    ("gk", "gv", "cp_context", "return_intermediate_states", "head_first", "transpose_state_layout")
)


@register(
    "gated_delta_rule(Tensor q, Tensor k, Tensor v, Tensor? cu_seqlens, bool keep_state, "
    "Tensor? g, Tensor? beta, float? scale, bool l2_norm, Tensor? initial_state, "
    "Tensor? a_log=None, "
    "Tensor? dt_bias=None, bool beta_sigmoid=False, bool doubles_beta=False, bool v_first=False, "
    "Tensor? state_indices=None, Tensor? has_initial_state=None, Tensor? num_accepted_tokens=None, "
    "int checkpoint_every=0, Tensor? checkpoint_indices=None) -> (Tensor, Tensor)",
    writes=("pool", "out"),
)
def op(
    shapes_only: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens: Tensor | None,
    keep_state: bool,
    g: Tensor | None,
    beta: Tensor | None,
    scale: float | None,
    l2_norm: bool,
    initial_state: Tensor | None,
    a_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    beta_sigmoid: bool = False,
    doubles_beta: bool = False,
    v_first: bool = False,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    checkpoint_every: int = 0,
    checkpoint_indices: Tensor | None = None,
    pool: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(v) if out is None else out
    state = pool
    if state is None or keep_state:
        sizes = (*v.shape[3:], *q.shape[3:]) if v_first else (*q.shape[3:], *v.shape[3:])
        state = final_states(v, cu_seqlens, (*v.shape[2:3], *sizes), keep_state)

    def keys_first(states: Tensor | None) -> Tensor | None:
        return states.mT if v_first and states is not None and states.ndim == 4 else states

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
            initial_state=keys_first(initial_state if pool is None else pool),
            output=output,
            final_state=keys_first(state if keep_state else pool),
            state_indices=state_indices,
            pool=_core.PoolOptions(
                has_initial_state=has_initial_state,
                num_accepted_tokens=num_accepted_tokens,
                checkpoint_every=checkpoint_every,
                checkpoint_indices=checkpoint_indices,
            ),
            a_log=a_log,
            dt_bias=dt_bias,
            beta_sigmoid=beta_sigmoid,
            doubles_beta=doubles_beta,
        )
    return output, state


def _check_other_options(options: dict[str, object]) -> None:
    for name, value in options.items():
        if name not in _HINTS and name not in _LACKING:
            raise TypeError(f"the gated delta rule got an unexpected keyword argument {name!r}")
        if name in _LACKING and value is not None and value is not False:
            raise ValueError(f"solkern lacks flash-linear-attention's option {name}")


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
    *,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    state_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    checkpoint_every: int = 0,
    checkpoint_indices: Tensor | None = None,
    out: Tensor | None = None,
    **hints: object,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule, as in flash-linear-attention. Returns the output and the final state.

    q and k are [B, T, H, K], v is [B, T, HV, V], g and beta are [B, T, HV], and states are
    [N, HV, K, V]. g is a natural log. With `cu_seqlens`, B is 1 and each sequence has a state.
    With `state_indices`, `initial_state` is a pool, which is updated in place.
    """
    _check_other_options(hints)
    if use_gate_in_kernel and A_log is None:
        raise ValueError("use_gate_in_kernel must come with A_log")
    if allow_neg_eigval and not use_beta_sigmoid_in_kernel:
        raise ValueError("allow_neg_eigval must come with use_beta_sigmoid_in_kernel")
    pool = pool_of("initial_state", initial_state, state_indices)
    output, state = op(
        q=q,
        k=k,
        v=v,
        cu_seqlens=cu_seqlens,
        keep_state=bool(output_final_state) and pool is None,
        g=g,
        beta=beta,
        scale=scale,
        l2_norm=bool(use_qk_l2norm_in_kernel),
        initial_state=None if initial_state is None or pool is not None else initial_state.float(),
        a_log=A_log if use_gate_in_kernel else None,
        dt_bias=dt_bias if use_gate_in_kernel else None,
        beta_sigmoid=bool(use_beta_sigmoid_in_kernel),
        doubles_beta=bool(allow_neg_eigval),
        v_first=bool(state_v_first),
        state_indices=state_indices,
        has_initial_state=has_initial_state,
        num_accepted_tokens=num_accepted_tokens,
        checkpoint_every=checkpoint_every,
        checkpoint_indices=checkpoint_indices,
        pool=pool,
        out=out,
    )
    return given_or(out, output), given_or(pool, state) if output_final_state else None


fused_recurrent_gated_delta_rule = chunk_gated_delta_rule
