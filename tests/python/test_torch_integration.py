import threading
import time

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import solkern
from formulas import CALLS, delta_inputs, mlp_inputs

each_call = pytest.mark.parametrize(("call", "make_inputs"), CALLS.values(), ids=CALLS)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def cloned(inputs):
    return [t.clone() if isinstance(t, torch.Tensor) else t for t in inputs]


@each_call
def test_ops_pass_opcheck(call, make_inputs, device):
    inputs = make_inputs()
    with Recorder() as recorder:
        call(*inputs)
    [(op, arguments)] = [(op, args) for op, args in recorder.calls if op.namespace == "solkern"]
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_all_ops_compile_into_one_graph(device):
    def everything(inputs):
        return [call(*one) for (call, _), one in zip(CALLS.values(), inputs, strict=True)]

    inputs = [make_inputs() for _, make_inputs in CALLS.values()]
    expected = everything([cloned(one) for one in inputs])
    actual = torch.compile(everything, fullgraph=True)(inputs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_one_graph_serves_every_length():
    call = CALLS["gated_delta_rule"][0]
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*delta_inputs(tokens=70))
    inputs = delta_inputs(tokens=99)
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(compiled(*inputs), call(*inputs), rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@each_call
def test_a_cuda_graph_follows_its_inputs(call, make_inputs):
    with torch.device("cuda"):
        inputs, others = make_inputs(), make_inputs()
    expected = call(*cloned(others))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = call(*inputs)
    for old, new in zip(inputs, others, strict=True):
        if isinstance(old, torch.Tensor):
            old.copy_(new)
    graph.replay()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_call
def test_a_gradient_is_an_error(call, make_inputs):
    def ask():
        result = call(*inputs)
        (result if isinstance(result, torch.Tensor) else result[0]).sum().backward()

    inputs = make_inputs()
    inputs[1].requires_grad_()
    with torch.enable_grad(), pytest.raises(RuntimeError, match="is for inference"):
        ask()


@each_call
def test_a_forward_derivative_is_an_error(call, make_inputs):
    first, second, *others = make_inputs()
    tangent = torch.ones_like(second)
    with pytest.raises(RuntimeError, match="is for inference"):
        torch.func.jvp(lambda dual: call(first, dual, *others), (second,), (tangent,))
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="is for inference"):
        call(first, forward_ad.make_dual(second, tangent), *others)


def test_func_grad_is_an_error():
    x, *weights = mlp_inputs()
    with pytest.raises(RuntimeError, match="is for inference"):
        torch.func.grad(lambda x: solkern.gated_mlp(x, *weights).sum())(x)


RELEASED_SCHEMAS = [
    "solkern::gated_delta_rule(Tensor q, Tensor k, Tensor v, Tensor? cu_seqlens, bool keep_state,"
    " Tensor g, Tensor beta, float? scale, bool l2_norm, Tensor? initial_state) -> (Tensor, "
    "Tensor)",
    "solkern::ssd_diagonal(Tensor x, Tensor a, Tensor b, Tensor c) -> Tensor",
    "solkern::ssd_scan(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, float dt_min, float dt_max, Tensor? seq_idx, Tensor? "
    "cu_seqlens, Tensor? initial_state, bool keep_state) -> (Tensor, Tensor)",
    "solkern::ssd_step(Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor? d, Tensor? z, "
    "Tensor? dt_bias, bool dt_softplus, Tensor? state_indices, Tensor(a!) state) -> Tensor",
    "solkern::mla_decode(Tensor q_nope, Tensor q_pe, Tensor ckv_cache, Tensor kpe_cache, Tensor "
    "kv_indptr, Tensor kv_indices, Tensor? kv_lens, float sm_scale, bool natural_lse) -> (Tensor,"
    " Tensor)",
    "solkern::merge_attention(Tensor outs, Tensor lses, bool natural_lse) -> (Tensor, Tensor)",
    "solkern::gated_mlp(Tensor x, Tensor[] weights, Tensor?[] biases, str activation, str? "
    "precision, int packed) -> Tensor",
    "solkern::transformer_block(Tensor x, Tensor context, Tensor[] weights, Tensor?[] biases, "
    "Tensor?[] norms, int[] heads, Tensor?[] key_masks, str activation, float norm_eps, str? "
    "precision, int packed) -> Tensor",
]


def test_the_released_schemas_are_kept():
    """Exported programs name the ops and their arguments."""
    for schema in map(torch._C.parse_schema, RELEASED_SCHEMAS):
        op = getattr(torch.ops.solkern, schema.name.removeprefix("solkern::")).default
        assert op._schema.is_backward_compatible_with(schema), schema


def test_parameters_need_no_no_grad():
    x, *weights = mlp_inputs()
    with torch.enable_grad():
        recorded = solkern.gated_mlp(x, *map(torch.nn.Parameter, weights))
    assert torch.equal(recorded, solkern.gated_mlp(x, *weights))


def test_strided_inputs_are_not_copied():
    inputs = [t.transpose(1, 2).contiguous().transpose(1, 2) for t in delta_inputs()]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        solkern.chunk_gated_delta_rule(*inputs)
    names = {event.name for event in profile.events()}
    assert "solkern::gated_delta_rule" in names
    assert "aten::copy_" not in names


def test_other_threads_run_during_a_kernel():
    x, weight, moments = torch.randn(2048, 1024), torch.randn(1024, 1024), []

    def work():
        moments.append(time.perf_counter())
        solkern.gated_mlp(x, weight, weight, weight)
        moments.append(time.perf_counter())

    worker, ticks = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    quarter = (moments[1] - moments[0]) / 4
    assert any(moments[0] + quarter < tick < moments[1] - quarter for tick in ticks)


def test_torchs_thread_count_is_used():
    x, weight, before = torch.randn(1024, 512), torch.randn(512, 512), torch.get_num_threads()
    shares = []
    try:
        for threads in (1, 4):
            torch.set_num_threads(threads)
            own, whole = time.thread_time(), time.process_time()
            for _ in range(5):
                solkern.gated_mlp(x, weight, weight, weight)
            shares.append((time.thread_time() - own) / (time.process_time() - whole))
    finally:
        torch.set_num_threads(before)
    assert shares[1] < 0.7 < shares[0]
