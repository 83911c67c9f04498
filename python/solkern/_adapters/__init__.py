"""One adapter for each kind of layer that `accelerate` knows."""

from .adapter import Adapter
from .convolution import ConvolutionAdapter
from .experts import ExpertsAdapter
from .installation import install, uninstall
from .latent_attention import LatentAttentionAdapter
from .linear import LinearAdapter
from .products import BlockAdapter, MlpAdapter
from .recurrent import DeltaRuleAdapter, Mamba2Adapter

ADAPTERS: tuple[type[Adapter], ...] = (
    DeltaRuleAdapter,
    Mamba2Adapter,
    ConvolutionAdapter,
    LatentAttentionAdapter,
    MlpAdapter,
    BlockAdapter,
    ExpertsAdapter,
    LinearAdapter,
)
__all__ = ["ADAPTERS", "install", "uninstall"]
