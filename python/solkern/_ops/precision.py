from typing import Literal

import torch
from torch import Tensor

Precision = Literal["high", "highest"]


def precision_for(x: Tensor, precision: str | None) -> str | None:
    """The caller's choice, or else "high" if torch allows that for float32 products on the CPU.

    Otherwise it stays unset. torch's default is no request for "highest", which would slow down
    16-bit tensors and which CUDA refuses. An op looks it up at each call, compiled or not.
    """
    if precision is not None or x.dtype != torch.float32:
        return precision
    allowed = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    return "high" if allowed in ("tf32", "bf16") else None
