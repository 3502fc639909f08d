"""Decides which values get a name, and where: ahead of each loop that they do not vary in.

A value that is used once is left where it is used. One that is read from memory, used twice, named
by the author or hoisted gets a `Let`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.conditions import Need
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.kernel.axes import DEPTH_T
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import (
    Block,
    Branch,
    Collective,
    Items,
    Let,
    Loop,
    Start,
    Statement,
    Store,
    Update,
    loops,
    operands_of,
    reads,
    unbranched,
    under,
)

READS = ("load", "item")
_ALWAYS_NAMED = (*READS, "run", "reduce", "offset")
_AS_SHORT_AS_A_NAME = ("pick", "settled", "element", "field", "line", "address")


def bind(kernel: Kernel) -> Kernel:
    binder = _Binder(kernel, _Facts(kernel), kernel.settled)
    return replace(kernel, body=binder.block(kernel.body, reads_first=not loops(kernel.body)))


def can_name(node: Node) -> bool:
    is_scalar_cast = node.op == "convert" and node.is_host
    is_short = not node.args or node.op in _AS_SHORT_AS_A_NAME or node.is_static
    return not (is_short or is_scalar_cast)


def wrapped_read(node: Node) -> Node | None:
    """The read that this gives a default, or widens to an index."""
    if node.op == "where" and node.args[0].is_static and node.args[2].op == "const":
        return node.args[1] if node.args[1].op in READS else None
    return node.args[0] if node.op == "convert" and node.args[0].op in READS else None


class _Facts:
    def __init__(self, kernel: Kernel) -> None:
        self.names = kernel.names
        self.uses = Counter(node for node, _ in kernel.roots)
        for node in kernel.nodes:
            self.uses.update(kernel.operands(node) * (2 if node.op == "square" else 1))
        wrappers = ((wrapped_read(node), node) for node in kernel.nodes)
        self.wrappers = {read: node for read, node in wrappers if read and self.uses[read] == 1}
        """A read shares a statement with its wrapper."""
        choices = (node for node in kernel.nodes if node.op == "where" and node.args[0].is_static)
        self.namesakes = {
            side
            for choice in choices
            for side in choice.args[1:]
            if self.names.get(side) == self.names.get(choice) and side.op not in _ALWAYS_NAMED
        }
        """The sides that have their choice's name, and leave it to that."""

    def deserves_name(self, node: Node) -> bool:
        if node in self.wrappers:
            return False
        is_read = node.op in _ALWAYS_NAMED or wrapped_read(node) in self.wrappers
        return is_read or self.uses[node] > 1 or (node in self.names and node not in self.namesakes)


