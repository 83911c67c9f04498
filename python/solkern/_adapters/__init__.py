"""One adapter for each kind of layer that `accelerate` knows."""

from .adapter import Adapter
from .installation import install, uninstall
from .latent_attention import LatentAttentionAdapter
from .products import BlockAdapter, MlpAdapter
from .recurrent import DeltaRuleAdapter, Mamba2Adapter

ADAPTERS: tuple[type[Adapter], ...] = (
    DeltaRuleAdapter,
    Mamba2Adapter,
    LatentAttentionAdapter,
    MlpAdapter,
    BlockAdapter,
)
__all__ = ["ADAPTERS", "install", "uninstall"]
