"""Times solkern beside the strongest alternatives, interleaved, on the CPU or a GPU."""

import argparse
import importlib.metadata
import json
import statistics
import sys
from pathlib import Path
from typing import Any

import torch

import engines
import races
import solkern
import workloads
from timing import Timer


def parse_case(text: str) -> dict[str, int]:
    return {axis: int(size) for axis, size in (pair.split("=") for pair in text.split(","))}


def case_text(sizes: dict[str, int]) -> str:
    return ",".join(f"{axis}={size}" for axis, size in sizes.items())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "problems",
        nargs="*",
        metavar="PROBLEM",
        help="default: all, or none with --models or --engines",
    )
    add("--suite", choices=["benchmark", "serving"], default="benchmark")
    add("--all", action="store_true", help="the whole suite, not three quick cases")
    add("--case", type=parse_case, action="append", metavar="AXIS=VALUE,...", help="another size")
    add(
        "--models", action="store_true", help="layers and whole models, before and after accelerate"
    )
    add("--engines", action="store_true", help="the ops beside ggml and ONNX Runtime, on the CPU")
    add("--llama-cpp", type=Path, metavar="FOLDER", help="its build's bin, which has ggml")
    add("--only", default="", metavar="TEXT", help="the rows of --models or --engines that have it")
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="for --models")
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    add("--seconds", type=float, default=3, help="to spend on the samples of each case")
    add(
        "--json",
        type=Path,
        metavar="FILE",
        help="also write the results, for solkern bench --baseline",
    )
    arguments = parser.parse_args()
    known = solkern._core.problem_names(arguments.suite)
    if unknown := set(arguments.problems) - set(known):
        parser.error(f"unknown problem {unknown.pop()!r}; the problems are {', '.join(known)}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    if arguments.engines and arguments.device != "cpu":
        parser.error("--engines needs --device cpu")
    if not (arguments.problems or arguments.models or arguments.engines):
        arguments.problems = known
    return arguments


def versions() -> dict[str, str]:
    names = (
        "torch",
        "transformers",
        "diffusers",
        "fla-core",
        "flashinfer-python",
        "mamba-ssm",
        "onnxruntime",
    )
    installed = {
        package.name.replace("_", "-"): package.version
        for package in importlib.metadata.distributions()
    }
    return {"solkern": solkern.__version__} | {
        name: installed[name] for name in names if name in installed
    }


def print_row(name: str, record: dict[str, Any]) -> None:
    if record["ratio"] is None:
        print(f"  {name:58} {record.get('failure', 'no peer passed')}")
    else:
        times = f"{record['latency_us']:12.1f} us against {record['baseline_us']:12.1f} us"
        print(f"  {name:58} {times} {record['ratio']:6.2f}×  {record.get('fastest_peer', '')}")
    if record.get("highest_latency_us") and record["ratio"]:
        ratio = record["baseline_us"] / record["highest_latency_us"]
        print(f"      at precision highest: {ratio:.2f}×")
    if record.get("best_form"):
        ratio = record["best_form_us"] / record["latency_us"]
        print(f"      against the fastest form ({record['best_form']}): {ratio:.2f}×")
    if record.get("read_us"):
        print(f"      {record['latency_us'] / record['read_us']:.2f} times a read of what it uses")
    for peer, result in record.get("peers", {}).items():
        if result["status"] != "passed":
            print(f"      {peer} is {result['status']}: {result['reason']}")
    if "models_variant" in record:
        print_row("  the models' variant", record["models_variant"])
    sys.stdout.flush()


def time_problem(problem: str, arguments: argparse.Namespace, timer: Timer) -> dict[str, Any]:
    print(problem)
    suite, compiles = arguments.suite, not arguments.no_compile
    chosen = solkern._core.problem_cases(problem, arguments.all and not arguments.case, suite)
    if arguments.case:
        chosen = [chosen[0] | sizes for sizes in arguments.case]
    cases = []
    for sizes in chosen:
        cases.append(races.time_case(problem, sizes, arguments.device, compiles, timer, suite))
        print_row(case_text(sizes), cases[-1])
    record = races.suite_record(problem, cases)
    if record["ratio"] is not None:
        print(f"  geometric mean: {record['ratio']:.2f}× the fastest passing peer")
        if highest := [
            c["baseline_us"] / c["highest_latency_us"] for c in cases if "highest_latency_us" in c
        ]:
            print(f"  at precision highest: {statistics.geometric_mean(highest):.2f}×")
    return record


def main() -> int:
    arguments = parse_arguments()
    on_gpu = arguments.device == "cuda"
    timer = Timer(arguments.device, arguments.seconds)
    results: dict[str, Any] = {
        "suite": arguments.suite,
        "device": arguments.device,
        "hardware": torch.cuda.get_device_name()
        if on_gpu
        else torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "versions": versions(),
    }
    print(json.dumps(results))
    results |= {"problems": [], "models": [], "engines": []}

    def keep(section: str, record: dict[str, Any]) -> None:
        """The file is whole after each problem, in case a later one is stopped."""
        results[section].append(record)
        if arguments.json:
            partial = arguments.json.with_name(f"{arguments.json.name}.partial")
            partial.write_text(json.dumps(results, indent=2))
            partial.replace(arguments.json)

    torch.set_float32_matmul_precision("high")  # As the two float32 problems allow.
    for problem in arguments.problems:
        keep("problems", time_problem(problem, arguments, timer))
    for problem, sizes in engines.cases() if arguments.engines else ():
        if arguments.only in (name := f"{problem} {case_text(sizes)}"):
            record = engines.time_case(problem, sizes, arguments.llama_cpp, timer)
            keep("engines", {"name": name} | record)
            print_row(name, record)
    if arguments.models:
        dtype = arguments.dtype or "bfloat16"
        print(f"models, in {dtype} with torch's default precision")
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(getattr(torch, dtype))
        torch.set_default_device(arguments.device if on_gpu else None)
        for workload in workloads.all_workloads(arguments.only):
            record = workloads.time_workload(workload, timer, not arguments.no_compile)
            keep("models", record | {"dtype": dtype})
            print_row(workload.name, results["models"][-1])
    return (
        0 if all(problem["passed"] for problem in results["problems"] + results["engines"]) else 1
    )


if __name__ == "__main__":
    try:
        with torch.no_grad():
            sys.exit(main())
    except ValueError as error:
        print(f"peers.py: {error}", file=sys.stderr)
        sys.exit(2)
