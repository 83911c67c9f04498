"""Runs graphs of llama.cpp's ggml on the CPU, through ctypes."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_TYPES = {torch.float32: 0, torch.float16: 1, torch.int32: 26, torch.bfloat16: 30}


class Node(ctypes.c_void_p):
    """A pointer of ggml's. ctypes would turn a plain c_void_p into an int."""


class _ContextOptions(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_size_t), ("buffer", Node), ("no_alloc", ctypes.c_bool))


class _Plan(ctypes.Structure):
    _fields_ = (("work_bytes", ctypes.c_size_t), ("work", Node), ("others", ctypes.c_uint64 * 16))


class Graph:
    """Owns the memory of its inputs and results. `graph.mul_mat(a, b)` is `ggml_mul_mat`."""

    def __init__(self, folder: Path | None, megabytes: int = 512) -> None:
        if folder is None:
            raise RuntimeError("--llama-cpp names no build")
        self._library: Any = ctypes.CDLL(str(folder / "libggml-cpu.so"))
        if torch.cpu._is_avx2_supported() and not self._library.ggml_cpu_has_avx2():
            raise RuntimeError("it was not built for this machine")
        self._library.ggml_cpu_init()
        self._memory = torch.empty(megabytes << 20, dtype=torch.uint8)
        options = _ContextOptions(len(self._memory), self._memory.data_ptr(), False)
        self._context = self._call("init", options)

    def _call(self, name: str, *arguments: object, result: type = Node) -> Any:
        function = getattr(self._library, f"ggml_{name}")
        function.restype = result
        c_types: dict[type, type] = {int: ctypes.c_int64, float: ctypes.c_float}
        return function(*(c_types[type(a)](a) if type(a) in c_types else a for a in arguments))

    def __getattr__(self, op: str) -> Callable[..., Node]:
        return lambda *arguments: self._call(op, self._context, *arguments)

    def input(self, tensor: Tensor) -> Node:
        shape = (ctypes.c_int64 * tensor.ndim)(*reversed(tensor.shape))
        node = self.new_tensor(_TYPES[tensor.dtype], tensor.ndim, shape)
        self._values(node, tensor.dtype).view(tensor.shape).copy_(tensor)
        return node

    def _values(self, node: Node, dtype: torch.dtype) -> Tensor:
        start = self._call("get_data", node).value - self._memory.data_ptr()
        size = self._call("nbytes", node, result=ctypes.c_size_t)
        return self._memory[start : start + size].view(dtype)

    def computing(self, result: Node) -> Callable[[], Tensor]:
        """A call that gives the result's float32 values. It allocates nothing."""
        graph = self.new_graph()
        self._call("build_forward_expand", graph, result)
        plan = self._call("graph_plan", graph, torch.get_num_threads(), None, result=_Plan)
        plan.work = self.new_buffer(plan.work_bytes + 64)
        values, compute = self._values(result, torch.float32), self._library.ggml_graph_compute

        def call() -> Tensor:
            compute(graph, ctypes.byref(plan))
            return values

        return call
