"""The calls of serving engines. The C++ tests cover the kernels, and these the Python arguments."""

import runpy
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import solkern


def random(*shape):
    return torch.randn(shape, dtype=torch.bfloat16)


def assert_near(actual, expected):
    assert actual.shape == expected.shape
    assert (actual.float() - expected.float()).norm() <= 1e-2 * expected.float().norm()


def delta_inputs(batch, tokens):
    return (
        *random(2, batch, tokens, 1, 32),
        random(batch, tokens, 2, 48),
        *torch.randn(2, batch, tokens, 2),
    )


def mamba_inputs(*leading):
    return (
        random(*leading, 2, 32),
        torch.rand(*leading, 2),
        -torch.rand(2),
        *random(2, *leading, 1, 16),
    )


def delta_rule(*inputs, **options):
    return solkern.chunk_gated_delta_rule(
        *inputs, output_final_state=True, use_qk_l2norm_in_kernel=True, **options
    )


def test_raw_gates_and_the_other_layout_give_what_prepared_ones_do(device):
    q, k, v, g, beta = delta_inputs(2, 70)
    A_log, dt_bias = torch.randn(2, 2)
    state = torch.randn(2, 2, 32, 48)
    decays = -A_log.exp() * F.softplus(g + dt_bias)
    expected = delta_rule(q, k, v, decays, 2 * beta.sigmoid(), initial_state=state)
    output, final = delta_rule(
        q,
        k,
        v,
        g,
        beta,
        initial_state=state.mT.contiguous(),
        state_v_first=True,
        use_gate_in_kernel=True,
        A_log=A_log,
        dt_bias=dt_bias,
        use_beta_sigmoid_in_kernel=True,
        allow_neg_eigval=True,
        chunk_size=64,
        cu_seqlens_cpu=None,
        gk=None,
    )
    assert_near(output, expected[0])
    assert_near(final, expected[1].mT)
    assert final.is_contiguous()


@pytest.mark.parametrize("tokens", [1, 70])
def test_absent_gates_mean_no_decay_and_a_beta_of_one(device, tokens):
    q, k, v, g, _ = delta_inputs(1, tokens)
    expected = delta_rule(q, k, v, torch.zeros_like(g), torch.ones_like(g))
    assert all(map(torch.equal, delta_rule(q, k, v), expected))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"gk": torch.ones(1)}, ValueError, "lacks flash-linear-attention's option gk"),
        ({"return_intermediate_states": True}, ValueError, "return_intermediate_states"),
        ({"state_index": 1}, TypeError, "state_index"),
        ({"use_gate_in_kernel": True}, ValueError, "must come with A_log"),
        ({"allow_neg_eigval": True}, ValueError, "use_beta_sigmoid_in_kernel"),
        ({"state_indices": torch.tensor([0])}, ValueError, "must come with initial_state"),
        ({"out": torch.empty(1, 3, 2, 47)}, ValueError, "output must have shape"),
    ],
)
def test_the_delta_rule_refuses_an_option_by_name(options, error, message):
    with pytest.raises(error, match=message):
        delta_rule(*delta_inputs(1, 3), **options)


def test_the_convolution_is_torchs_and_its_update_goes_on_from_its_state(device):
    x, weight, bias = random(2, 40, 9), random(40, 4), random(40)
    expected = F.silu(
        F.conv1d(x.float(), weight.float()[:, None], bias.float(), padding=3, groups=40)
    )
    output, state = solkern.causal_conv1d_fn(
        x[..., :8], weight, bias, return_final_states=True, activation="silu"
    )
    assert_near(output, expected[..., :8])
    assert torch.equal(state, x[..., 5:8])
    assert_near(
        solkern.causal_conv1d_update(x[..., 8], state, weight, bias, "silu"), expected[..., 8]
    )
    assert torch.equal(state, x[..., 6:])
    with pytest.raises(ValueError, match="seq_idx must be None"):
        solkern.causal_conv1d_fn(x, weight, seq_idx=torch.zeros(2, 9))


def test_a_step_moves_its_state_and_skips_the_padding_slot(device):
    inputs, pool = mamba_inputs(3), torch.randn(4, 2, 32, 16)
    expected = pool.clone()
    state = pool[1:2].clone()
    alone = solkern.selective_state_update(state, *(t[:1] if t.ndim > 1 else t for t in inputs))
    expected[3] = state[0]
    output = solkern.selective_state_update(
        pool,
        *inputs,
        state_batch_indices=torch.tensor([1, 0, 0]),
        dst_state_batch_indices=torch.tensor([3, 0, 0]),
        pad_slot_id=0,
    )
    assert torch.equal(pool, expected)
    assert torch.equal(output, torch.cat([alone, 0 * alone, 0 * alone]))


def test_the_scan_gives_its_states_the_dtype_that_is_asked_for(device):
    inputs = (*mamba_inputs(1, 5), 64)
    _, state = solkern.mamba_chunk_scan_combined(*inputs, return_final_states=True)
    _, narrow = solkern.mamba_chunk_scan_combined(
        *inputs, return_final_states=True, state_dtype=torch.bfloat16
    )
    assert torch.equal(narrow, state.bfloat16())


