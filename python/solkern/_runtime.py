"""Settings and memory that outlast a call."""

import os

import torch
from torch import Tensor

from . import _core
from ._torch_internals import constant_in_compiled_code


def release_workspace() -> None:
    """Frees the scratch memory that calls on any thread have kept.

    A call that is running frees its own when it ends. Later calls allocate what they need again.
    """
    _core.release_workspace()


def set_tuning_table(path: str | os.PathLike[str] | None) -> None:
    """Makes later CUDA calls use a table from `solkern tune`, or with None the built-in choices.

    A file that is no table is a ValueError at once. A table for another GPU is a ValueError at
    each call on that GPU.
    """
    _core.set_tuning_table("" if path is None else os.path.abspath(path))


def is_capturing(tensor: Tensor) -> bool:
    """Whether work on this tensor is being captured in a CUDA graph."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


_gpu_problems: dict[int, str] = {}


@constant_in_compiled_code
def gpu_problem(index: int) -> str:
    """Why solkern cannot run on torch's device cuda:`index`, or "" if it can."""
    if torch.version.hip:
        return "solkern has no kernels for ROCm"
    if index not in _gpu_problems:
        _gpu_problems[index] = _core.cuda_problem(index)
    return _gpu_problems[index]
