"""What names mean while one spec's formulas are read, at the top or at one call site."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.dtypes import Type, computed_as, kind_of, narrowed_to, variable_in
from nuvecgen.codegen.graph.function import Advice, Requirement, Tensor
from nuvecgen.codegen.graph.node import Names, Node
from nuvecgen.codegen.spec.formula import Expression
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Value:
    node: Node
    dims: frozenset[str] = frozenset()
    """As declared. The node may vary along fewer, as the default of an optional input does."""
    storage: str = ""
    """The dtype or type variable of the input it came from, which a callee's `cast` rounds to."""
    is_literal: bool = False
    presence: Node = build.TRUE
    options: tuple[str, ...] = ()
    """What a choice param may be."""
    unwrapped: Node | None = None
    """If it holds a product of narrow integers: the same in 64 bits, which is what a sum adds."""
    is_huge: Node = build.FALSE
    """Where an int64 stands for a uint64 that it cannot hold."""

    @property
    def kind(self) -> str:
        return self.node.type.kind

    @property
    def as_term(self) -> Value:
        """What it is under a sum."""
        return self if self.unwrapped is None else Value(self.unwrapped, self.dims, self.storage)


def combined(node: Node, operands: Iterable[Value]) -> Value:
    """The result of an elementwise step."""
    operands = list(operands)
    storages = (v.storage for v in operands if v.storage and v.kind == node.type.kind)
    return Value(
        node,
        frozenset[str]().union(*(value.dims for value in operands)),
        next(storages, ""),
        node.op == "const" and all(value.is_literal for value in operands),
    )


def describe(dims: Iterable[str]) -> str:
    return f"[{', '.join(sorted(dims))}]"


@contextmanager
def pushed(stack: list[_Item], item: _Item) -> Iterator[None]:
    """Reading goes on after a mistake, so the stack must be as it was."""
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


@dataclass
class Context:
    """What the op being built shares with all of its callees."""

    top: Spec
    library: Library
    call: Callable[[Scope, Expression, ast.Call], list[Value]]
    steady: Callable[[Context, Node], Node]
    """An expression needs these two, and they read expressions in turn, so they are handed in."""
    names: Names = field(default_factory=dict)
    sizes: dict[str, Node] = field(default_factory=dict)
    defaults: dict[Node, Node] = field(default_factory=dict)
    """For each param that formulas compute with, its default if it has one."""
    requirements: list[Requirement] = field(default_factory=list)
    callers: list[Spec] = field(default_factory=list)
    branches: list[Node] = field(default_factory=list)
    callees: dict[Spec, None] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)
    takes: dict[Node, str] = field(default_factory=dict)
    draws: set[Node] = field(default_factory=set)
    same_width: dict[tuple[str, str], None] = field(default_factory=dict)
    combiners: dict[str, list[Hashable]] = field(default_factory=dict)
    """For each name, the different combining ops that have asked for it."""

    @property
    def lists(self) -> frozenset[str]:
        return frozenset(self.top.lists)

    def require(self, condition: Node, text: str) -> None:
        """Adds a check, which applies only where the enclosing `if`s choose this side."""
        condition = build.any_of([build.negation(build.all_of(self.branches)), condition])
        if condition is not build.TRUE and all(
            condition is not other.condition for other in self.requirements
        ):
            self.requirements.append(Requirement(condition, text))

    def size(self, dim: str) -> Node:
        known = self.sizes.get(dim)
        return known if known and known.op == "const" else build.size(dim)


@dataclass(frozen=True)
class Shift:
    """One call of `previous`."""

    expression: Expression
    call: ast.Call
    target: str
    state: Node
    """Stands for its result, until the whole formula has been read."""
    initial: Value
    dim: str
    reverse: Node


@dataclass
class Carried:
    """What `previous` knows while one formula is read."""

    assigned: frozenset[str]
    guesses: Mapping[ast.Call, Value]
    """The dimensions and the type of each call's result."""
    spare_dims: frozenset[str] = frozenset()
    """Those that a state counts as having, whether it varies along them or not."""
    shifts: list[Shift] = field(default_factory=list)


@dataclass
class Scope:
    spec: Spec
    context: Context
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each of the spec's dimensions, as dimensions of the op being built, slowest first."""
    types: dict[str, tuple[Type, str]] = field(default_factory=dict)
    """Each type variable's type and storage."""
    values: dict[str, Value] = field(default_factory=dict)
    is_rule: bool = False
    doubtful: set[str] = field(default_factory=set)
    """The names that a mistake left with no value. Lines that use them get no errors for it."""
    carried: Carried | None = None
    presences: dict[str, Node] = field(default_factory=dict)
    """In a callee, the condition that each input was given."""

    @property
    def is_complex(self) -> bool:
        return any(self.type_of(t.dtype)[0].kind == "complex" for t in self.spec.tensors)

    def dims_of(self, tensor: Tensor) -> frozenset[str]:
        return frozenset(dim for own in tensor.dims for dim in self.dims[own])

    def type_of(self, dtype: str) -> tuple[Type, str]:
        whole = variable_in(dtype)
        type, storage = self.types.get(whole) or (computed_as(kind_of(whole), whole), whole)
        return narrowed_to(dtype, type), storage

    def size(self, dims: Iterable[str]) -> Node:
        total = build.integer(1)
        for dim in dims:
            total = build.multiply(total, self.context.size(dim))
        return total

    def index(self, dims: Iterable[str]) -> Node:
        position = build.integer(0)
        for dim in dims:
            own = lists.entry(dim) if dim in self.context.lists else build.index(dim)
            position = build.add(build.multiply(position, self.size([dim])), own)
        return position

    def unflatten(self, position: Node, dims: tuple[str, ...]) -> dict[str, Node]:
        """The inverse of `index`."""
        at = {}
        for dim in reversed(dims[1:]):
            at[dim] = build.apply("mod", position, self.size([dim]))
            position = build.apply("floor_divide", position, self.size([dim]))
        return at | dict.fromkeys(dims[:1], position)
