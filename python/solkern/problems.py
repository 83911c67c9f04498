"""The five problems of SOL-ExecBench, with the benchmark's names for their inputs."""

from torch import Tensor

from . import _core
from ._ops.gradients import refusing_gradients

__all__ = ["run"]


def run(name: str, **inputs: Tensor | float) -> tuple[Tensor, ...]:
    """Solves a problem, by its short or its benchmark name, and returns its outputs."""
    tensors = {key: _as_input(value) for key, value in inputs.items()}
    return refusing_gradients(name, lambda: _core.run_problem(name, tensors), (*inputs.values(),))


def _as_input(value: Tensor | float) -> Tensor | float:
    return value if isinstance(value, Tensor) and value.ndim > 0 else float(value)
