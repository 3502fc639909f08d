"""Cuts a few long rows into pieces: one launch reduces each piece, and the next joins them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import Names, Node, rewrite, walk
from nuvecgen.codegen.schedule.followers import Follower, as_follower, raised, shift_of
from nuvecgen.codegen.schedule.plan import Pieces, Stage, Write

# One program reads a shorter row in about the time that a second launch takes.
_SHORTEST = 65_536
_MOST_ROWS = 127
_PROGRAMS = 1024
_NARROWEST = 1024

# A tall program takes many rows, so it is sooner short of work. A scan pays a second read for it.
_TALL_REDUCTION, _TALL_SCAN = (1024, 16_384), (8192, 1024)
_TALL_ROWS, _TALL_NARROWEST = 64, 256

Stored = Callable[[Node, Node], Node]
"""Given a reduction and a piece's share of it, stores the share and returns how to read it."""


def _either(stage: Stage, tall: int, wide: int) -> Node:
    return build.where(stage.tall, build.integer(tall), build.integer(wide))


def are_few_and_long(stage: Stage, rows: Node, cols: Node) -> Node:
    shortest, most_rows = _TALL_SCAN if stage.family == "scan" else _TALL_REDUCTION
    is_long = build.apply("greater_equal", cols, _either(stage, shortest, _SHORTEST))
    are_few = build.apply("less_equal", rows, _either(stage, most_rows, _MOST_ROWS))
    return build.all_of([is_long, are_few])


def sizes(stage: Stage, pieces: Pieces, rows: Node, cols: Node) -> list[Derived]:
    least = _either(stage, _PROGRAMS * _TALL_ROWS * _TALL_NARROWEST, _PROGRAMS * _NARROWEST)
    share = build.apply("floor_divide", build.multiply(rows, cols), least)
    narrowest = _either(stage, _TALL_NARROWEST, _NARROWEST)
    width = build.multiply(build.add(share, build.integer(1)), narrowest)
    padded = build.subtract(build.add(cols, pieces.width), build.integer(1))
    count = build.apply("floor_divide", padded, pieces.width)
    return [Derived(pieces.width, width), Derived(build.size(pieces.dim), count)]


def can_split(writes: Sequence[Write], most: int) -> bool:
    """Whether one pass over the row gives all of the reductions, of which there may be `most`."""
    reductions = [node for node in walk(write.value for write in writes) if node.op == "reduce"]

    def is_first(*nodes: Node | None) -> bool:
        return all(node.op != "reduce" for node in walk(filter(None, nodes)))

    def fits(total: Node) -> bool:
        follower = as_follower(total)
        return is_first(follower.element, follower.weight) if follower else is_first(*total.args)

    return 0 < len(reductions) <= most and all(map(fits, reductions))


def takes_two_passes(nodes: Iterable[Node]) -> bool:
    """Whether joining the pieces does, as it must for a variance."""
    return any(follower and not follower.weight for follower in map(as_follower, nodes))


def joined(
    roots: Sequence[Node], pieces: Pieces, cols: Node, stored: Stored, names: Names
) -> list[Node]:
    """The roots, with each reduction along the row made one over its pieces."""
    shares: dict[Node, Node] = {}
    new: dict[Node, Node] = {}
    rest = build.subtract(cols, build.multiply(build.index(pieces.dim), pieces.width))
    count = build.convert(build.apply("minimum", rest, pieces.width), REAL)
    names[count] = "piece_length"

    def rule(node: Node, args: list[Node]) -> Node:
        new[node] = build.rebuild(node, args)
        if node.op == "reduce":
            if follower := as_follower(node):
                leader, center = shares[follower.leader], new[follower.center]
                term = _recentered(node, follower, leader, center, count, stored)
            else:
                term = shares[node] = stored(node, node)
            new[node] = build.reduce(node.name, term, [pieces.dim])
        return new[node]

    rewritten = rewrite(roots, rule, names)
    return [rewritten[root] for root in roots]


def _recentered(
    total: Node, follower: Follower, leader: Node, center: Node, count: Node, stored: Stored
) -> Node:
    """A piece sums against its own maximum or mean, and is corrected once the row's is known."""
    if follower.weight:
        own = shift_of(follower.leader)
        power = raised(follower.power, build.subtract(follower.element, own))
        share = stored(
            total, build.reduce("sum", build.multiply(follower.weight, power), total.over)
        )
        return build.multiply(share, raised(follower.power, build.subtract(leader, center)))
    own = build.apply("divide", follower.leader, count)
    term = build.apply("square", build.subtract(follower.element, own))
    share = stored(total, build.reduce("sum", term, total.over))
    offset = build.subtract(build.apply("divide", leader, count), center)
    return build.add(share, build.multiply(count, build.apply("square", offset)))
