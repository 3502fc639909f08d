"""Gives each sample a seed of its own, under PyTorch's `vmap(randomness="different")`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def _sample_numbers(torch: Any, seeds: Sequence[str]) -> list[Any]:
    """For each such vmap, innermost first: the mapped tensor that counts its samples."""
    found = []
    for level in reversed(torch._functorch.pyfunctorch.retrieve_all_functorch_interpreters()):
        if level.key().name == "Vmap" and level.randomness() == "different":
            with torch._C._DisableFuncTorch():
                samples = torch.arange(level.batch_size(), device="cpu")
            found.append(torch._C._functorch._add_batch_dim(samples, 0, level.level()))
    if found and not seeds:
        raise ValueError("To draw for each sample, the op needs an argument that is only a seed")
    return found


def _sample_seed(seed: Any, sample: Any) -> Any:
    """Unlike a sum, it keeps a sample from repeating its neighbour's draw at the next seed."""
    return seed * 6364136223846793005 + (sample + 1) * 1442695040888963407


def _reseeded(torch: Any, seed: Any, samples: Sequence[Any]) -> Any:
    """A tensor of seeds stays as it is where the caller has mapped it."""
    functorch, levels, inner = torch._C._functorch, set(), seed
    while functorch.is_functorch_wrapped_tensor(inner):
        levels.add(functorch.maybe_get_level(inner))
        inner = functorch.get_unwrapped(inner)
    largest = min(torch.iinfo(seed.dtype).max, 2**63 - 1)
    for sample in samples:
        if functorch.maybe_get_level(sample) not in levels:
            seed = (_sample_seed(seed.long(), sample.to(seed.device)) & largest).to(seed.dtype)
    return seed
