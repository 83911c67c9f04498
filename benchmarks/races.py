"""One case of a problem: solkern beside every peer that passes the same check."""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

import contenders
import eager
import serving_contenders
import solkern
from solkern._ops import transformer_block
from solkern._ops.pack_weight import NOT_PACKED
from timing import Call, Timer

Record = dict[str, Any]


def race(
    ours: Call,
    peers: Mapping[str, Callable[[], Call]],
    failure: Callable[[Any], str],
    timer: Timer,
    at_highest: Call | None = None,
) -> Record:
    """`at_highest` is solkern in float32 arithmetic. It takes its turns too, but is no peer."""
    calls = {"solkern": ours} | ({"solkern at highest": at_highest} if at_highest else {})
    for call in calls.values():
        if reason := failure(call()):
            unknown = dict.fromkeys(["latency_us", "baseline_us", "ratio"])
            return {"passed": False, "failure": reason, **unknown}
    records: dict[str, Record] = {}
    for name, prepare in peers.items():
        try:
            call = prepare()
            reason = failure(call())
        except Exception as error:  # Whatever keeps another library from running here.
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            records[name] = {"status": "absent", "reason": reason}
            continue
        records[name] = {"status": "wrong", "reason": reason} if reason else {"status": "passed"}
        if not reason:
            calls[name] = call
    times = timer.medians(calls)
    latency, highest = times.pop("solkern"), times.pop("solkern at highest", None)
    for name, time in times.items():
        records[name]["latency_us"] = time
    fastest = min(times, key=times.__getitem__, default=None)
    baseline = None if fastest is None else times[fastest]
    ratio = None if baseline is None else baseline / latency
    return {
        "passed": True,
        "latency_us": latency,
        "baseline_us": baseline,
        "ratio": ratio,
        "fastest_peer": fastest,
        "peers": records,
    } | ({"highest_latency_us": highest} if highest else {})


def _race_models_variant(inputs: contenders.Inputs, timer: Timer) -> Record:
    """flash-linear-attention has only the models' recurrence, which the problem is not."""
    plain = partial(eager.gated_delta_rule, **inputs, as_models=True)
    expected = eager.gated_delta_rule(
        **inputs | {"value": inputs["value"].float()}, as_models=True
    )[0]

    def failure(output: Tensor | tuple[Tensor]) -> str:
        difference = (output if isinstance(output, Tensor) else output[0]) - expected
        within = (difference.abs() <= 2e-3 + 5e-2 * expected.abs()).float().mean()
        passes = within >= 0.99 and difference.norm() <= 1.5e-2 * expected.norm()
        return "" if passes else "it is outside the problem's tolerance"

    ours = contenders.delta_rule_of_models(solkern.chunk_gated_delta_rule, inputs)
    peers: dict[str, Callable[[], Call]] = {
        "eager, float32": lambda: plain,
        "flash-linear-attention": partial(contenders.flash_linear_attention, inputs),
    }
    return race(ours, peers, failure, timer)


def _mlp_at_highest(
    hidden_states: Tensor, gate_up_weight: Tensor, down_weight: Tensor
) -> tuple[Tensor]:
    gate, up = gate_up_weight.chunk(2)
    return (solkern.gated_mlp(hidden_states, gate, up, down_weight, precision="highest"),)


def _block_at_highest(**t: Any) -> tuple[Tensor]:
    (up, gate), (up_bias, gate_bias) = (
        t["ff_linear1_weight"].chunk(2),
        t["ff_linear1_bias"].chunk(2),
    )
    projections = [f"attn{n}_to_{part}" for n in "12" for part in ("q", "k", "v", "out")]
    output = transformer_block.op(
        x=t["hidden_states"],
        context=t["encoder_hidden_states"],
        weights=[*(t[f"{name}_weight"] for name in projections), gate, up, t["ff_linear2_weight"]],
        biases=[
            *(t.get(f"{name}_bias") for name in projections),
            gate_bias,
            up_bias,
            t["ff_linear2_bias"],
        ],
        norms=[t[f"norm{n}_{part}"] for n in "123" for part in ("weight", "bias")],
        heads=[len(t[f"attn{n}_to_q_weight"]) // 24 for n in "12"],
        key_masks=[None, None],
        activation="gelu_tanh",
        norm_eps=t["norm_eps"],
        precision="highest",
        packed=NOT_PACKED,
    )
    return (output,)


_AT_HIGHEST: dict[str, contenders.Solver] = {
    "gated_mlp": _mlp_at_highest,
    "transformer_block": _block_at_highest,
}


def time_case(
    problem: str,
    sizes: dict[str, int],
    device: str,
    compiles: bool,
    timer: Timer,
    suite: str = "benchmark",
) -> Record:
    torch.compiler.reset()
    case = solkern._core.GeneratedCase(problem, sizes, suite)
    inputs: contenders.Inputs = {
        name: t.to(device) if t.ndim else t.item() for name, t in case.inputs.items()
    }

    def prepared(prepare: Callable[[], contenders.Solver]) -> Call:
        return partial(prepare(), **inputs)

    at_highest = None
    if suite == "serving":  # solkern's steps update the state in place.
        own_state = {name: inputs[name].clone() for name in inputs.keys() & {"initial_state"}}
        ours: Call = partial(solkern._core.run_problem, problem, inputs | own_state, suite)
        peers = serving_contenders.peers_of(problem, inputs, device == "cuda", compiles)
    else:
        ours = partial(solkern.problems.run, problem, **inputs)
        peers = contenders.peers_of(problem, inputs, device == "cuda", compiles)
        if problem in _AT_HIGHEST and device == "cpu":
            at_highest = partial(_AT_HIGHEST[problem], **inputs)
    record = {"axes": sizes} | race(
        ours,
        {name: partial(prepared, prepare) for name, prepare in peers.items()},
        lambda outputs: case.failure([output.cpu() for output in outputs]),
        timer,
        at_highest,
    )
    if (suite, problem) == ("benchmark", "gated_delta_rule"):
        record["models_variant"] = _race_models_variant(inputs, timer)
    return record


def suite_record(problem: str, cases: list[Record]) -> Record:
    ratios = [case["ratio"] for case in cases]
    ratio = None if None in ratios else statistics.geometric_mean(ratios)
    passed = all(case["passed"] and case.get("models_variant", case)["passed"] for case in cases)
    return {"name": problem, "passed": passed, "ratio": ratio, "cases": cases}
