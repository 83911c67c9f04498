"""Every use of torch's private names. Look here first when a new torch breaks the package."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.nn.modules import module as module_file
from torch.utils._device import DeviceContext

Function = TypeVar("Function", bound=Callable[..., Any])

# The types that plain tensors can have in torch.export and torch.compile.
TRACING_TENSORS = (FakeTensor, FunctionalTensor, nn.Buffer)
# What torch.nn.functional has, unless a program has put its own there.
BUILTIN_LINEAR = torch._C._nn.linear
BUILTIN_ATTENTION = torch._C._nn.scaled_dot_product_attention
CPU_HAS_AMX: bool = torch.cpu._is_amx_tile_supported()


def is_in_forward_ad() -> bool:
    return forward_ad._current_level >= 0


def is_in_func_transform() -> bool:
    return torch._C._are_functorch_transforms_active()


def has_dispatch_mode() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0


def has_function_mode() -> bool:
    """Other than the mode that only sets a default device."""
    for index in range(torch._C._len_torch_function_stack()):
        if not isinstance(torch._C._get_function_stack_at(index), DeviceContext):
            return True
    return False


def is_exporting_onnx() -> bool:
    """Naming torch.onnx would import it, which is slow."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def needs_dispatcher() -> bool:
    """Whether anything traces, transforms, differentiates or profiles the ops that run."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch.autograd._profiler_enabled()
        or forward_ad._current_level >= 0
    )


def keys_below_autograd(keys: torch.DispatchKeySet) -> torch.DispatchKeySet:
    return keys & torch._C._after_autograd_keyset


def version_counter(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def children(module: nn.Module) -> dict[str, Any]:
    return module._modules


def has_forward_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def has_global_forward_hooks() -> bool:
    return bool(module_file._global_forward_hooks or module_file._global_forward_pre_hooks)


def constant_in_compiled_code(function: Function) -> Function:
    """torch.compiler.assume_constant_result, without the seconds that importing dynamo takes."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
