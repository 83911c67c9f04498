"""Shards an MLP by columns and MLA's cache by tokens, and compares each with one process.

    torchrun --standalone --nproc-per-node 2 examples/python/sharded.py

Each process takes a GPU, with NCCL, if there are enough. Otherwise it uses the CPU and gloo.
"""

import os

import torch
import torch.distributed as dist
from torch import Tensor

import solkern


def own_part(tensor: Tensor, axis: int = 0) -> Tensor:
    return tensor.tensor_split(dist.get_world_size(), axis)[dist.get_rank()]


def from_all(tensor: Tensor) -> list[Tensor]:
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return parts


def sharded_mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Each process has some hidden columns, and the results add up."""
    output = solkern.gated_mlp(x, own_part(gate), own_part(up), own_part(down, 1)).float()
    dist.all_reduce(output)
    return output


def decode(
    q_nope: Tensor, q_pe: Tensor, cache: Tensor, sequences: list[Tensor]
) -> tuple[Tensor, Tensor]:
    starts = torch.tensor([0, *map(len, sequences)]).cumsum(0)
    latent, rotary = cache.split([512, 64], dim=-1)
    return solkern.mla_decode(q_nope, q_pe, latent, rotary, starts, torch.cat(sequences), 0.1)


def sharded_decode(q_nope: Tensor, q_pe: Tensor, cache: Tensor, sequences: list[Tensor]) -> Tensor:
    """Each process has some of every sequence's tokens, and their LSEs join the results."""
    output, lse = decode(q_nope, q_pe, cache, [own_part(pages) for pages in sequences])
    return solkern.merge_attention(from_all(output), from_all(lse))[0]


def compare(name: str, sharded: Tensor, whole: Tensor) -> None:
    difference = (sharded.float() - whole.float()).norm() / whole.float().norm()
    if not difference < 1e-2:
        raise SystemExit(f"{name} differs from one process by {difference:.1e}")
    if dist.get_rank() == 0:
        print(f"{name} on {dist.get_world_size()} processes matches one, to {difference:.1e}")


def main() -> None:
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if has_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.set_default_device("cuda")
    dist.init_process_group("nccl" if has_gpus else "gloo")
    torch.set_default_dtype(torch.bfloat16)
    torch.manual_seed(0)  # Every process draws the same tensors.

    x = torch.randn(64, 512)
    weights = torch.randn(1536, 512) / 23, torch.randn(1536, 512) / 23, torch.randn(512, 1536) / 39
    compare("gated_mlp", sharded_mlp(x, *weights), solkern.gated_mlp(x, *weights))

    # The last sequence is too short for every process to have a token of it.
    sequences = list(torch.randperm(1000).split([700, 299, 1]))
    inputs = torch.randn(3, 16, 512), torch.randn(3, 16, 64), torch.randn(1000, 1, 576), sequences
    compare("mla_decode", sharded_decode(*inputs), decode(*inputs)[0])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
