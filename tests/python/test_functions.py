import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import solkern
from conftest import IS_SIMULATED
from formulas import (
    CALLS,
    delta_inputs,
    delta_rule,
    draw,
    error,
    mla_inputs,
    mlp_inputs,
    scan,
    scan_inputs,
    step,
)

pytestmark = pytest.mark.usefixtures("device")


@given(tokens=st.integers(1, 140), ratio=st.integers(1, 3), size=st.sampled_from([32, 128]))
def test_delta_rule_follows_the_recurrence(tokens, ratio, size):
    inputs = delta_inputs(1, tokens, 2, ratio, size)
    initial = torch.randn(1, 2 * ratio, size, size)
    actual = solkern.chunk_gated_delta_rule(*inputs, None, initial, True, True)
    for ours, expected in zip(actual, delta_rule(*inputs, initial), strict=True):
        assert error(ours, expected) < 1e-2


def test_delta_rule_keeps_packed_sequences_apart():
    inputs = delta_inputs(batch=1)
    options = {"output_final_state": True, "use_qk_l2norm_in_kernel": True}
    output, states = solkern.chunk_gated_delta_rule(
        *inputs, cu_seqlens=torch.tensor([0, 9, 70]), **options
    )
    alone, state = solkern.chunk_gated_delta_rule(*(t[:, 9:] for t in inputs), **options)
    assert torch.equal(output[:, 9:], alone)
    assert torch.equal(states[1:], state)
    assert solkern.fused_recurrent_gated_delta_rule(*inputs)[1] is None


@given(tokens=st.integers(1, 140))
def test_scan_and_step_follow_the_recurrence(tokens):
    inputs = scan_inputs(tokens=tokens)
    d, initial = torch.randn(4), torch.randn(2, 4, 32, 64)
    actual = solkern.mamba_chunk_scan_combined(
        *inputs, 64, D=d, initial_states=initial, dt_softplus=True, return_final_states=True
    )
    for ours, expected in zip(actual, scan(*inputs, d, initial), strict=True):
        assert error(ours, expected) < 1e-2
    first = [t[:, :1] if t.ndim > 1 else t for t in inputs]
    output, state = scan(*first, 0 * d, initial)
    assert error(step(initial, *inputs), output[:, 0]) < 1e-2
    assert error(initial, state) < 1e-5


def test_scan_gives_each_packed_sequence_a_state():
    inputs = scan_inputs(batch=1)
    _, states = solkern.mamba_chunk_scan_combined(
        *inputs,
        64,
        cu_seqlens=torch.tensor([0, 9, 70]),
        dt_softplus=True,
        return_varlen_states=True,
    )
    last = [t[:, 9:] if t.ndim > 1 else t for t in inputs]
    assert error(states[1:], scan(*last, torch.zeros(4), torch.zeros(1, 4, 32, 64))[1]) < 1e-2


def test_step_takes_mambas_layout_without_heads():
    state, x, dt, a = (
        torch.randn(3, 320, 16),
        torch.randn(2, 320),
        torch.rand(2, 320),
        -torch.rand(320, 16),
    )
    b, c, z, before = torch.randn(2, 16), torch.randn(2, 16), torch.randn(2, 320), state.clone()
    output = solkern.selective_state_update(
        state, x, dt, a, b, c, z=z, state_batch_indices=torch.tensor([2, -1])
    )
    expected = (dt[0, :, None] * a).exp() * before[2] + (dt * x)[0, :, None] * b[0]
    assert error(state[2], expected) < 1e-5
    assert error(output[0], expected @ c[0] * F.silu(z[0])) < 1e-5
    assert torch.equal(state[:2], before[:2])
    assert not output[1].any()


def test_ssd_diagonal_follows_its_formula():
    x, a, b, c = (
        draw(1, 1, 64, 1, 64),
        -torch.rand(1, 1, 1, 64),
        draw(1, 1, 64, 1, 64),
        draw(1, 1, 64, 1, 64),
    )
    sums = a.flatten().double().cumsum(0)
    scores = c.squeeze().double() @ b.squeeze().double().T * (sums[:, None] - sums).exp().tril()
    assert error(solkern.ssd_diagonal(x, a, b, c).squeeze(), scores @ x.squeeze().double()) < 1e-2


