"""Gives one tree to launches that differ only in parts: whole rows, their pieces, and the join.

What they share is written once. The rest goes under a static flag, so each launch still runs
exactly the statements that it would have had alone.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.kernel.function import Kernel, Launch
from nuvecgen.codegen.kernel.settling import given_that
from nuvecgen.codegen.kernel.tree import (
    Block,
    Collective,
    Loop,
    Start,
    Statement,
    Store,
    Update,
    descend,
    reads,
    rewritten,
    transformed,
    unbranched,
    under,
)

FLAGS = {"pieces": "splits", "join": "joins"}
"""The flag that picks the launch of each role."""

# Passes know these by what they read, so a choice goes around them and never inside.
_KEPT_WHOLE = ("load", "reduce", "rough", "settled", "flag", "fold")

_Row = dict[int, tuple[Statement, Node]]
"""A statement and its condition, for each launch that has the like of it."""


def merged(kernels: Sequence[Kernel]) -> Kernel:
    first, *others = kernels
    names = {node: name for own in reversed(kernels) for node, name in own.names.items()}
    settled = [given_that(_safely_settled(own, kernels), own.body, names) for own in kernels]
    if not others:
        return replace(first, body=settled[0], names=names)
    flags = [make("flag", (), BOOL, name=FLAGS[own.stage.role]) for own in others]
    read = {buffer.name for own in kernels for buffer in own.inputs}
    # Metal tells what a kernel reads from what it writes, so a buffer that is both has two names.
    passed = {b.name: b for own in kernels for b in own.outputs if b.name in read}
    aliases = {
        name: _unused(name.replace("pieces", "piece"), first.plan.buffers) for name in passed
    }
    scratch = (replace(passed[name], name=alias) for name, alias in aliases.items())

    bodies = {at: _storing_to(aliases, body) for at, body in enumerate(settled)}
    if _is_read_early(_aligned(bodies)):
        bodies = {at: _with_own_variables(body, at, names) for at, body in bodies.items()}
    originals = {alias: name for name, alias in aliases.items()}
    return Kernel(
        plan=replace(first.plan, scratch=(*first.plan.scratch, *scratch)),
        stage=replace(first.stage, pieces=others[0].stage.pieces),
        body=_Merger(flags, names).block(bodies),
        names=names,
        is_upward=first.is_upward,
        variants=tuple(
            Launch(own, {flag: at == its for its, flag in enumerate(flags, 1)}, originals)
            for at, own in enumerate(kernels)
        ),
    )


def _safely_settled(kernel: Kernel, kernels: Sequence[Kernel]) -> list[Node]:
    """A load that launches share is guarded only by the conditions that all of them state."""
    return [
        term
        for term in kernel.settled
        if all(term in own.settled or {*walk([term])}.isdisjoint(own.nodes) for own in kernels)
    ]


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _storing_to(aliases: Mapping[str, str], body: Block) -> Block:
    def renamed(statement: Statement) -> Block:
        if isinstance(statement, Store) and (name := aliases.get(statement.buffer.name)):
            return (replace(statement, buffer=replace(statement.buffer, name=name)),)
        return (statement,)

    return transformed(body, renamed)


def _is_read_early(rows: Sequence[_Row]) -> bool:
    """Whether one launch would name a variable's result ahead of the loop that gives another's."""
    finished: set[Node] = set()
    for statements in ([own for own, _ in row.values()] for row in rows):
        updated = {own.state for own, _ in descend(statements) if isinstance(own, Update)}
        if not finished.isdisjoint(updated):
            return True
        finished |= {*walk(reads(statements))} - updated
    return False


def _with_own_variables(body: Block, launch: int, names: Names) -> Block:
    def rule(node: Node, args: list[Node]) -> Node:
        if node.op != "state":
            return build.rebuild(node, args)
        return make("state", (), node.type, into=node.into, value=(launch, node.value))

    return rewritten(body, rule, names)


class _Merger:
    def __init__(self, flags: Sequence[Node], names: Names) -> None:
        self.flags, self.names = dict(enumerate(flags, 1)), names
        self.unified: dict[Hashable, Node] = {}

    def block(self, blocks: Mapping[int, Block]) -> Block:
        statements: list[Statement] = []
        for row in _aligned(blocks):
            statement = self._statement({at: own for at, (own, _) in row.items()})
            _, when = next(iter(row.values()))
            # A variable must outlive any branch.
            chosen = build.TRUE if isinstance(statement, Start) else self._only(row, blocks)
            statements += under(build.all_of([chosen, when]), statement)
        return tuple(statements)

    def _only(self, chosen: Collection[int], among: Collection[int]) -> Node:
        """The condition that tells some launches from the others."""
        if 0 in chosen or len(chosen) == len(among):
            return build.all_of(build.negation(self.flags[at]) for at in among if at not in chosen)
        return build.any_of(self.flags[at] for at in chosen)

    def _statement(self, statements: Mapping[int, Statement]) -> Statement:
        first, changes = next(iter(statements.values())), dict[str, Any]()
        for name in (own.name for own in fields(first)):
            parts = {at: getattr(own, name) for at, own in statements.items()}
            if name == "body":
                changes[name] = self.block(parts)
            elif name in ("start", "end") and 0 in parts:
                # All loops over a piece then have the same bounds, whichever launches run them.
                changes[name] = self._value(
                    {at: parts.get(at, parts[max(parts)]) for at in (0, *self.flags)}
                )
            elif name == "operands":
                changes[name] = tuple(self._values(parts))
            elif isinstance(getattr(first, name), Node):
                changes[name] = self._value(parts)
        return replace(first, **changes)

    def _values(self, tuples: Mapping[int, Sequence[Node]]) -> list[Node]:
        columns = zip(*tuples.values(), strict=True)
        return [self._value(dict(zip(tuples, column, strict=True))) for column in columns]

    def _value(self, nodes: Mapping[int, Node]) -> Node:
        """One node that is each of these in its own launch, with the choices as deep as may be."""
        first, *others = distinct = [*dict.fromkeys(nodes.values())]
        key = (*nodes.items(),)
        if not others or key in self.unified:
            return self.unified.get(key, first)
        name = next(filter(None, map(self.names.get, distinct)), None)
        if all(_are_alike(first, other) for other in others):
            found = build.rebuild(first, self._values({at: n.args for at, n in nodes.items()}))
        else:
            last = [at for at, node in nodes.items() if node is others[-1]]
            rest = self._value({at: node for at, node in nodes.items() if at not in last})
            found = build.where(self._only(last, nodes), others[-1], rest)
            for side in (own for own in (others[-1], rest) if own.args):
                self.names.pop(side, None)
        if name:
            self.names.setdefault(found, name)
        return self.unified.setdefault(key, found)


def _are_alike(a: Node, b: Node) -> bool:
    def head(node: Node) -> Hashable:
        types = tuple(arg.type for arg in node.args)
        return node.op, node.type, node.name, node.over, node.into, node.value, types

    if not a.args or a.op in _KEPT_WHOLE or a.is_static or head(a) != head(b):
        return False
    pairs = zip(a.args, b.args, strict=True)
    return len(a.args) == 1 or any(x is y or x.op == y.op != "const" for x, y in pairs)


def _aligned(blocks: Mapping[int, Block]) -> list[_Row]:
    """The statements of all, in an order that keeps each block's own."""
    rows: list[_Row] = []
    for at, block in blocks.items():
        place = 0
        for statement, when in unbranched(block):
            firsts = enumerate((next(iter(row.values())) for row in rows[place:]), place)
            # A load may rely on its statement's condition, so those that differ stay apart.
            twins = (i for i, own in firsts if own[1] is when and _do_the_same(own[0], statement))
            if (twin := next(twins, None)) is None:
                rows.insert(place, {})
            place = place if twin is None else twin
            rows[place][at] = statement, when
            place += 1
    return rows


def _do_the_same(a: Statement, b: Statement) -> bool:
    match a, b:
        case (Start(own), Start(other)) | (Update(own), Update(other)):
            return own is other
        case Store(), Store():
            return (a.buffer, a.offset, a.combine) == (b.buffer, b.offset, b.combine)
        case Collective(), Collective():
            return (a.results, a.carries) == (b.results, b.carries)
        case Loop(), Loop() if a.axis == b.axis and not _streamed(a).isdisjoint(_streamed(b)):
            return any(len(row) > 1 for row in _aligned({0: a.body, 1: b.body}))
    return False


def _streamed(loop: Loop) -> set[str]:
    """The buffers of which it loads a new part at each step."""
    loads = (node for node in walk(reads(loop.body)) if node.op == "load")
    return {load.name for load in loads if not load.dims.isdisjoint(loop.axes)}
