"""solkern beside the CPU's inference engines: llama.cpp's ggml, and ONNX Runtime.

Every contender gets the same values, in its own layout and with its outputs allocated, before the
timing starts. What an engine's op leaves out, such as Mamba-2's D or MLA's LSE, is added for the
check alone. So a contender returns a function that gives its outputs.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import eager
import races
import solkern
from contenders import Inputs
from ggml import Graph
from timing import Timer

Outputs = Callable[[], tuple[Tensor, ...]]
Contender = Callable[[], Outputs]
Contenders = tuple[Contender, dict[str, Callable[[], Contender]]]


def _contender(call: Callable[[], Any], outputs: Callable[[Any], tuple[Tensor, ...]]) -> Contender:
    return lambda: partial(outputs, call())


def _onnx_delta_rule(*tensors: Tensor) -> Contender:
    import onnxruntime
    from onnx import TensorProto, helper

    q, k, v, g, beta, state = tensors
    output, final = torch.empty_like(v), torch.empty_like(state)
    inputs = {"q": q.flatten(2), "k": k.flatten(2), "v": v.flatten(2), "state": state}
    inputs |= {"g": g, "beta": beta}
    outputs = {"output": output.flatten(2), "final": final}
    heads = {"q_num_heads": q.shape[2], "kv_num_heads": v.shape[2]}
    node = helper.make_node(
        "LinearAttention",
        inputs,
        outputs,
        domain="com.microsoft",
        update_rule="gated_delta",
        **heads,
    )
    described = (
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, t.shape)
            for name, t in side.items()
        ]
        for side in (inputs, outputs)
    )
    model = helper.make_model(
        helper.make_graph([node], "delta rule", *described),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would otherwise spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for bind, side in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, tensor in side.items():
            bind(name, "cpu", 0, TensorProto.FLOAT, tuple(tensor.shape), tensor.data_ptr())
    held = (output, final, inputs)  # The binding has only their addresses.
    return _contender(partial(session.run_with_iobinding, binding), lambda _: held[:2])


def _delta_rule(t: Inputs, graph: Callable[[], Graph]) -> Contenders:
    q, k = (torch.nn.functional.normalize(t[name].float(), dim=-1) for name in "qk")
    v, g, beta = (t[name].float() for name in ("v", "g", "beta"))
    state = t.get("initial_state", torch.zeros(len(v), v.shape[2], q.shape[3], v.shape[3]))

    def with_ggml() -> Contender:
        ggml = graph()
        inputs = map(ggml.input, (q, k, v, g[..., None], beta[..., None], state.mT))
        return _contender(
            ggml.computing(ggml.gated_delta_net(*inputs, 1)),
            lambda both: (both[: v.numel()].view_as(v), both[v.numel() :].view(state.shape).mT),
        )

    ours = partial(
        solkern.chunk_gated_delta_rule,
        *(q, k, v, g, beta),
        initial_state=state.clone(),
        output_final_state=True,
        state_indices=torch.arange(len(v)),
        out=torch.empty_like(v),
    )
    return _contender(ours, tuple), {
        "ggml": with_ggml,
        "ONNX Runtime": partial(_onnx_delta_rule, q, k, v, g, beta, state),
    }


def _scan(t: Inputs, graph: Callable[[], Graph]) -> Contenders:
    x, a, b, c, d = (t[name].float() for name in "xabcd")
    dt = t["dt"].float() + t["dt_bias"].float()
    state = t.get("initial_state", torch.zeros(len(x), *x.shape[2:], b.shape[3]))
    slots, pool, y = torch.arange(len(x), dtype=torch.int32), state.clone(), torch.empty_like(x)

    def with_ggml() -> Contender:
        ggml = graph()
        inputs = map(ggml.input, (state, x, dt, a[:, None], b, c, slots))
        return _contender(
            ggml.computing(ggml.ssm_scan(*inputs, 1)),
            lambda both: (
                both[: x.numel()].view_as(x) + d[:, None] * x,
                both[x.numel() :].view_as(state),
            ),
        )

    ours: Callable[[], object]
    if x.shape[1] == 1:  # The parameters are expanded, as mamba-ssm's callers have them.
        per_channel = (dt[:, 0, :, None].expand_as(x[:, 0]), a[:, None, None].expand_as(state[0]))
        step = (pool, x[:, 0], *per_channel, b[:, 0], c[:, 0], d[:, None].expand_as(x[0, 0]))
        ours = partial(solkern.selective_state_update, *step, dt_softplus=True, out=y[:, 0])
    else:
        ours = partial(
            solkern.mamba_chunk_scan_combined,
            *(x, dt, a, b, c, 128, d),
            initial_states=pool,
            dt_softplus=True,
            state_indices=slots,
            out=y,
        )
    return _contender(ours, lambda _: (y, pool)), {"ggml": with_ggml}


def _mla(t: Inputs, graph: Callable[[], Graph]) -> Contenders:
    """One sequence, whose cache is contiguous and float16, as llama.cpp keeps it."""
    pages = t["kv_indices"].long()
    cache = torch.cat([t["ckv_cache"][pages], t["kpe_cache"][pages]], -1).half()
    q = torch.cat([t["q_nope"], t["q_pe"]], -1).float()
    keys = int(t["kv_lens"][0])

    def with_ggml() -> Contender:
        ggml = graph()
        k = ggml.input(cache.flatten(0, 1)[:keys])
        v = ggml.view_2d(k, 512, keys, 2 * 576, 0)
        node = ggml.flash_attn_ext(ggml.input(q[0, :, None]), k, v, None, t["sm_scale"], 0.0, 0.0)
        lse = eager.mla_decode_paged(**t)[1]
        return _contender(ggml.computing(node), lambda output: (output.view(1, -1, 512), lse))

    (q_nope, q_pe), (ckv, kpe) = q.split([512, 64], -1), cache.split([512, 64], -1)
    ours = partial(
        solkern.mla_decode,
        *(q_nope, q_pe, ckv, kpe),
        kv_indptr=t["kv_indptr"],
        kv_indices=torch.arange(len(pages), dtype=torch.int32),
        sm_scale=t["sm_scale"],
        kv_lens=t["kv_lens"],
        out=torch.empty(*q.shape[:2], 512),
        lse=torch.empty(q.shape[:2]),
    )
    return _contender(ours, tuple), {"ggml": with_ggml}


def _mlp(t: Inputs, graph: Callable[[], Graph]) -> Contenders:
    x, down = t["hidden_states"], t["down_weight"]
    gate, up = t["gate_up_weight"].chunk(2)

    def with_ggml() -> Contender:
        ggml = graph()
        states = ggml.input(x.float())
        hidden = ggml.swiglu_split(*(ggml.mul_mat(ggml.input(w), states) for w in (gate, up)))
        output = ggml.mul_mat(ggml.input(down), hidden)
        return _contender(ggml.computing(output), lambda values: (values.view_as(x),))

    ours = partial(solkern.gated_mlp, x, gate, up, down, out=torch.empty_like(x))
    return _contender(ours, lambda output: (output,)), {"ggml": with_ggml}


def _time_linear(sizes: dict[str, int], graph: Callable[[], Graph], timer: Timer) -> races.Record:
    """No problem of the suites is one linear layer, so it has the MLP's bound on the L2 error."""
    torch.manual_seed(0)
    x = torch.randn(sizes["seq_len"], sizes["width"]).bfloat16()
    weight = (torch.randn(sizes["hidden"], sizes["width"]) / sizes["width"] ** 0.5).bfloat16()
    expected = x.double() @ weight.double().T

    def with_ggml() -> Callable[[], Tensor]:
        ggml = graph()
        return ggml.computing(ggml.mul_mat(ggml.input(weight), ggml.input(x.float())))

    def failure(output: Tensor) -> str:
        is_right = (output.view_as(expected) - expected).norm() <= 1e-2 * expected.norm()
        return "" if is_right else "it is outside the tolerance"

    ours = partial(solkern.linear, x, weight, out=x.new_empty(expected.shape))
    return races.race(ours, {"ggml": with_ggml}, failure, timer)


