"""What each derivative of an op takes and gives."""

from __future__ import annotations

from typing import NamedTuple

SECOND_MODES = ("vjp_vjp", "vjp_jvp", "jvp_vjp", "jvp_jvp")


def seed_prefix(mode: str) -> str:
    """What goes before a tensor's name to name its derivative in the last step of `mode`."""
    return ("grad" if mode.endswith("vjp") else "tangent") + ("2_" if "_" in mode else "_")


class Operands(NamedTuple):
    """The names of a derivative's tensors, in the order that a host passes and returns them."""

    held: tuple[str, ...]
    """What the differentiated function takes."""
    sources: tuple[str, ...]
    """With the prefix, these name the seeds."""
    targets: tuple[str, ...]
    """With the prefix, these name the results."""
    prefix: str


def operands(mode: str, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Operands:
    first, _, last = mode.rpartition("_")
    if first:
        inner = operands(first, inputs, outputs)
        inputs += tuple(inner.prefix + name for name in inner.sources)
        outputs = tuple(inner.prefix + name for name in inner.targets)
    sources, targets = (outputs, inputs) if last == "vjp" else (inputs, outputs)
    return Operands(inputs, sources, targets, seed_prefix(mode))
