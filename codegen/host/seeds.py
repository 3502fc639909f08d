"""Gives each sample a seed of its own, under PyTorch's `vmap(randomness="different")`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nuvecgen.codegen.host.private_torch import _PrivateTorch


def _sample_numbers(private: _PrivateTorch, seeds: Sequence[str]) -> list[Any]:
    """For each such vmap, innermost first: the mapped tensor that counts its samples."""
    found = []
    for level in reversed(private.transforms()):
        if level.key().name == "Vmap" and level.randomness() == "different":
            with private.untransformed():
                samples = private.torch.arange(level.batch_size(), device="cpu")
            found.append(private.add_batch_dim(samples, 0, level.level()))
    if found and not seeds:
        raise ValueError("To draw for each sample, the op needs an argument that is only a seed")
    return found


def _sample_seed(seed: Any, sample: Any) -> Any:
    """Unlike a sum, it keeps a sample from repeating its neighbour's draw at the next seed."""
    return seed * 6364136223846793005 + (sample + 1) * 1442695040888963407


def _reseeded(private: _PrivateTorch, seed: Any, samples: Sequence[Any]) -> Any:
    """A tensor of seeds stays as it is where the caller has mapped it."""
    levels, inner = set(), seed
    while private.is_wrapped(inner):
        levels.add(private.level_of(inner))
        inner = private.unwrapped(inner)
    largest = min(private.torch.iinfo(seed.dtype).max, 2**63 - 1)
    for sample in samples:
        if private.level_of(sample) not in levels:
            seed = (_sample_seed(seed.long(), sample.to(seed.device)) & largest).to(seed.dtype)
    return seed
