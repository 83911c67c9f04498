import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import nn

from .._layers import Unsupported
from .adapter import Adapter
from .rebinding import rebound


@functools.cache
def _forward_of(adapter: type["ReboundAdapter"], layer: type[nn.Module]) -> Callable[..., Any]:
    forward = rebound(layer.forward, adapter.names)
    if forward is None:
        raise Unsupported("this version of transformers finds its kernel in another way")
    return forward


class ReboundAdapter(Adapter):
    """Runs the layer's own code, with some names of its file bound to solkern's."""

    names: ClassVar[Mapping[str, object]]

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.own_code = _forward_of(type(self), type(module))

    # Copied code cannot be pickled, so it is made again.
    def __getstate__(self) -> tuple[nn.Module]:
        return (self.module,)

    def __setstate__(self, state: tuple[nn.Module]) -> None:
        ReboundAdapter.__init__(self, *state)
