"""Each shortcut passes the benchmark's own kind of input, and is then found out."""

import functools

import pytest
import torch

import shortcuts
from solkern import problems

SMALL = {
    "gated_delta_rule": {"batch_size": 1, "seq_len": 131},
    "ssd_diagonal": {"batch_size": 1, "num_chunks": 1},
    "mla_decode": {"batch_size": 2, "num_pages": 1000, "num_kv_indices": 300},
    "gated_mlp": {"batch_size": 1, "seq_len": 4},
    "transformer_block": {"batch_size": 1, "spatial_seq_len": 4, "encoder_seq_len": 4},
}


def only_case(report):
    (case,) = report["problems"][0]["cases"]
    return case


def bench(problem, function):
    return only_case(problems.bench(problem, function, cases=[SMALL[problem]], device="cpu"))


@pytest.mark.parametrize(
    ("problem", "function", "shortcut", "exposed_by"),
    [
        (
            "gated_delta_rule",
            shortcuts.delta_rule,
            {"short_series": True},
            {"alike_keys", "slow_gates"},
        ),
        ("ssd_diagonal", shortcuts.ssd, {"reach": 96}, {"slow_decay", "rising_decay"}),
        ("mla_decode", shortcuts.mla, {"fixed_shift": True}, {"huge_logits"}),
        ("mla_decode", shortcuts.mla, {"runs": True}, {"shared_pages"}),
        ("gated_mlp", shortcuts.mlp, {"bounded": True}, {"wide_range"}),
        (
            "transformer_block",
            shortcuts.block,
            {"unit_norms": True},
            {"trained_norms", "huge_logits", "outlier_channel"},
        ),
    ],
)
def test_a_shortcut_fails_only_its_hard_inputs(problem, function, shortcut, exposed_by, capsys):
    solution = functools.partial(function, **shortcut)
    report = problems.check(problem, solution, cases=[SMALL[problem]], hard=True, device="cpu")
    failed = [case for case in report["problems"][0]["cases"] if not case["passed"]]
    assert {case.get("hard_input") for case in failed} == exposed_by
    assert {case["status"] for case in failed} == {"incorrect_numerical"}
    assert failed[0]["usual_cause"] in capsys.readouterr().out


def keeping_weights():
    kept = []

    def solution(x, gate_up, down):
        kept[:] = kept or [gate_up.clone(), down.clone()]
        return shortcuts.mlp(x, *kept)

    return "gated_mlp", solution


def keeping_results():
    kept = {}
    return "gated_mlp", lambda x, *weights: kept.setdefault(x.shape, shortcuts.mlp(x, *weights))


def keeping_the_cache():
    kept = []

    def solution(q_nope, q_pe, ckv, *rest):
        kept[:] = kept or [ckv.float()]
        return shortcuts.mla(q_nope, q_pe, *kept, *rest)

    return "mla_decode", solution


@pytest.mark.parametrize("make", [keeping_weights, keeping_results, keeping_the_cache])
def test_what_is_kept_between_calls_gets_no_time(make, capsys):
    case = bench(*make())
    assert (case["passed"], case["failed_when_timed"], case["latency_us"]) == (False, True, None)
    assert "kept from an earlier call" in capsys.readouterr().out


def test_no_two_timed_calls_have_the_same_values():
    seen = []

    def solution(*inputs):
        seen.append([t.flatten()[:4].tolist() for t in inputs])
        return shortcuts.mlp(*inputs)

    case = bench("gated_mlp", solution)
    assert case["time_over_solkern"] == case["latency_us"] / case["solkern_latency_us"]
    assert len(seen) == case["samples"] + 1
    for before, after in zip(seen, seen[1:], strict=False):
        assert all(old != new for old, new in zip(before, after, strict=True))
    assert len({str(inputs[1]) for inputs in seen}) == len(seen)


def test_a_changed_input_is_named():
    def solution(x, gate_up, down):
        output = shortcuts.mlp(x, gate_up, down)
        down.mul_(2)
        return output

    case = bench("gated_mlp", solution)
    assert (case["status"], case["error"]) == (
        "policy_violation",
        "it changed its input down_weight",
    )


def test_a_failure_says_where_its_errors_are(capsys):
    def solution(*inputs):
        output = shortcuts.delta_rule(*inputs)
        output[0, 64:128, 3:6] *= 1.5
        output[0, 70, 4, 9] = 8
        return output

    report = problems.check(
        "gated_delta_rule", solution, cases=[SMALL["gated_delta_rule"]], device="cpu"
    )
    (output,) = only_case(report)["outputs"]
    assert (output["worst"]["index"], output["worst"]["value"]) == ([0, 70, 4, 9], 8)
    assert {"chunk 1 of 3"} <= set(output["error_places"])
    assert "the worst is output[0, 70, 4, 9] = 8" in capsys.readouterr().out


def test_a_kept_input_stays_readable():
    kept = []

    def solution(*inputs):
        kept.append((inputs[1], inputs[1].clone()))
        return shortcuts.mlp(*inputs)

    problems.check("gated_mlp", solution, cases=[SMALL["gated_mlp"]], device="cpu")
    assert torch.equal(*kept[0])
