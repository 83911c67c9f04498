from collections.abc import Mapping

import torch

def version() -> str: ...
def release_workspace() -> None: ...
def set_tuning_table(path: str) -> None: ...
def cuda_problem(device: int) -> str: ...
def serve_solution(socket: int, load: object) -> str: ...

class PackedWeight:
    pass

class Linear:
    def __init__(self, weight: torch.Tensor | PackedWeight, bias: torch.Tensor | None) -> None: ...

class PoolOptions:
    def __init__(
        self,
        *,
        has_initial_state: torch.Tensor | None = None,
        num_accepted_tokens: torch.Tensor | None = None,
        final_indices: torch.Tensor | None = None,
        checkpoint_every: int = 0,
        checkpoint_indices: torch.Tensor | None = None,
        pad_slot_id: int = -1,
    ) -> None: ...

def problem_names(suite: str = "benchmark") -> list[str]: ...
def problem_cases(
    problem: str, whole_suite: bool, suite: str = "benchmark"
) -> list[dict[str, int]]: ...
def run_problem(problem: str, inputs: dict, suite: str = "benchmark") -> tuple: ...

class GeneratedCase:
    def __init__(
        self, problem: str, sizes: Mapping[str, int], suite: str = "benchmark"
    ) -> None: ...
    @property
    def inputs(self) -> dict: ...
    def failure(self, outputs: list) -> str: ...

def causal_conv1d(
    *,
    x: torch.Tensor | None,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    silu: bool,
    cu_seqlens: torch.Tensor | None,
    initial_state: torch.Tensor | None,
    state_indices: torch.Tensor | None,
    output: torch.Tensor | None,
    final_state: torch.Tensor | None,
    pool: PoolOptions,
) -> None: ...
def gated_delta_rule(
    *,
    q: torch.Tensor | None,
    k: torch.Tensor | None,
    v: torch.Tensor | None,
    g: torch.Tensor | None,
    beta: torch.Tensor | None,
    scale: float | None,
    l2_norm: bool,
    cu_seqlens: torch.Tensor | None,
    initial_state: torch.Tensor | None,
    output: torch.Tensor | None,
    final_state: torch.Tensor | None,
    state_indices: torch.Tensor | None,
    pool: PoolOptions,
    a_log: torch.Tensor | None,
    dt_bias: torch.Tensor | None,
    beta_sigmoid: bool,
    doubles_beta: bool,
) -> None: ...
def linear(
    *,
    x: torch.Tensor | None,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    precision: str | None,
    output: torch.Tensor | None,
) -> None: ...
def gated_experts(
    *,
    x: torch.Tensor | None,
    gate: torch.Tensor | None,
    up: torch.Tensor | None,
    down: torch.Tensor | None,
    expert_indices: torch.Tensor | None,
    expert_weights: torch.Tensor | None,
    activation: str,
    precision: str | None,
    output: torch.Tensor | None,
) -> None: ...
def gated_mlp(
    *,
    x: torch.Tensor | None,
    gate: Linear,
    up: Linear,
    down: Linear,
    activation: str,
    precision: str | None,
    output: torch.Tensor | None,
) -> None: ...
def merge_attention(
    *,
    outputs: torch.Tensor | None,
    lses: torch.Tensor | None,
    natural_lse: bool,
    output: torch.Tensor | None,
    lse: torch.Tensor | None,
) -> None: ...
def mla_decode(
    *,
    q_nope: torch.Tensor | None,
    q_pe: torch.Tensor | None,
    ckv_cache: torch.Tensor | None,
    kpe_cache: torch.Tensor | None,
    kv_indptr: torch.Tensor | None,
    kv_indices: torch.Tensor | None,
    kv_lens: torch.Tensor | None,
    sm_scale: float | None,
    natural_lse: bool,
    output: torch.Tensor | None,
    lse: torch.Tensor | None,
    cache_scale: float,
) -> None: ...
def pack_weight(*, weight: torch.Tensor, precision: str | None) -> PackedWeight: ...
def ssd_diagonal(
    *,
    x: torch.Tensor | None,
    a: torch.Tensor | None,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    output: torch.Tensor | None,
) -> None: ...
def ssd_scan(
    *,
    x: torch.Tensor | None,
    dt: torch.Tensor | None,
    a: torch.Tensor | None,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    d: torch.Tensor | None,
    z: torch.Tensor | None,
    dt_bias: torch.Tensor | None,
    dt_softplus: bool,
    dt_min: float,
    dt_max: float,
    seq_idx: torch.Tensor | None,
    cu_seqlens: torch.Tensor | None,
    initial_state: torch.Tensor | None,
    output: torch.Tensor | None,
    final_state: torch.Tensor | None,
    state_indices: torch.Tensor | None,
    pool: PoolOptions,
) -> None: ...
def ssd_step(
    *,
    x: torch.Tensor | None,
    dt: torch.Tensor | None,
    a: torch.Tensor | None,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    d: torch.Tensor | None,
    z: torch.Tensor | None,
    dt_bias: torch.Tensor | None,
    dt_softplus: bool,
    state_indices: torch.Tensor | None,
    state: torch.Tensor | None,
    output: torch.Tensor | None,
    pool: PoolOptions,
) -> None: ...

class LayerNorm:
    def __init__(self, *, weight: torch.Tensor | None, bias: torch.Tensor | None) -> None: ...

class Attention:
    def __init__(
        self,
        *,
        heads: int,
        query: Linear,
        key: Linear,
        value: Linear,
        out: Linear,
        key_mask: torch.Tensor | None,
    ) -> None: ...

def transformer_block(
    *,
    x: torch.Tensor | None,
    context: torch.Tensor | None,
    norm1: LayerNorm,
    self_attention: Attention,
    norm2: LayerNorm,
    cross_attention: Attention,
    norm3: LayerNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    activation: str,
    norm_eps: float,
    precision: str | None,
    output: torch.Tensor | None,
) -> None: ...
