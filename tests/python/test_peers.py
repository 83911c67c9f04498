import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import solkern
from test_functions import SMALL_CASES

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def races(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return __import__("races")


def time_case(races, problem):
    return races.time_case(problem, SMALL_CASES[problem], "cpu", False, races.Timer("cpu", 0))


@pytest.mark.parametrize("problem", SMALL_CASES)
def test_every_eager_peer_is_right(races, problem):
    record = time_case(races, problem)
    assert {peer["status"] for peer in record["peers"].values()} == {"passed"}, record
    assert record["baseline_us"] == min(peer["latency_us"] for peer in record["peers"].values())


def test_the_gpus_form_of_mla_is_right(races):
    case = solkern._core.GeneratedCase("mla_decode", SMALL_CASES["mla_decode"] | {"batch_size": 3})
    solver = races.contenders.peers_of("mla_decode", case.inputs, True, False)["eager, padded"]()
    assert case.failure(list(solver(**case.inputs))) == ""


def test_a_wrong_or_absent_peer_does_not_count(races, monkeypatch):
    monkeypatch.setattr(races.eager, "gated_mlp_fused", lambda hidden_states, **_: (hidden_states,))
    record = time_case(races, "gated_mlp")
    assert record["peers"]["eager, oneDNN, fused"]["status"] == "wrong"
    assert record["fastest_peer"] != "eager, oneDNN, fused"
    variant = time_case(races, "gated_delta_rule")["models_variant"]
    assert variant["passed"]
    assert variant["peers"]["flash-linear-attention"]["status"] == "absent"


def test_the_command_scores_against_its_json(tmp_path):
    case = [
        "mla_decode",
        "--device",
        "cpu",
        "--case",
        "batch_size=2,num_pages=99,num_kv_indices=50",
    ]
    peers = [sys.executable, BENCHMARKS / "peers.py", *case, "--no-compile", "--seconds=0"]
    subprocess.run([*peers, "--json", tmp_path / "peers.json"], check=True)
    package = Path(solkern._core.__file__).parent
    command = next(
        path for path in (package / "solkern", package.parents[1] / "solkern") if path.is_file()
    )
    scored = subprocess.check_output(
        [command, "bench", *case, "--json", "--baseline", tmp_path / "peers.json"]
    )
    [theirs], [ours] = (
        json.loads(text)["problems"][0]["cases"]
        for text in ((tmp_path / "peers.json").read_text(), scored)
    )
    assert ours["baseline_us"] == theirs["baseline_us"]
    assert 0 < ours["sol_score"] <= 1


SMALL_SERVING_CASES = {
    "gated_delta_rule": {"batch_size": 2, "seq_len": 70, "key_heads": 2, "value_heads": 4},
    "delta_step": {"batch_size": 3, "key_heads": 2, "value_heads": 4},
    "ssd_scan": {"batch_size": 2, "seq_len": 300, "heads": 3},
    "ssd_step": {"batch_size": 3, "heads": 5},
    "mla_decode": {"batch_size": 2, "seq_len": 70, "heads": 20},
    "ssd_diagonal": {"batch_size": 1, "num_chunks": 1},
    "delta_drafts": {"batch_size": 3, "key_heads": 2, "value_heads": 4},
    "ssd_drafts": {"batch_size": 3, "heads": 5},
    "causal_conv1d": {"batch_size": 2, "seq_len": 5, "channels": 70},
    "mla_drafts": {"batch_size": 2, "seq_len": 70, "heads": 5},
    "mla_float8": {"batch_size": 2, "seq_len": 70, "heads": 5},
    "gated_mlp": {"seq_len": 3, "width": 64, "hidden": 96},
    "transformer_block": {"spatial_seq_len": 40, "width": 128, "context_width": 48},
}


@pytest.mark.parametrize("problem", solkern._core.problem_names("serving"))
def test_every_eager_peer_of_the_serving_suite_is_right(races, problem):
    sizes, timer = SMALL_SERVING_CASES[problem], races.Timer("cpu", 0)
    record = races.time_case(problem, sizes, "cpu", False, timer, "serving")
    assert record["passed"], record
    assert {peer["status"] for peer in record["peers"].values()} == {"passed"}, record


@pytest.mark.parametrize(
    ("problem", "sizes"),
    [
        ("gated_delta_rule", {"batch_size": 1, "seq_len": 70, "key_heads": 2, "value_heads": 2}),
        ("delta_step", {"batch_size": 2, "key_heads": 2, "value_heads": 2}),
        ("ssd_scan", SMALL_SERVING_CASES["ssd_scan"]),
        ("ssd_step", SMALL_SERVING_CASES["ssd_step"]),
        ("mla_decode", {"batch_size": 1, "seq_len": 70, "heads": 5}),
        ("gated_mlp", SMALL_SERVING_CASES["gated_mlp"]),
        ("linear", SMALL_SERVING_CASES["gated_mlp"]),
    ],
)
def test_an_engine_that_is_not_installed_is_absent(races, problem, sizes):
    record = __import__("engines").time_case(problem, sizes, None, races.Timer("cpu", 0))
    assert record["passed"], record
    assert record["peers"]["ggml"]["status"] == "absent"


def flashinfer_prefill(q, k, v, g, beta, *, cu_seqlens, **options):
    """FlashInfer's conventions: packed tokens, decays that are not logs, and states as [V, K]."""
    assert g.dtype == beta.dtype == torch.float32
    packed = (tensor[None] for tensor in (q, k, v, g.log(), beta))
    output, state = solkern.chunk_gated_delta_rule(*packed, cu_seqlens=cu_seqlens, **options)
    return output[0], state.mT


def flashinfer_decode(q, k, v, state, A_log, a, dt_bias, b):
    g = -A_log.exp() * torch.nn.functional.softplus(a + dt_bias)
    output, new = solkern.chunk_gated_delta_rule(
        q, k, v, g, b.float().sigmoid(), None, state.mT, True, True
    )
    return output, state.copy_(new.mT)


# The libraries need a GPU, so functions with their signatures stand in for them.
@pytest.mark.parametrize(
    ("problem", "peer", "stand_in"),
    [
        ("gated_delta_rule", "flash-linear-attention", solkern.chunk_gated_delta_rule),
        ("gated_delta_rule", "FlashInfer", flashinfer_prefill),
        ("delta_step", "flash-linear-attention", solkern.fused_recurrent_gated_delta_rule),
        ("delta_step", "FlashInfer", flashinfer_decode),
        ("ssd_scan", "mamba-ssm, chunks of 128", solkern.mamba_chunk_scan_combined),
        ("ssd_step", "mamba-ssm", solkern.selective_state_update),
    ],
)
def test_each_library_is_given_the_same_problem(races, problem, peer, stand_in):
    case = solkern._core.GeneratedCase(problem, SMALL_SERVING_CASES[problem], "serving")
    before = {name: tensor.clone() for name, tensor in case.inputs.items()}
    _, adapter = races.serving_contenders.LIBRARIES[problem][peer]
    assert case.failure(list(adapter(stand_in, case.inputs)(**case.inputs))) == ""
    assert all(torch.equal(case.inputs[name], tensor) for name, tensor in before.items())