_CONTENDERS = {
    "gated_delta_rule": _delta_rule,
    "delta_step": _delta_rule,
    "ssd_scan": _scan,
    "ssd_step": _scan,
    "mla_decode": _mla,
    "gated_mlp": _mlp,
}


def cases() -> Iterator[tuple[str, dict[str, int]]]:
    heads = {"key_heads": 32, "value_heads": 32}
    yield "gated_delta_rule", {"batch_size": 1, "seq_len": 1024} | heads
    yield from (("delta_step", {"batch_size": batch} | heads) for batch in (1, 16))
    yield "ssd_scan", {"batch_size": 1, "seq_len": 1024, "heads": 64}
    yield from (("ssd_step", {"batch_size": batch, "heads": 64}) for batch in (1, 16))
    for count in (16, 128):
        yield "mla_decode", {"batch_size": 1, "seq_len": 4096, "heads": count}
    for problem in ("gated_mlp", "linear"):
        for tokens in (1, 2, 4, 8, 16, 24, 32, 33, 48, 64, 512):
            yield problem, {"seq_len": tokens, "width": 2048, "hidden": 6144}


def time_case(
    problem: str, sizes: dict[str, int], llama_cpp: Path | None, timer: Timer
) -> races.Record:
    graph = partial(Graph, llama_cpp)
    if problem == "linear":
        return _time_linear(sizes, graph, timer)
    case = solkern._core.GeneratedCase(problem, sizes, "serving")
    inputs = {name: t if t.ndim else t.item() for name, t in case.inputs.items()}
    ours, peers = _CONTENDERS[problem](inputs, graph)
    return races.race(ours, peers, lambda outputs: case.failure(list(outputs())), timer)
