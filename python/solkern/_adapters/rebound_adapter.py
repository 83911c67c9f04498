import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import nn

from .._layers import Unsupported
from .adapter import Adapter
from .rebinding import rebound


@functools.cache
def _rebound_forward(
    forward: Callable[..., Any], names: tuple[tuple[str, object], ...]
) -> Callable[..., Any]:
    copy = rebound(forward, dict(names))
    if copy is None:
        raise Unsupported("this version of transformers finds its kernel in another way")
    return copy


class ReboundAdapter(Adapter):
    """Runs the layer's own code, with some names of its file bound to solkern's."""

    names: ClassVar[Mapping[str, object]]

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.own_code = _rebound_forward(type(module).forward, tuple(self.names.items()))

    # Copied code cannot be pickled, so it is made again.
    def __getstate__(self) -> tuple[nn.Module]:
        return (self.module,)

    def __setstate__(self, state: tuple[nn.Module]) -> None:
        ReboundAdapter.__init__(self, *state)
