"""The command on solutions in files: its verdicts, its refusals, and the manual's way through."""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import shortcuts
from solkern import problems
from solkern._solutions.failure import Failure
from solkern._solutions.python_file import load_file as load_python_file
from solkern._solutions.solution import Interface
from solkern._solutions.solution_json import load_json
from solkern_command import PROGRAM

MLP = """
import torch.nn.functional as F

def mlp(x, gate_up, down):
    gate, up = (x @ gate_up.T).chunk(2, -1)
    return (F.silu(gate) * up) @ down.T
"""
INTERFACE = Interface("gated_mlp", "074_fused_gated_mlp_silu", ["x", "gate_up", "down"], ["y"], 0)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("SOLKERN_PYTHON", sys.executable)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv(
        "PATH", f"{Path(sys.executable).parent}:{PROGRAM.parent}:{os.environ['PATH']}"
    )


def solkern(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)


def judge(command, solution, *options, tokens=(2,)):
    cases = [f"--case=batch_size=1,seq_len={count}" for count in tokens]
    done = solkern(command, "gated_mlp", f"--solution={solution}", "--json", *cases, *options)
    return done.returncode, json.loads(done.stdout)


def solution_json(sources, languages=("pytorch",), entry="main.py::run", **spec):
    return {
        "name": "mine",
        "definition": "074_fused_gated_mlp_silu",
        "spec": {
            "languages": languages,
            "target_hardware": ["LOCAL"],
            "entry_point": entry,
            **spec,
        },
        "sources": [{"path": path, "content": content} for path, content in sources.items()],
    }


def test_each_breakdown_has_its_verdict_and_the_other_cases_run():
    Path("mine.py").write_text(
        MLP
        + """
import ctypes, time

def run(x, gate_up, down):
    print("not part of the JSON")
    y = mlp(x, gate_up, down)
    return {
        1: lambda: y[0],
        2: lambda: y.half(),
        3: lambda: (y, y),
        4: lambda: 1 / 0,
        5: lambda: ctypes.string_at(0),
        6: lambda: y,
    }[x.shape[1]]()
"""
    )
    status, report = judge("bench", "mine.py::run", "--record", tokens=range(1, 7))
    cases = report["problems"][0]["cases"]
    assert status == 1
    assert [(case["status"], case.get("error")) for case in cases] == [
        ("incorrect_shape", "output must have shape [1, 1, 1024], got [1, 1024]"),
        ("incorrect_dtype", "output must be torch.float32, got torch.float16"),
        ("incorrect_shape", "it must return (output), got 2 values"),
        ("runtime_error", "ZeroDivisionError: division by zero"),
        ("runtime_error", "its process ended with signal 11 (Segmentation fault)"),
        ("passed", None),
    ]
    assert [case["latency_us"] is None for case in cases] == [True] * 5 + [False]
    digest = "sha256:" + hashlib.sha256(Path("mine.py").read_bytes()).hexdigest()
    assert report["solution"]["source_digest"] == digest
    shown = solkern("runs", "show", report["problems"][0]["digest"], "--json").stdout
    assert digest in shown
    assert "incorrect_shape" in shown


def test_a_hang_ends_at_the_time_limit():
    Path("mine.py").write_text("import time\ndef run(*inputs): time.sleep(1e6)")
    status, report = judge("check", "mine.py::run", "--time-limit=2")
    assert (status, report["problems"][0]["cases"][0]["status"]) == (1, "timeout")


