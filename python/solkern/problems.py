"""The five problems of SOL-ExecBench, with the benchmark's names for their inputs."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from . import _core
from ._ops.gradients import refusing_gradients
from ._solutions.in_process import judge

__all__ = ["bench", "check", "run"]


def run(name: str, **inputs: Tensor | float) -> tuple[Tensor, ...]:
    """Solves a problem, by its short or its benchmark name, and returns its outputs."""
    tensors = {key: _as_input(value) for key, value in inputs.items()}
    return refusing_gradients(name, lambda: _core.run_problem(name, tensors), (*inputs.values(),))


def check(
    name: str,
    function: Callable[..., object],
    *,
    cases: str | Sequence[Mapping[str, int]] = "quick",
    hard: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> dict[str, Any]:
    """`solkern check` for a function of this process. It prints the tables and returns the JSON.

    `cases` is "quick", "all", or the sizes of each case's axes.
    """
    return judge(["check", *_options(name, cases, seed, device), *["--hard"] * hard], function)


def bench(
    name: str,
    function: Callable[..., object],
    *,
    cases: str | Sequence[Mapping[str, int]] = "quick",
    seed: int = 0,
    device: str | None = None,
    record: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """The same for `solkern bench`, which times solkern in turns with the function."""
    options = _options(name, cases, seed, device) + ["--record"] * record
    if store is not None:
        options.append(f"--store={os.fspath(store)}")
    return judge(["bench", *options], function)


def _options(
    name: str, cases: str | Sequence[Mapping[str, int]], seed: int, device: str | None
) -> list[str]:
    if name.startswith("-"):
        raise ValueError(f"unknown problem {name!r}")
    options = [name, f"--seed={seed}", *([f"--device={device}"] if device else [])]
    if cases in ("quick", "all"):
        return options + ["--all"] * (cases == "all")
    if isinstance(cases, str | Mapping) or not cases:
        raise ValueError(f'cases must be "quick", "all" or a list of dictionaries, got {cases!r}')
    return options + [
        "--case=" + ",".join(f"{axis}={size}" for axis, size in case.items()) for case in cases
    ]


def _as_input(value: Tensor | float) -> Tensor | float:
    return value if isinstance(value, Tensor) and value.ndim > 0 else float(value)
