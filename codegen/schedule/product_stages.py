"""The launches for one set of products: tiles, and what serves better at some sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, rewrite, walk
from nuvecgen.codegen.schedule.plan import Frame, Pieces, Stage, Write
from nuvecgen.codegen.schedule.products import is_inner

Count = Callable[[Sequence[str]], Node]

_TILE = 128
_FEWEST_TILES, _FULL_TILES = 33, 256
_SHORTEST_SPLIT, _NARROWEST_PIECE = 4096, 512
_MOST_VECTORS, _SHORTEST_VECTOR = 2, 256


def plain_products(stage: Stage) -> list[Node]:
    """The stage's products, if it has nothing else to accumulate and stores only whole tiles."""
    found = [node for node in walk(write.value for write in stage.writes) if node.op in BARRIERS]
    is_plain = all(node.op == "product" and not is_inner(node) for node in found)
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


def by_rows(stage: Stage, tall: Node, names: Names) -> Stage:
    """Each element of the result as a row to be summed."""
    assert stage.contraction is not None

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "product":
            return build.reduce("sum", build.multiply(*args), node.over)
        return build.rebuild(node, args)

    new = rewrite((write.value for write in stage.writes), rule, names)
    writes = tuple(replace(write, value=new[write.value]) for write in stage.writes)
    frame = Frame(result_dims(stage), stage.contraction.depth)
    return Stage("loop", "vectors", frame, writes, tall=tall, is_matrix_vector=True)


def result_dims(stage: Stage) -> tuple[str, ...]:
    assert stage.contraction is not None
    return (*stage.contraction.batch, *stage.frame.rows, *stage.frame.cols)


def _tiles(stage: Stage, count: Count) -> Node:
    assert stage.contraction is not None
    total = count(stage.contraction.batch)
    for dims in (stage.frame.rows, stage.frame.cols):
        total = build.multiply(total, _ceil_divide(count(dims), build.integer(_TILE)))
    return total


def _ceil_divide(a: Node, b: Node) -> Node:
    return build.apply("floor_divide", build.add(a, build.subtract(b, build.integer(1))), b)


def is_small_and_deep(stage: Stage, count: Count) -> Node:
    """Too few tiles to fill the chip, each with a long sum."""
    assert stage.contraction is not None
    is_small = build.apply("less", _tiles(stage, count), build.integer(_FEWEST_TILES))
    depth = count(stage.contraction.depth)
    return build.all_of(
        [build.apply("greater_equal", depth, build.integer(_SHORTEST_SPLIT)), is_small]
    )


def piece_sizes(stage: Stage, pieces: Pieces, count: Count) -> list[Derived]:
    assert stage.contraction is not None
    depth, narrowest = count(stage.contraction.depth), build.integer(_NARROWEST_PIECE)
    work = build.multiply(depth, _tiles(stage, count))
    share = build.apply("floor_divide", work, build.integer(_FULL_TILES * _NARROWEST_PIECE))
    width = build.multiply(build.add(share, build.integer(1)), narrowest)
    return [
        Derived(pieces.width, width),
        Derived(build.size(pieces.dim), _ceil_divide(depth, pieces.width)),
    ]


def joined(stage: Stage, pieces: Pieces, shares: Sequence[Write], names: Names) -> Stage:
    """Adds up what each piece stored, and then finishes."""
    totals = {
        share.value: build.reduce(
            "sum",
            build.tensor(share.buffer.name, share.buffer.dims, share.value.type),
            [pieces.dim],
        )
        for share in shares
    }
    values = build.substitute([write.value for write in stage.writes], totals, names)
    writes = tuple(replace(w, value=value) for w, value in zip(stage.writes, values, strict=True))
    return Stage("loop", "join", Frame(result_dims(stage), (pieces.dim,)), writes, tall=build.TRUE)
