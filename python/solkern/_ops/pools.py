"""What the recurrent ops share in taking a pool of states."""

from torch import Tensor


def pool_of(name: str, states: Tensor | None, state_indices: Tensor | None) -> Tensor | None:
    """With indices, the states are a pool that the call updates."""
    if state_indices is None:
        return None
    if states is None:
        raise ValueError(f"state_indices must come with {name}, which is then the pool")
    return states
