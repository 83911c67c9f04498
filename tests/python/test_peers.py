import json
import subprocess
import sys
from pathlib import Path

import pytest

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
