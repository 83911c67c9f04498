"""One adapter for each kind of layer that `accelerate` knows."""

from .adapter import Adapter
from .feed_forward import BlockAdapter, MlpAdapter
from .latent_attention import LatentAttentionAdapter
from .recurrent import DeltaRuleAdapter, Mamba2Adapter

ADAPTERS: tuple[type[Adapter], ...] = (
    DeltaRuleAdapter,
    Mamba2Adapter,
    LatentAttentionAdapter,
    MlpAdapter,
    BlockAdapter,
)
__all__ = ["ADAPTERS", "Adapter"]
