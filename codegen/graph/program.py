"""A graph with its tensors. A gradient is just another program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Derived, Linear, Overload
from nuvecgen.codegen.graph.node import Names, Node, rewrite

PREFIXES = tuple(
    second + first for second in ("", "grad2_", "tangent2_") for first in ("", "grad_", "tangent_")
)
"""All that can go before the name of an input or output, to name it or a derivative of it."""


@dataclass(frozen=True)
class Chunks:
    """A loop of the host's around some launches, to which a dimension is the chunk at hand.

    Within another loop over the same dimension, it covers that one's chunk.
    """

    dim: str
    step: Node
    """The length of every chunk but the last."""
    start: Node
    length: Node
    """The two sizes that the loop sets."""
    reverse: Node = build.FALSE


@dataclass(frozen=True)
class Cover:
    """Dimensions that no tensor has, into which a sequence is cut."""

    dim: str
    chunks: str
    within: tuple[str, ...]
    """Each counts the positions of one chunk."""
    sizes: tuple[Derived, ...]
    features: tuple[str, ...]
    """Those that should lie after them in memory."""

    @property
    def dims(self) -> tuple[str, ...]:
        return self.chunks, *self.within


def innermost(loops: Sequence[Chunks], dim: str) -> Chunks | None:
    return next((own for own in reversed(loops) if own.dim == dim), None)


@dataclass(frozen=True)
class Buffer:
    name: str
    dtype: str
    """A dtype, a type variable, or `real` for the call's compute float."""
    dims: tuple[str, ...]
    like: str = ""
    """The input or output whose shape it has. A buffer with none is scratch, and dense."""
    is_optional: bool = False
    """Whether the caller may leave it out, or not ask for it."""
    when: Node = build.TRUE
    """The static condition under which it exists."""
    is_zeroed: bool = False
    multiplies: tuple[str, ...] = ()
    """For a stored operand, the dtypes of its partners. A target may round it as it does those."""
    chunks: tuple[Chunks, ...] = ()
    """The loops of which it holds only the chunk at hand."""

    @property
    def may_be_absent(self) -> bool:
        return self.is_optional or self.when is not build.TRUE


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    value: Node


@dataclass(frozen=True)
class Program:
    mode: str
    """forward, vjp or jvp; or for a second derivative the two steps in order, as in vjp_jvp."""
    inputs: tuple[Buffer, ...]
    results: tuple[Result, ...]
    names: Names

    def rewritten(
        self, rule: Callable[[Node, list[Node]], Node], names: Names | None = None
    ) -> Program:
        """With each node replaced, as by `rewrite`. A rule that adds names shares `names`."""
        names = dict(self.names) if names is None else names
        new = rewrite(roots_of(self), rule, names)
        results = tuple(replace(result, value=new[result.value]) for result in self.results)
        return replace(self, results=results, names=names)


def roots_of(*programs: Program) -> list[Node]:
    return [result.value for program in programs for result in program.results]


@dataclass(frozen=True)
class Formula:
    linear: Linear
    names: Names


@dataclass(frozen=True)
class Programs:
    overload: Overload
    forward: Program
    vjp: Program
    jvp: Program
    formulas: Mapping[str, Formula]
    """The VJP and the JVP as a person would write them: simplified, and with no guards."""
    second: tuple[Program, ...] = ()
    covers: tuple[Cover, ...] = ()

    @property
    def covered(self) -> set[str]:
        return {dim for cover in self.covers for dim in cover.dims}

    @property
    def all(self) -> tuple[Program, ...]:
        return self.forward, self.vjp, self.jvp, *self.second
