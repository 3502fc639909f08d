"""A sort as launches: each tile is sorted, and then runs are merged in pairs until one is left."""

from __future__ import annotations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Names, Node, make
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.host.tile_sizes import TILE_COLUMNS
from nuvecgen.codegen.schedule.plan import Doubling, Frame, Stage, Write

Pair = tuple[Buffer, Buffer]
"""The keys, and the position that each came from."""


def has_runs(width: Node) -> Node:
    return build.apply("greater", width, build.integer(TILE_COLUMNS))


def tiles(argsort: Node, frame: Frame, targets: Pair) -> Stage:
    (keys,), dim = argsort.args, argsort.name
    values = (
        make("sorted", (keys,), type, name=dim, into=(dim,), value=slot)
        for slot, type in enumerate((keys.type, INDEX))
    )
    return Stage("sort", "sort", frame, tuple(map(Write, targets, values)))


def merges(argsort: Node, frame: Frame, runs: Doubling, names: Names) -> Stage:
    """Each element finds its place by counting what precedes it in the other run of its pair."""
    (keys, merged_keys), (order, merged_order) = runs.swapped
    dim, run = argsort.name, runs.size
    key = build.tensor(keys.name, keys.dims, argsort.args[0].type)
    within = make("remainder", (build.index(dim), build.add(run, run)), INDEX)
    is_second = build.apply("greater_equal", within, run)
    first = build.subtract(build.index(dim), within)
    start = build.where(is_second, first, build.add(first, run))
    length = build.apply("minimum", run, build.subtract(runs.below, start))
    # An equal key precedes only from the first run, which keeps the sort stable.
    before = make("search", (key, start, length, is_second, run), INDEX, name=dim)
    own = build.where(is_second, build.subtract(build.index(dim), run), build.index(dim))
    at = {dim: build.add(own, before)}
    names |= {within: "within_pair", is_second: "is_second", first: "pair_start"}
    names |= {start: "other_start", length: "other_length", before: "before", at[dim]: "place"}
    writes = (
        Write(merged_keys, key, at=at),
        Write(merged_order, build.tensor(order.name, order.dims, INDEX), at=at),
    )
    return Stage("pointwise", "merge", frame, writes, has_runs(runs.below), doubling=runs)
