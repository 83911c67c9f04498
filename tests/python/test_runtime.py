"""What outlasts a call: workspaces, tuning tables, CUDA graphs and the module's stub."""

import ast
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import solkern
from formulas import mlp_inputs
from solkern import _core


def resident_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def test_every_threads_workspace_is_released():
    x, gate, down = torch.randn(4096, 16), torch.randn(8192, 16), torch.randn(16, 8192)
    solkern.release_workspace()
    before = resident_megabytes()
    worker = threading.Thread(target=solkern.gated_mlp, args=(x, gate, gate, down))
    worker.start()
    worker.join()
    kept = resident_megabytes() - before
    assert kept > 30
    solkern.release_workspace()
    assert resident_megabytes() - before < kept / 2
    assert solkern.gated_mlp(x[:9], gate, gate, down).isfinite().all()


@pytest.fixture
def table(tmp_path):
    """Writes a tuning table, and returns its path."""

    def write(device, rows="", version=solkern.__version__):
        path = tmp_path / "table.txt"
        path.write_text(f"solkern tuning table\nversion: {version}\ndevice: {device}\n{rows}")
        return path

    yield write
    solkern.set_tuning_table(None)


def test_a_bad_tuning_table_is_refused_at_once(table, tmp_path):
    with pytest.raises(ValueError, match="cannot be read"):
        solkern.set_tuning_table(tmp_path / "absent")
    with pytest.raises(ValueError, match='is for solkern "0.0.1"'):
        solkern.set_tuning_table(table("Some GPU", version="0.0.1"))


def test_a_tuning_table_reaches_the_cuda_kernels(table, uses_cuda):
    inputs = mlp_inputs()
    expected = solkern.gated_mlp(*inputs)
    solkern.set_tuning_table(table("Some GPU"))
    if uses_cuda:
        with pytest.raises(ValueError, match='is for "Some GPU", and this GPU is') as refusal:
            solkern.gated_mlp(*inputs)
        solkern.set_tuning_table(table(str(refusal.value).split('"')[-2]))
    assert torch.equal(solkern.gated_mlp(*inputs), expected)


FIRST_CALL_IN_A_CAPTURE = """
import torch, solkern
x, weight = (torch.randn(64, 64, dtype=torch.bfloat16, device="cuda") for _ in range(2))
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    output = solkern.gated_mlp(x, weight, weight, weight)
graph.replay()
assert torch.equal(output, solkern.gated_mlp(x, weight, weight, weight))
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_the_first_call_of_a_process_can_be_captured():
    subprocess.run([sys.executable, "-c", FIRST_CALL_IN_A_CAPTURE], check=True, timeout=300)


def declarations(stub):
    nodes = [node for node in ast.parse(stub).body if hasattr(node, "name")]
    return sorted(map(ast.unparse, nodes))


def test_the_stub_is_the_modules():
    """To write it again: python -m nanobind.stubgen -m solkern._core -O python/solkern"""
    generator = pytest.importorskip("nanobind.stubgen").StubGen(_core)
    generator.put(_core)
    stub = Path(solkern.__file__).with_name("_core.pyi").read_text()
    assert declarations(stub) == declarations(generator.get())
