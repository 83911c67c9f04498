"""Who solkern is timed against in the serving suite.

Each library gets its inputs in its own layout and dtypes before the timing starts. A peer that
updates a state in place gets its own copy, and its first call is the one that is checked.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

import eager
from contenders import Inputs, Peers, Solver, flashinfer_mla

Function = Callable[..., Any]
# Makes a solver from a library's function and a case's inputs.
Adapter = Callable[[Function, Inputs], Solver]


def delta_rule_as_fla(function: Function, inputs: Inputs) -> Solver:
    """For both its chunked and its recurrent function, which order their arguments differently."""
    return partial(function, output_final_state=True, use_qk_l2norm_in_kernel=True)


def delta_rule_as_flashinfer(function: Function, inputs: Inputs) -> Solver:
    """It takes packed sequences and the decays themselves, and gives states as [V, K]."""
    batch, tokens = inputs["q"].shape[:2]
    q, k, v, g, beta = (inputs[name].flatten(0, 1) for name in ("q", "k", "v", "g", "beta"))
    call = partial(
        function,
        *(q, k, v, g.exp(), beta.float()),
        output_final_state=True,
        cu_seqlens=tokens * torch.arange(batch + 1, device=q.device),
        use_qk_l2norm_in_kernel=True,
    )

    def solve(**_: Tensor) -> tuple[Tensor, Tensor]:
        output, state = call()
        return output.unflatten(0, (batch, tokens)), state.mT

    return solve


def delta_step_as_flashinfer(function: Function, inputs: Inputs) -> Solver:
    """It makes the gates itself: g = -exp(A_log)·softplus(a + dt_bias), and beta = sigmoid(b)."""
    q, g = inputs["q"], inputs["g"]
    zeros = g.new_zeros(g.shape[-1])
    call = partial(
        function,
        *(
            q,
            inputs["k"],
            inputs["v"],
            inputs["initial_state"].mT.clone(memory_format=torch.contiguous_format),
        ),
        A_log=zeros,
        a=(-g).expm1().log().to(q.dtype),
        dt_bias=zeros,
        b=inputs["beta"].float().logit().to(q.dtype),
    )

    def solve(**_: Tensor) -> tuple[Tensor, Tensor]:
        output, state = call()
        return output, state.mT

    return solve


def scan_as_mamba_ssm(function: Function, inputs: Inputs, chunk_size: int = 256) -> Solver:
    call = partial(
        function,
        *(inputs[name] for name in ("x", "dt", "a", "b", "c")),
        chunk_size,
        D=inputs["d"],
        dt_bias=inputs["dt_bias"],
        dt_softplus=True,
        return_final_states=True,
    )
    return lambda **_: call()


def step_as_mamba_ssm(function: Function, inputs: Inputs) -> Solver:
    """Parameters are expanded with strides of 0, which selects the libraries' fast path."""
    state = inputs["initial_state"].clone()
    x, dt, b, c = (inputs[name][:, 0] for name in ("x", "dt", "b", "c"))
    call = partial(
        function,
        *(state, x, dt[..., None].expand_as(x), inputs["a"][:, None, None].expand(state.shape[1:])),
        *(b, c),
        D=inputs["d"][:, None].expand(x.shape[1:]),
        dt_bias=inputs["dt_bias"][:, None].expand(x.shape[1:]),
        dt_softplus=True,
    )
    return lambda **_: (call()[:, None], state)


_FLA = "fla.ops.gated_delta_rule"
_MAMBA_SCAN = "mamba_ssm.ops.triton.ssd_combined.mamba_chunk_scan_combined"
_MAMBA_STEP = "mamba_ssm.ops.triton.selective_state_update.selective_state_update"
LIBRARIES: dict[str, dict[str, tuple[str, Adapter]]] = {
    "gated_delta_rule": {
        "flash-linear-attention": (f"{_FLA}.chunk_gated_delta_rule", delta_rule_as_fla),
        "FlashInfer": ("flashinfer.gdn_prefill.chunk_gated_delta_rule", delta_rule_as_flashinfer),
    },
    "delta_step": {
        "flash-linear-attention": (f"{_FLA}.fused_recurrent_gated_delta_rule", delta_rule_as_fla),
        "FlashInfer": (
            "flashinfer.gdn_decode.gated_delta_rule_decode_pretranspose",
            delta_step_as_flashinfer,
        ),
    },
    "ssd_scan": {
        f"mamba-ssm, chunks of {size}": (_MAMBA_SCAN, partial(scan_as_mamba_ssm, chunk_size=size))
        for size in (128, 256)
    },
    "ssd_step": {
        "mamba-ssm": (_MAMBA_STEP, step_as_mamba_ssm),
        "FlashInfer": ("flashinfer.mamba.selective_state_update", step_as_mamba_ssm),
    },
}


def _from_library(path: str, adapter: Adapter, inputs: Inputs) -> Solver:
    module, name = path.rsplit(".", 1)
    return adapter(getattr(import_module(module), name), inputs)


def _eager_forms(problem: str, on_gpu: bool) -> dict[str, Solver]:
    if problem in ("gated_delta_rule", "ssd_scan"):
        solver = eager.delta_rule_of_models if problem == "gated_delta_rule" else eager.ssd_scan
        return {"float32": solver, "bfloat16": partial(solver, dtype=torch.bfloat16)}
    if problem == "ssd_diagonal":
        return {
            "float32": eager.ssd_diagonal,
            "bfloat16": partial(eager.ssd_diagonal, dtype=torch.bfloat16),
        }
    if problem in ("delta_step", "ssd_step", "causal_conv1d"):
        return {"float32": getattr(eager, problem)}
    if problem in ("delta_drafts", "ssd_drafts"):
        return {"float32": partial(eager.drafts, getattr(eager, problem.replace("drafts", "step")))}
    if problem.startswith("mla_"):  # Only a GPU multiplies bfloat16 to a float32 result.
        in_bfloat16 = partial(eager.mla_decode_paged, dtype=torch.bfloat16)
        return {"float32": eager.mla_decode_paged} | ({"bfloat16": in_bfloat16} if on_gpu else {})
    if problem == "gated_mlp":
        return {"bfloat16": eager.gated_mlp}
    sdxl = partial(
        eager.transformer_block, attention_dtype=torch.bfloat16, head_size=64, gelu="none"
    )
    return {"bfloat16": sdxl}


def peers_of(problem: str, inputs: Inputs, on_gpu: bool, compiles: bool) -> Peers:
    peers: Peers = {}
    for name, form in _eager_forms(problem, on_gpu).items():
        peers[f"eager, {name}"] = partial(partial, form)
        # The delta rule's loop would be unrolled over hundreds of chunks, too many to compile.
        if compiles and problem != "gated_delta_rule":
            peers[f"compiled, {name}"] = partial(torch.compile, form, dynamic=False)
    if on_gpu:
        for name, (path, adapter) in LIBRARIES.get(problem, {}).items():
            peers[name] = partial(_from_library, path, adapter, inputs)
    if on_gpu and problem == "mla_decode":
        peers["FlashInfer"] = partial(flashinfer_mla, inputs)
    return peers