@dataclass
class _Binder:
    """One block, while it is being rebuilt."""

    kernel: Kernel
    facts: _Facts
    settled: Need
    open_lists: frozenset[str] = frozenset()
    known: set[Node] = field(default_factory=set)
    """The values whose operands have all the names that they need."""
    named: set[Node] = field(default_factory=set)
    statements: list[Statement] = field(default_factory=list)

    def block(self, block: Block, *, reads_first: bool = False) -> Block:
        block, is_due = tuple(self._merged(block)), reads_first
        for at, statement in enumerate(block):
            if is_due:
                self._read_first(block[at:])
            is_due = reads_first and _has_collective(statement)
            if isinstance(statement, Branch):
                self._branch(statement, block[at + 1 :])
                continue
            self._bind(operands_of(statement))
            if isinstance(statement, Update):
                self._before_update(statement.state, block[at + 1 :])
            if isinstance(statement, Loop | Items):
                self._hoist(statement)
                body = self._nested().block(statement.body, reads_first=True)
                statement = replace(statement, body=body)
            self.statements.append(statement)
        return tuple(self.statements)

    def _before_update(self, state: Node, later: Block) -> None:
        """States that are carried together all take their new values from the old ones."""
        for value in (own.value for own in later if isinstance(own, Update)):
            if self.kernel.stage.steps and state in walk([value], self.kernel.operands):
                self._bind([value])
                self._let(value)

    def _nested(self, condition: Node = build.TRUE) -> _Binder:
        settled = (*self.settled, *build.terms("and", condition))
        known, named = set(self.known), set(self.named)
        return replace(self, settled=settled, known=known, named=named, statements=[])

    def _unsettled(self, conditions: Iterable[Node]) -> Node:
        terms = (term for condition in conditions for term in build.terms("and", condition))
        return build.all_of(term for term in terms if term not in self.settled)

    def _merged(self, block: Block) -> Iterator[Statement]:
        """Stores and updates with one condition share a branch. Any other statement has its own,
        since what follows it may read its results."""

        def key(pair: tuple[Statement, Node]) -> tuple[Node, Statement | None]:
            statement, when = pair
            return self._unsettled([when]), None if isinstance(
                statement, Store | Update
            ) else statement

        for (when, _), group in groupby(unbranched(block), key):
            yield from under(when, *(statement for statement, _ in group))

    def _branch(self, branch: Branch, later: Block) -> None:
        """Names end with their block, so what later statements use too is named ahead of it."""
        shared = {*self._missing(reads(later))}
        for node in self._missing(reads(branch.body), _moving(branch)):
            if node in shared and self.facts.deserves_name(node):
                self._bind([node])
        body = self._nested(branch.condition).block(branch.body)
        self.statements.append(Branch(branch.condition, body))

    def _hoist(self, loop: Loop | Items) -> None:
        moving = _moving(loop) | self.kernel.plan.lists

        def stays(node: Node) -> bool:
            # An address reads better whole, and compilers hoist its parts anyway.
            is_address = node.type == INDEX and node.op in ("add", "multiply")
            return is_address or not node.dims.isdisjoint(moving)

        roots, operands = reads(loop.body), self.kernel.operands
        reached = {*walk(roots, lambda node: operands(node) if stays(node) else ())}
        # Operands come first, or one might be spelled out in full before it gets its name.
        for node in walk(roots, operands):
            if node in reached and not stays(node):
                self._bind([node])
                self._let(node)

    def _read_first(self, block: Block) -> None:
        """Loads go out together, ahead of the work that waits for them."""
        end = next((at + 1 for at, own in enumerate(block) if _has_collective(own)), len(block))
        nodes = self._missing(reads(block[:end], enters_loops=False))
        found = [self.facts.wrappers.get(node, node) for node in nodes if node.op in READS]
        if any(node.op == "dot" for node in nodes):
            # What is applied to scores would take up registers while they are being summed.
            found = [
                node for node in found if DEPTH_T in node.dims or (node.op == "load" and node.value)
            ]
        for read in sorted(found, key=lambda read: self._when(read) is not build.TRUE):
            if all(node.op != "state" for node in self._missing([read])):
                self._bind([read])

    def _when(self, node: Node) -> Node:
        return self._unsettled(self.kernel.need.get(node, ()))

    def _missing(self, roots: Iterable[Node], moving: Collection[str] = ()) -> list[Node]:
        """What `roots` need and this block can compute, operands first."""
        nodes = walk(roots, lambda node: () if node in self.known else self.kernel.operands(node))
        closed = (self.kernel.plan.lists - self.open_lists).union(moving)
        return [node for node in nodes if node not in self.known and closed.isdisjoint(node.dims)]

    def _bind(self, roots: Collection[Node]) -> None:
        for node in self._missing(roots):
            if node.op == "fold" and node not in self.known:
                self._fold([own for own in self._missing(roots) if self._shares_loop(node, own)])
            self.known.add(node)
            if self.facts.deserves_name(node):
                self._let(node)

    def _let(self, node: Node) -> None:
        if node not in self.named and can_name(node) and self.kernel.operands(node):
            self.named.add(node)
            self.statements.append(Let(node))

    def _shares_loop(self, first: Node, other: Node) -> bool:
        is_alike = other.op == "fold" and other.over == first.over
        is_ready = is_alike and self._missing([other]) == [other]
        return is_ready and self._when(other) is self._when(first)

    def _fold(self, folds: list[Node]) -> None:
        """Reductions along one list become a loop, in which each is its own variable."""
        (dim,), count, when = folds[0].over, folds[0].args[1], self._when(folds[0])
        self.known.update(folds)
        self.named.update(folds)
        inner = replace(self._nested(when), open_lists=self.open_lists | {dim})
        # A loop along the same list may be open already, and its entry is not this one's.
        inner.known = {node for node in inner.known if dim not in node.dims}
        inner.named &= inner.known
        updates = []
        for fold in folds:
            combine, identity = lists.FOLDS[fold.name]
            self.statements.append(Start(fold, build.const(identity, fold.type)))
            updates.append(Update(fold, make(combine, (fold, fold.args[0]), fold.type)))
        loop = Loop(dim, build.integer(0), count, inner.block(tuple(updates)))
        self.statements += under(when, loop)


def _moving(statement: Statement) -> frozenset[str]:
    return frozenset(axis for loop in loops([statement]) for axis in loop.axes)


def _has_collective(statement: Statement) -> bool:
    return any(isinstance(own, Collective) for own, _ in unbranched((statement,)))
