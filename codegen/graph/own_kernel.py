"""A whole forward kernel that a spec's author wrote. It exists only if native text is allowed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nuvecgen.codegen.errors import Location
from nuvecgen.codegen.graph.node import Node


class Taken(NamedTuple):
    """What a name in the kernel stands for."""

    role: str
    """pointer, strides, shape or given, of a tensor; size, param, constant or dtype; or literal,
    for a parameter that keeps its default."""
    of: str


class Scratch(NamedTuple):
    dtype: str
    dims: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class OwnKernel:
    source: str
    locate: Callable[[int], Location]
    """Where a character of the source stands in the spec."""
    helpers: str
    takes: Mapping[str, Taken]
    grid: tuple[Node, ...]
    """In programs for Triton, and in threads for Metal."""
    threadgroup: tuple[int, ...]
    options: Mapping[str, Node]
    constants: Mapping[str, Node]
    scratch: Mapping[str, Scratch]
    initial: Mapping[str, float | str]
    """For the outputs and scratch that do not start unset: a number, or the input to copy."""
    atomic: frozenset[str]

    def taken(self, role: str) -> list[str]:
        return [*dict.fromkeys(own.of for own in self.takes.values() if own.role == role)]
