from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._layers import FLOATS, Unsupported, require
from .._registration import needing_gradients


class Adapter:
    """Stands in for one module's forward. It raises Unsupported if solkern does not suit it."""

    kernel: ClassVar[str]

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        """Whether it is this kind of layer at all."""
        raise NotImplementedError

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = module

    def require_suitable(self, like: Tensor) -> None:
        """For states of this tensor's dtype and device."""
        require(like.is_cpu or like.is_cuda, "it is not on a CPU or an NVIDIA GPU")
        require(like.dtype in FLOATS, "it is not float32, float16 or bfloat16")

    def require_suitable_weights(self) -> None:
        self.require_suitable(max(self.module.parameters(), key=Tensor.numel))

    def forward(self, states: Tensor, *arguments: Any, **keywords: Any) -> Any:
        """It may raise Unsupported, before it has changed anything."""
        raise NotImplementedError

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        module = self.module
        try:
            states = arguments[0] if arguments else keywords.get("hidden_states")
            require(isinstance(states, Tensor) and not module.training, "it is training")
            assert states is not None
            if torch.is_grad_enabled():
                inputs = [*arguments, *keywords.values(), *module.parameters()]
                require(not needing_gradients(inputs), "gradients are being recorded")
            self.require_suitable(states)
            require(not torch.is_autocast_enabled(states.device.type), "autocast picks the dtypes")
            others = {name: value for name, value in keywords.items() if name != "hidden_states"}
            return self.forward(states, *arguments[1:], **others)
        except Unsupported:
            pass
        return type(module).forward(module, *arguments, **keywords)


def is_from_transformers(module: nn.Module, *names: str) -> bool:
    kind = type(module)
    return kind.__name__ in names and kind.__module__.startswith("transformers.")


def require_16_bits_on_cuda(like: Tensor) -> None:
    require(like.is_cpu or like.dtype != torch.float32, "its CUDA kernel takes only 16-bit dtypes")