@pytest.mark.parametrize("base", [2, math.e])
def test_mla_decode_and_its_merge_follow_softmax(base):
    q_nope, q_pe, ckv, kpe, indptr, indices, scale = inputs = mla_inputs()
    output, lse = solkern.mla_decode(*inputs, kv_lens=torch.tensor([10, 0]), lse_base=base)
    keys, rotary = (cache[indices[:3]].flatten(0, 1)[:10].double() for cache in (ckv, kpe))
    logits = scale * (q_nope[0].double() @ keys.T + q_pe[0].double() @ rotary.T)
    assert error(output[0], logits.softmax(-1) @ keys) < 1e-2
    assert error(lse[0], logits.logsumexp(-1) / math.log(base)) < 1e-4
    assert not output[1].any()
    assert lse[1].isneginf().all()
    merged, total = solkern.merge_attention([output, output], [lse, lse], lse_base=base)
    assert torch.equal(merged, output)
    assert error(total[0], lse[0] + math.log(2, base)) < 1e-5


def test_gated_mlp_follows_torchs_precision(uses_cuda):
    x, gate, up, down = inputs = tuple(t.repeat(*[4] * t.ndim) for t in mlp_inputs(torch.float32))
    bias = torch.randn(128)
    expected = F.linear(F.gelu(F.linear(x, gate)) * F.linear(x, up), down, bias)
    options = {"down_bias": bias, "activation": "gelu"}
    high = solkern.gated_mlp(*inputs, **options, precision="high")
    assert error(high, expected) < 2e-3
    assert error(solkern.gated_mlp(*inputs, **options), expected) < (2e-3 if uses_cuda else 1e-5)
    torch.set_float32_matmul_precision("high")
    assert torch.equal(solkern.gated_mlp(*inputs, **options), high)


@pytest.mark.parametrize(
    ("dtype", "torchs", "asked", "passed"),
    [
        (torch.float32, "highest", None, None),
        (torch.float32, "high", None, "high"),
        (torch.float32, "medium", None, "high"),
        (torch.float32, "high", "highest", "highest"),
        (torch.bfloat16, "highest", None, None),
        (torch.bfloat16, "high", None, None),
        (torch.bfloat16, "high", "highest", "highest"),
    ],
)
def test_an_unset_precision_is_not_highest(dtype, torchs, asked, passed, monkeypatch):
    seen = []
    monkeypatch.setattr(solkern._core, "gated_mlp", lambda precision, **_: seen.append(precision))
    torch.set_float32_matmul_precision(torchs)
    solkern.gated_mlp(*mlp_inputs(dtype), precision=asked)
    assert seen == [passed]


if IS_SIMULATED:

    @pytest.mark.parametrize(("call", "make_inputs"), CALLS.values(), ids=CALLS)
    def test_each_function_launches_a_simulated_kernel(call, make_inputs):
        solkern._core.take_simulated_launches()
        call(*make_inputs())
        assert solkern._core.take_simulated_launches()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solkern.gated_mlp(*mlp_inputs(torch.float64)), "got torch.float64"),
        (lambda: solkern.gated_mlp(*mlp_inputs(), activation="relu"), "activation must be silu"),
        (lambda: solkern.gated_mlp(*mlp_inputs(), precision="low"), "precision must be"),
        (lambda: solkern.gated_mlp(*mlp_inputs()[::-1]), "gate.weight must have shape"),
        (lambda: solkern.mla_decode(*mlp_inputs(), *mla_inputs()[4:], lse_base=10), "lse_base"),
        (
            lambda: solkern.chunk_gated_delta_rule(*(t[0] for t in delta_inputs())),
            "q must have shape",
        ),
        (lambda: solkern.mamba_chunk_scan_combined(*scan_inputs(), 0), "chunk_size"),
        (lambda: solkern.problems.run("attention"), "unknown problem"),
        (lambda: solkern.problems.run("gated_mlp"), "hidden_states must be given"),
        (lambda: solkern.problems.run("gated_mlp", x=draw(1)), 'has no input "x"'),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


SMALL_CASES = {
    "gated_delta_rule": {"batch_size": 1, "seq_len": 70},
    "ssd_diagonal": {"batch_size": 1, "num_chunks": 1},
    "mla_decode": {"num_pages": 300, "num_kv_indices": 100},
    "gated_mlp": {"width": 64, "hidden": 96},
    "transformer_block": {
        "batch_size": 1,
        "width": 64,
        "context_width": 32,
        "heads": 2,
        "hidden": 96,
    },
}


@pytest.mark.parametrize("name", SMALL_CASES)
def test_problems_run_on_the_benchmarks_inputs(name, device):
    case = solkern._core.GeneratedCase(name, SMALL_CASES[name])
    inputs = {key: t.to(device) if t.ndim else t.item() for key, t in case.inputs.items()}
    outputs = [output.cpu() for output in solkern.problems.run(name, **inputs)]
    assert case.failure(outputs) == ""
    assert case.failure([2 * output for output in outputs]) != ""
