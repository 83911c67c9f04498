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
# For several tensors. With cold caches, its public wrapper takes as long again.
increment_version = torch._C._increment_version
CPU_HAS_AMX: bool = torch.cpu._is_amx_tile_supported()
# The dtypes for which torch's products on this CPU are plain loops, many times slower than float32.
SLOW_CPU_DTYPES = tuple(
    dtype
    for dtype, name in ((torch.bfloat16, "bf16"), (torch.float16, "fp16"))
    if not torch.backends.mkldnn.is_available()
    or not getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")()
)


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


# These two are asked at every call, where looking up the functions would take as long as they do.
_is_compiling = torch.compiler.is_compiling
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_modes = torch._C._is_torch_function_mode_enabled
_has_transforms = torch._C._are_functorch_transforms_active
_tracing_state = torch._C._get_tracing_state
_is_profiling = torch.autograd._profiler_enabled
_has_autocast = torch._C._is_any_autocast_enabled


def needs_dispatcher() -> bool:
    """Whether anything traces, transforms, differentiates or profiles the ops that run."""
    return bool(
        _is_compiling()
        or _dispatch_modes()
        or _has_function_modes()
        or _has_transforms()
        or _tracing_state()
        or _is_profiling()
        or forward_ad._current_level >= 0
    )


def is_undisturbed() -> bool:
    """Whether modules and their ops just run, as in nearly all inference."""
    return not (needs_dispatcher() or _has_autocast() or has_global_forward_hooks())


def keys_below_autograd(keys: torch.DispatchKeySet) -> torch.DispatchKeySet:
    return keys & torch._C._after_autograd_keyset


def version_counter(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def children(module: nn.Module) -> dict[str, Any]:
    return module._modules


def own_tensors(module: nn.Module) -> dict[str, Any]:
    """Its parameters and buffers, with those that are None."""
    return module._parameters | module._buffers


def parameters(module: nn.Module) -> dict[str, Any]:
    """Its own, by name. This is several times as quick as asking for an attribute."""
    return module._parameters


def has_forward_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def has_global_forward_hooks() -> bool:
    return bool(module_file._global_forward_hooks or module_file._global_forward_pre_hooks)


def constant_in_compiled_code(function: Function) -> Function:
    """torch.compiler.assume_constant_result, without the seconds that importing dynamo takes."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
