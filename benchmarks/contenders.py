"""Who solkern is timed against, for each problem of the benchmark and each device."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import eager

Solver = Callable[..., tuple[Tensor, ...]]
Inputs = dict[str, Any]
# What is done before timing starts may fail, and the peer is then absent.
Peers = dict[str, Callable[[], Solver]]


def _eager_forms(problem: str, inputs: Inputs, on_gpu: bool) -> dict[str, Solver]:
    if problem in ("gated_delta_rule", "ssd_diagonal"):
        solver = getattr(eager, problem)
        return {"float32": solver, "bfloat16": partial(solver, dtype=torch.bfloat16)}
    if problem == "mla_decode":
        if on_gpu:
            return {
                "padded": partial(eager.mla_decode_padded, int(inputs["kv_indptr"].diff().max()))
            }
        return {
            "products": eager.mla_decode,
            "fused attention": partial(eager.mla_decode, eager.attend_fused),
        }
    solver = getattr(eager, problem)
    if on_gpu:
        in_half = {"attention_dtype": torch.float16} if problem == "transformer_block" else {}
        return {
            "TF32": partial(solver, **in_half),
            "float16": partial(solver, linear=eager.float16_linear, **in_half),
        }
    forms: dict[str, Solver] = {
        "default BLAS": solver,
        "oneDNN": partial(solver, linear=eager.onednn_linear),
    }
    return forms | ({"oneDNN, fused": eager.gated_mlp_fused} if problem == "gated_mlp" else {})


def _compiled(form: Solver) -> Solver:
    if (
        form is eager.mla_decode
    ):  # The lengths are data, so only what is done for one sequence compiles.
        return partial(form, torch.compile(eager.attend, dynamic=True))
    return torch.compile(form, dynamic=False)


def flashinfer_mla(inputs: Inputs) -> Solver:
    """It plans on the host, which is not timed."""
    import flashinfer

    workspace = torch.empty(128 << 20, dtype=torch.uint8, device="cuda")
    wrapper = flashinfer.mla.BatchMLAPagedAttentionWrapper(workspace)
    starts, q = inputs["kv_indptr"], inputs["q_nope"]
    queries = torch.arange(len(starts), dtype=torch.int32, device="cuda")
    lengths, page_size = inputs.get("kv_lens", starts.diff()), inputs["ckv_cache"].shape[1]
    sizes = (q.shape[1], 512, 64, page_size, False, inputs["sm_scale"], q.dtype, q.dtype)
    # Newer releases choose a kernel when they plan, and must know by then that the LSE is wanted.
    lse = {"lse_mode": "base2"} if "lse_mode" in inspect.signature(wrapper.plan).parameters else {}
    wrapper.plan(queries, starts, inputs["kv_indices"], lengths, *sizes, **lse)
    return lambda **t: wrapper.run(
        t["q_nope"], t["q_pe"], t["ckv_cache"], t["kpe_cache"], return_lse=True
    )


def peers_of(problem: str, inputs: Inputs, on_gpu: bool, compiles: bool) -> Peers:
    peers: Peers = {}
    for name, form in _eager_forms(problem, inputs, on_gpu).items():
        peers[f"eager, {name}"] = partial(partial, form)
        if compiles and "fused" not in name:
            peers[f"compiled, {name}"] = partial(_compiled, form)
    if on_gpu and problem == "mla_decode":
        peers["FlashInfer"] = partial(flashinfer_mla, inputs)
    return peers


def delta_rule_of_models(function: Callable[..., Any], inputs: Inputs) -> Callable[[], Tensor]:
    """A call with flash-linear-attention's signature, on contiguous inputs in its own layout."""
    names = ("query", "key", "value", "g", "beta")
    tensors = [inputs[name].transpose(1, 2).contiguous() for name in names]
    return lambda: function(*tensors, use_qk_l2norm_in_kernel=True)[0]


def flash_linear_attention(inputs: Inputs) -> Callable[[], Tensor]:
    if not inputs["query"].is_cuda:
        raise RuntimeError("it runs only on a GPU")
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    return delta_rule_of_models(chunk_gated_delta_rule, inputs)
