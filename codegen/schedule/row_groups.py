"""Sorts rows by what they pick, and cuts each group into tiles of its own.

That makes a picked operand's product an ordinary batch of products, and its gradient a sum over a
range of the sorted rows.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Node, dim_name, make
from nuvecgen.codegen.graph.placing import placed
from nuvecgen.codegen.graph.products import product
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.indexing import at_positions, unflatten
from nuvecgen.codegen.schedule.storage import is_costly_operand

_TILE_ROWS = (16, 64, 128)
_SPARE, _ZERO, _ONE, _TWO = map(build.integer, range(-1, 3))
_WORD = Type("int", "int32")
PICK = build.index("group")
"""Stands for what a row picks, as if that were a dimension."""


def sides(node: Node, picking: Collection[str]) -> list[Node]:
    """A product's picked operand, and the one that has the rows."""
    return sorted(
        node.args, key=lambda arg: (PICK.name not in arg.dims, len(arg.dims & {*picking}))
    )


class Groups:
    """The rows in order of what they pick, and where each group starts among them."""

    def __init__(self, cutter: Cutter, position: Node, dim: str, dims: frozenset[str]) -> None:
        picking, served = cutter.ordered(dims & position.dims), cutter.ordered(dims - position.dims)
        rows = (*picking, *served)
        self.cutter, self.position, self.dim, self.rows = cutter, position, dim, rows
        self.total, size = cutter.count(rows), cutter.count([dim])
        self.picks, self.run = cutter.count(picking), cutter.count(served)
        """How many positions there are, and how many rows in a row each serves."""
        # Positions below the dimension are one more group, and so are those above it.
        is_inside = build.clamped(build.unclamped(position), size) is position
        self.below = build.integer(not is_inside)
        self.count = build.add(size, build.integer(2 * (not is_inside)))
        if not is_inside:
            lowest = build.apply("maximum", position, build.integer(-1))
            position = build.add(build.apply("minimum", lowest, size), _ONE)
        self.key = position
        self.sorted = cutter.new_dim("pairs", self.total, before=rows[0])
        cutter.covers.add(self.sorted)
        self.bounds = cutter.new_dim("bounds", build.add(self.count, _ONE), before=self.sorted)
        cutter.slight.add(self.bounds)
        key = at_positions(position, self._positions(build.index(self.sorted)), cutter.names)
        is_earlier = build.apply("less", key, build.index(self.bounds))
        self.order = build.argsort(key, self.sorted)
        earlier = build.reduce("sum", build.convert(is_earlier, INDEX), [self.sorted])
        self.starts = self._table(earlier, "group_starts")
        cutter.names |= {key: "group", self.order: "sorted_rows", earlier: "earlier_rows"}

    def _table(self, positions: Node, name: str) -> Node:
        """In 32 bits, so that no kernel has to ask whether a sum of them wraps."""
        table = make("table", (build.convert(positions, _WORD),), _WORD)
        self.cutter.names[table] = name
        return build.convert(table, INDEX)

    def _positions(self, row: Node) -> dict[str, Node]:
        return unflatten(row, self.rows, self.cutter.count)

    def _range(self, group: Node) -> tuple[Node, Node]:
        start, end = (
            at_positions(self.starts, {self.bounds: own}) for own in (group, build.add(group, _ONE))
        )
        self.cutter.names |= {start: "group_start", end: "group_end"}
        return start, end

    def _gathered(self, operand: Node, at: Mapping[str, Node], exists: Node) -> Node:
        if is_costly_operand(operand):
            operand = make("stored", (operand,), REAL, name="operand")
        return build.where(exists, at_positions(operand, at, self.cutter.names), build.ZERO)

    def summed(self, node: Node) -> Node:
        """A product over the rows, for each group apart."""
        start, end = self._range(build.add(build.index(self.dim), self.below))
        place = build.index(self.sorted)
        is_own = build.all_of(
            [build.apply("greater_equal", place, start), build.apply("less", place, end)]
        )
        self.cutter.names[is_own] = "is_in_group"
        left, right = (
            self._gathered(own, self._positions(self.order), is_own) for own in node.args
        )
        return product(left, right, [self.sorted])

    def tiled(self, node: Node) -> Node:
        """A product with a picked operand, a tile of one group's rows at a time."""
        cover, group, at, is_used = self._tiles
        picked, other = sides(node, self.position.dims)
        (other,) = build.substitute([other], {PICK: self.position}, self.cutter.names)
        (right,) = build.substitute([picked], {PICK: group}, self.cutter.names)
        left = self._gathered(other, at, is_used)
        return placed(product(left, right, node.over), cover, at)

    @cached_property
    def _tiles(self) -> tuple[tuple[str, str], Node, dict[str, Node], Node]:
        """The cover, each tile's group, where each of its rows lies, and whether it has any."""
        names, (tiles, slots) = self.cutter.names, self._cover()
        tile, slot, height = build.index(tiles), build.index(slots), build.size(slots)
        sorted_group, sorted_row = self._sorted_rows(tile, slot, height)
        first, is_own = self._unsorted_rows(tile, slot, height)
        own_group = at_positions(self.key, self._positions(first), names)
        own_row = build.where(is_own, build.add(first, slot), _SPARE)
        has_rows = at_positions(build.apply("greater_equal", sorted_row, _ZERO), {slots: _ZERO})
        choices = (own_group, sorted_group), (own_row, sorted_row), (build.TRUE, has_rows)
        group, row, is_used = (build.where(self._is_unsorted, *pair) for pair in choices)

        at = self._positions(row)
        if len(self.rows) > 1:
            exists = build.apply("greater_equal", row, _ZERO)
            at = self._positions(build.apply("maximum", row, _ZERO))
            at[self.rows[0]] = build.where(exists, at[self.rows[0]], _SPARE)
        names |= {group: "group", own_group: "own_group", row: "own_row", has_rows: "has_rows"}
        names |= {position: dim_name(dim).lower() for dim, position in at.items()}
        return (tiles, slots), build.subtract(group, self.below), at, is_used

    def _sorted_rows(self, tile: Node, slot: Node, height: Node) -> tuple[Node, Node]:
        """The tables of each tile's group, and of its rows."""

        def first_tile(start: Node, group: Node) -> Node:
            """That leaves room for a partial tile after each group, with no running sum."""
            return build.add(make("quotient", (start, height), INDEX), group)

        firsts = first_tile(self.starts, build.index(self.bounds))
        has_begun = build.apply("less_equal", firsts, tile)
        begun = build.reduce("sum", build.convert(has_begun, INDEX), [self.bounds])
        group = self._table(build.subtract(begun, _ONE), "tile_group")
        start, end = self._range(group)
        skipped = build.multiply(build.subtract(tile, first_tile(start, group)), height)
        place = build.add(build.add(start, skipped), slot)
        is_filled = build.apply("less", place, end)
        row = build.where(is_filled, build.take(self.order, {self.sorted: place}), _SPARE)
        names = {has_begun: "has_begun", begun: "groups_begun", place: "place"}
        self.cutter.names |= names | {is_filled: "is_filled"}
        return group, self._table(row, "tile_rows")

    def _unsorted_rows(self, tile: Node, slot: Node, height: Node) -> tuple[Node, Node]:
        """Where each position has its own tiles: a tile's first row, and which slots are filled."""
        if self.run is _ONE:
            return tile, build.TRUE
        parts = build.ceil_divide(self.run, height)
        pick, part = (make(op, (tile, parts), INDEX) for op in ("quotient", "remainder"))
        skipped = build.multiply(part, height)
        first = build.add(build.multiply(pick, self.run), skipped)
        return first, build.apply("less", build.add(skipped, slot), self.run)

    @cached_property
    def _is_unsorted(self) -> Node:
        """Sorting gains nothing where positions seldom share a group, as in decoding, or where
        each fills tiles of its own."""
        few = build.apply("maximum", _floor_divide(self.count, _TWO), _TWO)
        are_few = (
            build.apply("less_equal", self.picks, few) if self.cutter.is_forward else build.FALSE
        )
        is_long = build.apply("greater_equal", self.run, build.integer(_TILE_ROWS[1]))
        either = build.any_of([are_few, is_long])
        return either if either.op == "const" else make("flag", (either,), BOOL, name="unsorted")

    def _cover(self) -> tuple[str, str]:
        cutter, height = self.cutter, build.integer(_TILE_ROWS[-1])
        own = build.apply("minimum", build.apply("maximum", self.run, _ONE), height)
        for size in map(build.integer, reversed(_TILE_ROWS[:-1])):
            fits = build.apply("less_equal", self.total, build.multiply(size, self.count))
            height = build.where(fits, size, height)
        height = build.where(self._is_unsorted, own, height)
        slots = cutter.new_dim("slots", height, before=self.rows[0])
        cutter.covers.add(slots)
        parts = _ONE if self.run is _ONE else build.ceil_divide(self.run, build.size(slots))
        count = build.add(_floor_divide(self.total, build.size(slots)), self.count)
        count = build.where(self._is_unsorted, build.multiply(self.picks, parts), count)
        return cutter.new_dim("row_tiles", count, before=self.bounds), slots


def _floor_divide(a: Node, b: Node) -> Node:
    return build.apply("floor_divide", a, b)
