"""The rule for every adapter: whatever works on the plain layer gives the same result afterwards.
Where a kernel cannot promise that, the call takes the original path.

A new adapter joins ADAPTERS, and gives tests/python/layers.py a layer to try every use on.
"""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .. import _torch_internals as internals
from .._layers import FLOATS, Unsupported, is_plain, require
from .._report import Report
from .._runtime import gpu_problem


def _require_unobserved() -> None:
    """Nothing may be relying on seeing, or transforming, the layer's own ops and sublayers."""
    require(not internals.is_in_func_transform(), "a torch.func transform is running")
    require(not internals.is_in_forward_ad(), "forward derivatives are being computed")
    require(not torch.jit.is_tracing(), "torch.jit is tracing")
    if torch.compiler.is_exporting():  # It has modes of its own, and it records solkern's ops.
        require(not internals.is_exporting_onnx(), "ONNX has no such op")
        return
    require(not internals.has_global_forward_hooks(), "there are hooks on all modules")
    require(not internals.has_function_mode(), "a TorchFunctionMode is on")
    if not torch.compiler.is_compiling():  # torch compiles nothing under a dispatch mode.
        require(not internals.has_dispatch_mode(), "a TorchDispatchMode is on")


class Adapter:
    """Stands in for one module's forward. It holds no module, so replicas can share it."""

    kernel: str
    # The exception by which `forward`, having changed nothing, hands a call to the original path.
    # A kernel raises ValueError for arguments that it does not take.
    refusal: ClassVar[type[ValueError]] = ValueError
    # Whether the layer's library keys tables by `module.__class__`, which must then not change.
    is_looked_up_by_class: ClassVar[bool] = False
    # Whether some key them by `type(module)`, which must then equal the plain class.
    is_looked_up_by_type: ClassVar[bool] = False

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        """Whether it is this kind of layer at all."""
        raise NotImplementedError

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        """Reads the layer's code. It raises Unsupported if no call could use the kernel."""
        self._report, self._name = report, name
        self._plain_class = type(module)
        self._original = type(module).forward
        self._states_name = [*inspect.signature(module.forward).parameters, ""][0]

    def require_suitable(self, module: Any, like: Tensor) -> None:
        """For states of this tensor's dtype and device. It is checked at every call."""
        if like.dtype not in FLOATS:
            raise Unsupported("it is not float32, float16 or bfloat16")
        if not like.is_cpu:
            require(like.is_cuda, "it is not on a CPU or an NVIDIA GPU")
            problem = gpu_problem(like.device.index)
            require(not problem, problem)

    def require_suitable_layer(self, module: Any) -> None:
        """Checks what it can before any call, so that the report is true."""
        largest = max(module.parameters(), key=Tensor.numel, default=None)
        require(largest is not None, "it has no parameters")
        assert largest is not None
        self.require_suitable(module, largest)

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        """`arguments` and `keywords` are the whole call's, with `states` among them."""
        raise NotImplementedError

    def late_refusal(self) -> str | None:
        """Why the last `forward` on this thread returned without using the kernel, if it did."""
        return None

    def call(
        self,
        module: nn.Module,
        original: Callable[..., object],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> object:
        is_usual = internals.is_undisturbed()
        counts = is_usual or not torch.compiler.is_compiling()  # A counter would be compiled anew.
        try:
            states: Any = arguments[0] if arguments else keywords.get(self._states_name)
            if self._plain_class.forward is not self._original:
                raise Unsupported("its class's forward has been replaced")
            if module.training:
                raise Unsupported("it is in training mode")
            if not is_usual:
                _require_unobserved()
            if not is_plain(states):
                raise Unsupported("its input is not a plain, dense tensor")
            self.require_suitable(module, states)
            if not is_usual and torch.is_autocast_enabled(states.device.type):
                raise Unsupported("autocast picks the dtypes")
            result = self.forward(module, states, arguments, keywords)
        except self.refusal as reason:
            if counts:
                self._report._count(self._name, str(reason))
        else:
            if counts:
                self._report._count(self._name, self.late_refusal())
            return result
        return original(*arguments, **keywords)


def require_16_bits_on_cuda(like: Tensor) -> None:
    require(like.is_cpu or like.dtype != torch.float32, "its CUDA kernel takes only 16-bit dtypes")
