"""The statements of a kernel.

Their operands are graph nodes over the kernel's axes, with these further ops:

    inside                 whether a row or column of the tile exists
    covered                how many columns of the tile exist
    stride, offset         a buffer's stride; a position along several axes, times their strides
    strided                a position along each of a buffer's axes, times their strides
    sole_stride            that of a dimension of several axes, or -1 if they did not merge
    quotient, remainder    of integers that are not negative
    load                   a masked read
    state, settled         a variable's value so far, and once its loop has ended
    rough                  a tile's sum or maximum by the target's own routine, which may drop NaN
    dot                    adds the product of two tiles to a third; `value`: they are bounded.
                           With a `name`, the second is transposed
    before, distance       whether the depth is below a position; how far past it, as a float
    spread                 its operand, as a tile with these axes
    shared                 a result of a `Collective`
    thinned, repeated      the first position of each run; a run's value, at all its positions
    run_sum                the sum of each run
    search                 how many keys of a sorted run in a buffer precede a key
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner
from nuvecgen.codegen.graph.node import Names, Node, rewrite
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.axes import LAP, MOVED_BY

_ONCE = build.integer(1)


@dataclass(frozen=True)
class Let:
    """Names a value, from here to the end of the block."""

    value: Node


@dataclass(frozen=True)
class Start:
    """Declares a variable."""

    state: Node
    initial: Node | None
    shape: tuple[str, ...] = ()
    """The axes of its tile."""


@dataclass(frozen=True)
class Update:
    """Within a block, every read of a variable comes before its update."""

    state: Node
    value: Node


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    value: Node
    offset: Node
    mask: Node
    combine: str = ""
    """Where several may write one place: `set`, or the primitive that joins them atomically.
    `increment` adds to what an earlier launch left there."""

    @property
    def is_atomic(self) -> bool:
        return self.combine not in ("", "set", "increment")


@dataclass(frozen=True)
class Collective:
    """A scan or a sort of a whole tile, for which all of its threads must meet."""

    operands: tuple[Node, ...]
    results: tuple[Node, ...]
    combiner: Combiner | None = None
    """A scan has one. A sort's operand is its keys, and it also gives their columns."""
    carries: tuple[Node, ...] = ()
    """The variables that hold what a scan has come to."""
    reverse: Node = build.FALSE


@dataclass(frozen=True)
class Call:
    """A routine of the target's, called for its effect."""

    name: str
    arguments: tuple[Node, ...]
    template: str = ""


@dataclass(frozen=True)
class Branch:
    condition: Node
    """It is static, so all threads agree."""
    body: Block


@dataclass(frozen=True)
class Loop:
    """Steps along an axis a tile at a time, or along a list an entry at a time."""

    axis: str
    start: Node
    end: Node
    body: Block
    reverse: Node = build.FALSE
    laps: Node = _ONCE
    """How many times it takes each step."""
    full: tuple[Node, ...] = ()
    """Where the tiles start and end in which `IS_FULL` holds. A loop along the depth that has them
    takes only one part of its tiles, and lies within a loop over both parts."""

    @property
    def axes(self) -> tuple[str, ...]:
        return MOVED_BY.get(self.axis, (self.axis,)) + (LAP,) * (self.laps is not _ONCE)


@dataclass(frozen=True)
class Items:
    """One thread's loop over its share of a tile. With no axes, it only keeps steps together."""

    axes: tuple[str, ...]
    body: Block
    goes_down: Node = build.FALSE
    """In a loop over cells: a cell's items are neighbours along the depth."""
    step: Node = _ONCE


Statement = Let | Start | Update | Store | Collective | Call | Branch | Loop | Items
Block = tuple[Statement, ...]


def under(condition: Node, *body: Statement) -> Block:
    return body if condition is build.TRUE or not body else (Branch(condition, body),)


def body_of(statement: Statement) -> Block:
    return statement.body if isinstance(statement, Branch | Loop | Items) else ()


def operands_of(statement: Statement) -> tuple[Node, ...]:
    """What a statement itself reads."""
    match statement:
        case Let(value) | Update(_, value) | Start(_, Node() as value):
            return (value,)
        case Store(_, value, offset, mask):
            return value, offset, mask
        case Collective(operands, reverse=reverse):
            return *operands, reverse
        case Call(_, arguments):
            return arguments
        case Branch(condition):
            return (condition,)
        case Loop(_, start, end, _, reverse, laps, full):
            return start, end, reverse, laps, *full
        case Items(_, _, goes_down, step):
            return tuple(node for node in (goes_down, step) if node.op != "const")
    return ()


def descend(
    block: Iterable[Statement], when: Node = build.TRUE, *, enters_loops: bool = True
) -> Iterator[tuple[Statement, Node]]:
    """Each statement in order, and the condition under which it runs."""
    for statement in block:
        yield statement, when
        if isinstance(statement, Branch):
            own = build.all_of([when, statement.condition])
            yield from descend(statement.body, own, enters_loops=enters_loops)
        elif enters_loops:
            yield from descend(body_of(statement), when)


def unbranched(block: Block) -> list[tuple[Statement, Node]]:
    """A block's own statements, taken out of their branches."""
    return [pair for pair in descend(block, enters_loops=False) if not isinstance(pair[0], Branch)]


def reads(block: Iterable[Statement], *, enters_loops: bool = True) -> list[Node]:
    statements = descend(block, enters_loops=enters_loops)
    return [node for statement, _ in statements for node in operands_of(statement)]


def loops(block: Iterable[Statement]) -> list[Loop | Items]:
    return [statement for statement, _ in descend(block) if isinstance(statement, Loop | Items)]


def transformed(block: Block, rule: Callable[[Statement], Block]) -> Block:
    """Replaces each statement, after those inside it."""

    def inner(statement: Statement) -> Statement:
        if isinstance(statement, Branch | Loop | Items):
            return replace(statement, body=transformed(statement.body, rule))
        return statement

    return tuple(new for statement in block for new in rule(inner(statement)))


def rewritten(block: Block, rule: Callable[[Node, list[Node]], Node], names: Names) -> Block:
    """Replaces each node, as `graph.node.rewrite` does."""

    def parts(statement: Statement) -> dict[str, Any]:
        return {own.name: getattr(statement, own.name) for own in fields(statement)}

    def nodes(part: object) -> list[Node]:
        return [n for n in (part if isinstance(part, tuple) else [part]) if isinstance(n, Node)]

    everything = (part for statement, _ in descend(block) for part in parts(statement).values())
    new = rewrite((node for part in everything for node in nodes(part)), rule, names)

    def renewed(statement: Statement) -> Block:
        changes: dict[str, Any] = {
            name: new[part] if isinstance(part, Node) else tuple(map(new.__getitem__, part))
            for name, part in parts(statement).items()
            if nodes(part)
        }
        return (replace(statement, **changes),)

    return transformed(block, renewed)
