"""The launches for one set of products: tiles, and what serves better at some sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, rewrite, walk
from nuvecgen.codegen.graph.products import factors
from nuvecgen.codegen.schedule.followers import Follower, exponentials_in, raised, shift_of
from nuvecgen.codegen.schedule.plan import Contraction, Frame, Pieces, Stage, Write
from nuvecgen.codegen.schedule.products import is_inner

Count = Callable[[Sequence[str]], Node]

_TILE, _FULL_TILES = 128, 256
_MOST_VECTORS, _SHORTEST_VECTOR = 2, 256
_MOST_SHARES = 8
# The most tiles that are worth splitting, the shortest sum that is, and the narrowest piece. A step
# of attention is longer than one of a plain product, and its tiles cannot be made narrower.
_PLAIN, _CHAINED = (32, 4096, 512), (96, 512, 128)


def is_chained(stage: Stage) -> bool:
    return any(map(is_inner, walk(write.value for write in stage.writes)))


def _totals(*roots: Node) -> list[Node]:
    return [node for node in walk(roots) if node.op in BARRIERS and not is_inner(node)]


def plain_products(stage: Stage) -> list[Node]:
    """The stage's products, if it has nothing else to accumulate and stores only whole tiles."""
    found = _totals(*(write.value for write in stage.writes))
    is_plain = all(node.op == "product" for node in found) and not is_chained(stage)
    is_whole = not any(write.is_per_row(stage.frame) for write in stage.writes)
    return found if is_plain and is_whole else []


def is_few_vectors(stage: Stage, count: Count) -> Node:
    """A tile would be almost empty, and reading the matrix is all the work."""
    assert stage.contraction is not None
    rows, depth = count(stage.frame.rows), count(stage.contraction.depth)
    are_few = build.apply("less_equal", rows, build.integer(_MOST_VECTORS))
    return build.all_of(
        [are_few, build.apply("greater_equal", depth, build.integer(_SHORTEST_VECTOR))]
    )


def by_vectors(stage: Stage, tall: Node, names: Names) -> Stage:
    """A program takes one vector and some rows of the matrix, and sums without tensor cores."""
    assert stage.contraction is not None

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "product":
            return build.reduce("sum", build.multiply(*args), node.over)
        return build.rebuild(node, args)

    new = rewrite((write.value for write in stage.writes), rule, names)
    writes = tuple(replace(write, value=new[write.value]) for write in stage.writes)
    batch = (*stage.contraction.batch, *stage.frame.rows)
    tiles = Contraction(batch, (), stage.contraction.depth, is_by_vectors=True)
    frame = Frame(stage.frame.cols, ())
    return Stage("product", "vectors", frame, writes, tall=tall, contraction=tiles)


def result_dims(stage: Stage) -> tuple[str, ...]:
    assert stage.contraction is not None
    return (*stage.contraction.batch, *stage.frame.rows, *stage.frame.cols)


def _tiles(stage: Stage, count: Count) -> Node:
    assert stage.contraction is not None
    total = count(stage.contraction.batch)
    for dims in (stage.frame.rows, stage.frame.cols):
        total = build.multiply(total, build.ceil_divide(count(dims), build.integer(_TILE)))
    return total


def is_small_and_deep(stage: Stage, count: Count) -> Node:
    """Too few tiles to fill the chip, each with a long sum."""
    assert stage.contraction is not None
    most, shortest, _ = map(build.integer, _CHAINED if is_chained(stage) else _PLAIN)
    is_deep = build.apply("greater_equal", count(stage.contraction.depth), shortest)
    conditions = [is_deep, build.apply("less_equal", _tiles(stage, count), most)]
    if is_chained(stage):
        # Each piece stores all its rows, which costs too much unless they are few beside the depth.
        rows = build.multiply(count(stage.frame.rows), build.integer(2))
        conditions.append(build.apply("less_equal", rows, count(stage.contraction.depth)))
    if stage.frame.cols and any(write.is_per_row(stage.frame) for write in stage.writes):
        # The launch that joins the pieces stores a row's values from its first column.
        conditions.append(build.apply("greater", count(stage.frame.cols), build.integer(0)))
    return build.all_of(conditions)


def piece_sizes(stage: Stage, pieces: Pieces, count: Count) -> list[Derived]:
    assert stage.contraction is not None
    depth, narrowest = (
        count(stage.contraction.depth),
        (_CHAINED if is_chained(stage) else _PLAIN)[2],
    )
    work = build.multiply(depth, _tiles(stage, count))
    share = build.ceil_divide(work, build.integer(_FULL_TILES * narrowest))
    # A piece stores a tile of its rows, which should be small beside what it has read.
    is_tall = build.apply("greater", count(stage.frame.rows), build.integer(_TILE // 4))
    least = build.where(is_tall, build.integer(_PLAIN[2] // narrowest), build.integer(1))
    width = build.multiply(build.apply("maximum", share, least), build.integer(narrowest))
    return [
        Derived(pieces.width, width),
        Derived(build.size(pieces.dim), build.ceil_divide(depth, pieces.width)),
    ]


def followers(stage: Stage) -> dict[Node, Follower | None]:
    """Each sum of the stage, and the maximum that it follows, if one pass gives them all."""
    found: dict[Node, Follower | None] = {}
    for total in _totals(*(write.value for write in stage.writes)):
        follower = _follower(total, found) if _totals(*total.args) else None
        if _totals(*total.args) and not follower:
            return {}
        found[total] = follower
    return found if len(found) <= _MOST_SHARES and not stage.frame.other_cols else {}


def _follower(total: Node, earlier: Mapping[Node, Follower | None]) -> Follower | None:
    if total.op == "reduce" and total.name != "sum":
        return None
    parts = [factor for arg in total.args for factor in factors(arg, total.over)]
    for own in (own for arg in total.args for own in exponentials_in(arg, total.over)):
        rest = [factor for factor in parts if factor is not own.power]
        if own.leader in earlier and len(rest) == len(parts) - 1:
            return None if _totals(own.element, *rest) else own
    return None


def share_of(total: Node, follower: Follower | None, names: Names) -> Node:
    """What one piece stores: it takes exponentials against its own maximum."""
    if follower is None:
        return total
    power = raised(follower.power, build.subtract(follower.element, shift_of(follower.leader)))
    return build.substitute([total], {follower.power: power}, names)[0]


def joined(stage: Stage, pieces: Pieces, shares: Mapping[Node, Node], names: Names) -> Stage:
    """Combines what each piece stored, and then finishes."""
    new: dict[Node, Node] = {}
    led = followers(stage)

    def rule(node: Node, args: list[Node]) -> Node:
        new[node] = build.rebuild(node, args)
        if term := shares.get(node):
            if own := led[node]:
                gap = build.subtract(shares[own.leader], new[own.center])
                term = build.multiply(term, raised(own.power, gap))
            new[node] = build.reduce(node.name or "sum", term, [pieces.dim])
        return new[node]

    rewrite((write.value for write in stage.writes), rule, names)
    first = (build.apply("equal", build.index(dim), build.integer(0)) for dim in stage.frame.cols)
    is_first = build.all_of(first)

    def finished(write: Write) -> Write:
        only = build.all_of([write.only, is_first]) if write.is_per_row(stage.frame) else write.only
        return replace(write, value=new[write.value], only=only)

    frame = Frame(result_dims(stage), (pieces.dim,))
    return Stage("loop", "join", frame, tuple(map(finished, stage.writes)), tall=build.TRUE)
