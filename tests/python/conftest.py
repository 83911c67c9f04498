import contextlib

import pytest
import torch
from hypothesis import HealthCheck, settings

from solkern import _core

# With build/python-sim, CPU tensors go to the CUDA kernels.
IS_SIMULATED = hasattr(_core, "take_simulated_launches")

settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(config, items):
    """The simulator runs the tests that a GPU would: those that take the `device` fixture."""
    if IS_SIMULATED:
        config.hook.pytest_deselected(items=[i for i in items if "device" not in i.fixturenames])
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield
    torch.set_float32_matmul_precision("highest")


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Where torch keeps the test's tensors."""
    with torch.device("cuda") if request.param == "cuda" else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def uses_cuda(device):
    """Whether the CUDA kernels run, on a GPU or on the simulator."""
    return device == "cuda" or IS_SIMULATED


@pytest.fixture
def kernels(monkeypatch):
    """The names of the ops that have run, in order."""
    names = []

    def noting(name, kernel):
        def noted(**arguments):
            kernel(**arguments)
            names.append(name)

        return noted

    for name in dir(_core):
        if not name.startswith("_") and hasattr(torch.ops.solkern, name):
            monkeypatch.setattr(_core, name, noting(name, getattr(_core, name)))
    return names
