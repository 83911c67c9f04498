"""A function that solves a problem, and one call of it."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from .failure import Failure, failing_as, failure_from, one_line, refusal


@dataclass
class Interface:
    """What a problem asks of a solution."""

    problem: str
    benchmark_name: str
    inputs: list[str]
    outputs: list[str]
    threads: int  # 0 on a GPU.

    def set_threads(self) -> None:
        if self.threads > 0:
            torch.set_num_threads(self.threads)

    def is_filled_by(self, function: Callable[..., object]) -> bool:
        """Whether the function needs the outputs too, as its last arguments."""
        try:
            signature = inspect.signature(function)
        except ValueError:  # An extension's function may have none.
            return False
        for fills in (False, True):
            try:
                signature.bind(*self.inputs, *self.outputs * fills)
            except TypeError:
                continue
            return fills
        raise refusal(
            f"a solution of {self.problem} takes ({', '.join(self.inputs)}), and may take "
            f"({', '.join(self.outputs)}) after them to fill; this one takes {signature}"
        )


def digest_of(sources: Iterable[bytes]) -> str:
    """Of one source, this is what sha256sum gives."""
    return "sha256:" + hashlib.sha256(b"\0".join(sources)).hexdigest()


@dataclass
class Solution:
    function: Callable[..., object]
    fills_outputs: bool
    name: str
    language: str
    symbol: str
    source_digest: str  # Empty if the source is unknown.

    def __post_init__(self) -> None:
        self.name, self.symbol = one_line(self.name, 100), one_line(self.symbol, 100)

    def bind(self, inputs: list[Tensor | float], outputs: dict[str, Tensor]) -> "Call":
        return Call(self, inputs, outputs)


class Call:
    def __init__(
        self, solution: Solution, inputs: list[Tensor | float], outputs: dict[str, Tensor]
    ) -> None:
        self._solution = solution
        self._outputs = outputs
        self._arguments = [*inputs, *outputs.values()] if solution.fills_outputs else inputs
        self._returned: object = None

    def run(self) -> None:
        """This alone is timed."""
        try:
            self._returned = self._solution.function(*self._arguments)
        except (Exception, SystemExit) as error:
            raise failure_from(error, "runtime_error") from None

    def collect(self) -> None:
        if self._solution.fills_outputs:
            return
        returned = self._returned
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) != len(self._outputs):
            names = ", ".join(self._outputs)
            raise Failure("incorrect_shape", f"it must return ({names}), got {len(results)} values")
        with failing_as("runtime_error"):
            for (name, output), result in zip(self._outputs.items(), results, strict=True):
                _require_like(name, output, result)
            if output.is_cuda:
                torch.cuda.synchronize()  # The solution may use streams of its own.
            for output, result in zip(self._outputs.values(), results, strict=True):
                output.copy_(cast(Tensor, result).detach())


def _require_like(name: str, output: Tensor, result: object) -> None:
    if not isinstance(result, Tensor):
        raise Failure("incorrect_dtype", f"{name} must be a tensor, got {type(result).__name__}")
    if result.shape != output.shape:
        shapes = f"{list(output.shape)}, got {list(result.shape)}"
        raise Failure("incorrect_shape", f"{name} must have shape {shapes}")
    if result.dtype != output.dtype:
        raise Failure("incorrect_dtype", f"{name} must be {output.dtype}, got {result.dtype}")
    if result.device != output.device:
        raise Failure("incorrect_dtype", f"{name} must be on {output.device}, got {result.device}")
