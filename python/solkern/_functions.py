"""The public functions, with the signatures of the libraries whose names they carry."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from . import _ops
from ._packing import NOT_PACKED

Activation = Literal["silu", "gelu", "gelu_tanh"]
Precision = Literal["high", "highest"]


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
    output, state = _ops.gated_delta_rule(
        q,
        k,
        v,
        cu_seqlens,
        output_final_state,
        g,
        beta,
        scale,
        use_qk_l2norm_in_kernel,
        None if initial_state is None else initial_state.float(),
    )
    return output, state if output_final_state else None


fused_recurrent_gated_delta_rule = chunk_gated_delta_rule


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
    output, states = _ops.ssd_scan(
        x,
        dt,
        A,
        B,
        C,
        D,
        z,
        dt_bias,
        dt_softplus,
        *dt_limit,
        seq_idx,
        cu_seqlens,
        None if initial_states is None else initial_states.float(),
        return_final_states or return_varlen_states,
    )
    if return_final_states and return_varlen_states:
        return output, states, states.clone()
    return (output, states) if return_final_states or return_varlen_states else output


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
    output = _ops.ssd_step(x, dt, A, B, C, D, z, dt_bias, dt_softplus, state_batch_indices, state)
    return output if has_heads else output.flatten(1)


def ssd_diagonal(x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Mamba-2's block within each chunk, for per-step log decays `a`.

    x is [B, chunks, L, H, P], a is [B, H, chunks, L], and b and c are [B, chunks, L, G, N].
    """
    return _ops.ssd_diagonal(x, a, b, c)


def _is_natural(lse_base: float | Literal["e"]) -> bool:
    if lse_base not in (2, math.e, "e"):
        raise ValueError(f"lse_base must be 2 or e, got {lse_base!r}")
    return lse_base != 2


def mla_decode(
    q_nope: Tensor,
    q_pe: Tensor,
    ckv_cache: Tensor,
    kpe_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    sm_scale: float,
    *,
    kv_lens: Tensor | None = None,
    lse_base: float | Literal["e"] = 2,
) -> tuple[Tensor, Tensor]:
    """Attention of one token over a paged latent cache. Returns the output and its LSE.

    Queries are [B, H, 512] and [B, H, 64], and caches [pages, page size, 512] and [..., 64]. As in
    FlashInfer, `kv_indptr` counts pages and `kv_lens` tokens.
    """
    pages = (ckv_cache, kpe_cache, kv_indptr, kv_indices, kv_lens)
    return _ops.mla_decode(q_nope, q_pe, *pages, sm_scale, _is_natural(lse_base))


def merge_attention(
    outs: Tensor | Sequence[Tensor],
    lses: Tensor | Sequence[Tensor],
    *,
    lse_base: float | Literal["e"] = 2,
) -> tuple[Tensor, Tensor]:
    """Joins attention over disjoint sets of keys: [parts, B, H, D] and [parts, B, H], or lists."""
    outs, lses = (t if isinstance(t, Tensor) else torch.stack(list(t)) for t in (outs, lses))
    return _ops.merge_attention(outs, lses, _is_natural(lse_base))


def gated_mlp(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    *,
    gate_bias: Tensor | None = None,
    up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    activation: Activation = "silu",
    precision: Precision | None = None,
) -> Tensor:
    """down(activation(gate(x)) * up(x)), with weights of [out, in].

    `precision` is for float32. None follows torch.get_float32_matmul_precision().
    """
    weights = [gate_weight, up_weight, down_weight]
    biases = [gate_bias, up_bias, down_bias]
    return _ops.gated_mlp(x, weights, biases, activation, precision, NOT_PACKED)