def test_a_cpp_solution_is_built_with_its_options_and_fills_its_output():
    module = """
#include <Python.h>
#include "text/formula.h"
static PyObject* run(PyObject*, PyObject* arguments) {
  PyObject* names = Py_BuildValue("{sO}", "arguments", arguments);
  return PyRun_String(FORMULA, Py_file_input, names, names);
}
static PyMethodDef methods[] = {{NAME, run, METH_VARARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "benchmark_kernel", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_benchmark_kernel() { return PyModule_Create(&module); }
"""
    formula = f"#define FORMULA {json.dumps(MLP + 'arguments[3].copy_(mlp(*arguments[:3]))')}"
    sources = {"main.cpp": module, "text/formula.h": formula, "text/unused.cpp": "not C++"}
    options = {"cflags": ["-DNAME='\"run\"'"], "ld_flags": []}
    solution = solution_json(sources, ["cuda_cpp"], "main.cpp::run", compile_options=options)
    Path("solution.json").write_text(json.dumps(solution))
    status, report = judge("check", "solution.json", "--device=cpu")
    assert (status, report["solution"]["language"]) == (0, "cuda_cpp")

    del solution["spec"]["compile_options"]
    Path("solution.json").write_text(json.dumps(solution))
    status, report = judge("check", "solution.json", tokens=(1, 2))
    assert status == 1
    for case in report["problems"][0]["cases"]:
        assert case["status"] == "compile_error"
        assert re.match(r"main\.cpp:\d+.*error.*NAME", case["error"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_python_solution_json_imports_its_other_sources(encoding, tmp_path):
    package = "parts_" + encoding.replace("-", "_")
    sources = {
        "main.py": f"from {package}.a import twice as run",
        f"{package}/a.py": "# é\ndef twice(x): return 2 * x",
    }
    text = json.dumps(solution_json(sources, destination_passing_style=False), ensure_ascii=False)
    Path("s.json").write_text(text, encoding)
    solution = load_json(Path("s.json"), INTERFACE, tmp_path / "built")
    assert (solution.function(4), solution.fills_outputs, solution.name) == (8, False, "mine")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"definition": "018_mla_paged_decode"}, "definition is '018_mla_paged_decode'"),
        ({"spec": []}, "spec must be an object"),
        ({"spec": {"languages": ["triton", "cuda_cpp"]}}, "spec.languages must be among"),
        ({"spec": {"languages": ["triton"], "entry_point": "a.py::f"}}, "spec.entry_point"),
        ({"sources": [{"path": "../a.py", "content": ""}]}, "sources[0].path must be a new path"),
        ({"sources": [{"path": "main.py"}]}, "sources[0].content must be a string"),
        ({}, "'main.py' has no function 'run'"),
    ],
)
def test_a_bad_solution_json_is_refused_by_name(change, message, tmp_path):
    Path("s.json").write_text(json.dumps(solution_json({"main.py": "other = 1"}) | change))
    with pytest.raises(Failure, match=re.escape(message)) as raised:
        load_json(Path("s.json"), INTERFACE, tmp_path / "built")
    assert raised.value.status == "refused"


def test_a_files_digest_covers_what_it_imports_from_its_folder():
    digests = set()
    for factor in (2, 3):
        Path("factor.py").write_text(f"FACTOR = {factor}")
        Path("mine.py").write_text("import factor\ndef run(x, gate_up, down, y): pass")
        solution = load_python_file("mine.py::run", INTERFACE)
        del sys.modules["factor"]
        digests.add(solution.source_digest)
        assert solution.fills_outputs
    assert len(digests) == 2


def test_bad_usage_is_status_2(monkeypatch):
    def message(*arguments):
        done = solkern("check", *arguments)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    assert "'absent.py' does not exist" in message("gated_mlp", "--solution=absent.py::run")
    assert "exactly one PROBLEM" in message("--solution=mine.py::run")
    monkeypatch.setenv("SOLKERN_PYTHON", "false")
    assert "pip install" in message("gated_mlp", "--solution=mine.py::run")
    with pytest.raises(ValueError, match=r"takes \(hidden_states, gate_up_weight, down_weight\)"):
        problems.check("gated_mlp", lambda x: x)


def test_the_package_runs_the_command():
    done = subprocess.run([sys.executable, "-m", "solkern", "list", "no_such"], capture_output=True)
    assert (done.returncode, done.stderr[:24]) == (2, b"solkern: unknown problem")


def test_a_function_is_judged_on_its_device(device):
    def fill(x, gate_up, down, output):
        output.copy_(shortcuts.mlp(x, gate_up, down))

    report = problems.bench("gated_mlp", fill, cases=[{"seq_len": 2}], device=device)
    assert report["problems"][0]["time_over_solkern"] > 0


def test_written_inputs_have_every_row_of_their_outputs():
    assert (
        solkern("inputs", "gated_mlp", "--case=batch_size=1,seq_len=260", "--output=f").returncode
        == 0
    )
    tensors = load_file("f")
    output = shortcuts.mlp(
        *(tensors[n] for n in ("hidden_states", "gate_up_weight", "down_weight"))
    )
    torch.testing.assert_close(output, tensors["output"], atol=1e-4, rtol=1e-4)


def test_the_manual_leads_from_a_function_to_a_ranking():
    page = (Path(__file__).parents[2] / "docs/solutions.md").read_text()
    (solution, *examples) = re.findall(r"```python\n(.*?)```", page, re.S)
    Path("mine.py").write_text(solution)
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    runs = json.loads(solkern("runs", "list", "--json").stdout)
    assert "mine.py::ssd" in json.dumps(runs)
    for code in examples:
        exec(code, exec(solution, names := {}) or names)