def test_a_float8_cache_gives_what_its_values_would(device):
    queries = random(2, 3, 4, 576).split([512, 64], -1)
    cache = (16 * random(4, 8, 576)).to(torch.float8_e4m3fn)
    table = {"kv_indices": torch.tensor([[2, 0], [3, 99]]), "kv_lens": torch.tensor([13, 5])}
    wide = (cache.bfloat16() / 16).split([512, 64], -1)
    expected = solkern.mla_decode(*queries, *wide, sm_scale=0.05, **table)
    actual = solkern.mla_decode(
        *queries, *cache.split([512, 64], -1), sm_scale=0.05, cache_scale=1 / 16, **table
    )
    for ours, right in zip(actual, expected, strict=True):
        assert_near(ours, right)


def writing_calls():
    """For each function: a call, and the tensors that it may write, by their keywords."""
    slots = {"state_indices": torch.tensor([2, 0])}
    drafts = {
        "state_indices": torch.tensor([[2, 0, 1], [5, 3, 4]]),
        "num_accepted_tokens": torch.tensor([2, 3]),
    }
    delta, scan, step = delta_inputs(2, 3), mamba_inputs(2, 5), mamba_inputs(2, 3)
    delta = (*delta[:3], -delta[3].abs(), delta[4].sigmoid())
    conv, weight = random(2, 8, 3), random(8, 4)
    mla = (*random(2, 4, 576).split([512, 64], -1), *random(2, 8, 576).split([512, 64], -1))
    pages = (None, torch.tensor([[1], [0]]), 0.05)
    lengths = torch.tensor([8, 3])
    parts = (random(3, 2, 4, 16), torch.randn(3, 2, 4))
    diagonal = (random(1, 1, 9, 2, 16), -torch.rand(1, 2, 1, 9), *random(2, 1, 1, 9, 1, 16))
    mlp = (random(3, 16), *random(3, 16, 16))
    return [
        (
            lambda **w: delta_rule(*delta, **drafts, **w),
            {"out": torch.randn(2, 3, 2, 48), "initial_state": random(6, 2, 32, 48)},
        ),
        (
            lambda **w: solkern.mamba_chunk_scan_combined(
                *scan, 64, return_final_states=True, **slots, **w
            ),
            {"out": random(2, 5, 2, 32), "initial_states": random(3, 2, 32, 16)},
        ),
        (
            lambda state, out=None: (
                solkern.selective_state_update(
                    state, *step, state_batch_indices=drafts["state_indices"], out=out
                ),
                state,
            ),
            {"out": random(2, 3, 2, 32), "state": random(6, 2, 32, 16)},
        ),
        (
            lambda **w: solkern.causal_conv1d_fn(conv, weight, return_final_states=True, **w),
            {"out": random(2, 8, 3), "final_states_out": random(2, 8, 3)},
        ),
        (
            lambda conv_state, out=None: (
                solkern.causal_conv1d_update(conv, conv_state, weight, **drafts, out=out),
                conv_state,
            ),
            {"out": random(2, 8, 3), "conv_state": random(6, 8, 3)},
        ),
        (
            lambda **w: solkern.mla_decode(*mla, *pages, kv_lens=lengths, **w),
            {"out": random(2, 4, 512), "lse": torch.randn(2, 4)},
        ),
        (
            lambda **w: solkern.merge_attention(*parts, **w),
            {"out": random(2, 4, 16), "lse": torch.randn(2, 4)},
        ),
        (lambda **w: (solkern.ssd_diagonal(*diagonal, **w),), {"out": random(1, 1, 9, 2, 16)}),
        (lambda **w: (solkern.gated_mlp(*mlp, **w),), {"out": random(3, 16)}),
    ]


def test_every_function_writes_and_returns_the_callers_tensors(device):
    for call, written in writing_calls():
        expected = call(**{name: t.clone() for name, t in written.items() if name != "out"})
        results = call(**written)
        for result, given, right in zip(results, written.values(), expected, strict=True):
            assert result is given
            assert given._version > 0
            assert_near(result, right)


def test_the_writing_forms_compile_into_one_graph(device):
    calls = writing_calls()

    def run_all(tensors):
        return [2 * call(**own)[0] for (call, _), own in zip(calls, tensors, strict=True)]

    eager, compiled = ([{n: t.clone() for n, t in own.items()} for _, own in calls] for _ in "12")
    expected = run_all(eager)
    torch.testing.assert_close(torch.compile(run_all, fullgraph=True)(compiled), expected)
    torch.testing.assert_close(compiled, eager, rtol=0, atol=0)


def test_a_writing_form_refuses_gradients():
    x = torch.randn(3, 16, requires_grad=True)
    with torch.enable_grad(), pytest.raises(RuntimeError, match="no gradient"):
        solkern.gated_mlp(x, *torch.randn(3, 16, 16), out=torch.empty(3, 16))


def test_the_serving_example_matches_each_request_alone(device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["serve.py", "--device", device])
    try:
        runpy.run_path(
            str(Path(__file__).parents[2] / "examples/python/serve.py"), run_name="__main__"
        )
    finally:
        torch.set_default_device(None)
    served, *errors = capsys.readouterr().out.splitlines()
    assert int(served.split()[-3]) > 20  # Rejected drafts.
    assert len(errors) == 3
    assert all(float(line.split()[-1]) <= 1e-2 for line in errors)
