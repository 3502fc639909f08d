"""Turns a sum with an operand that each row picks, such as an expert's weight, into products.

Rows are sorted by what they pick. Each group is then cut into tiles of its own, which makes an
ordinary batch of products. The picked operand's gradient sums over a range of the sorted rows.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, REAL, Type
from nuvecgen.codegen.graph.node import BARRIERS, Node, dim_name, make, rewrite, walk
from nuvecgen.codegen.graph.placing import placed
from nuvecgen.codegen.graph.products import as_products, factors, is_linear_in, product
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.cutter import Cutter, with_values
from nuvecgen.codegen.schedule.indexing import at_positions, unflatten
from nuvecgen.codegen.schedule.products import inner_products
from nuvecgen.codegen.schedule.storage import is_costly_operand

_TILE_ROWS = (16, 64, 128)
_SPARE, _ZERO, _ONE, _TWO = map(build.integer, range(-1, 3))
_WORD = Type("int", "int32")
_PICK = build.index("group")
"""Stands for what a row picks, as if that were a dimension."""


def group_products(cutter: Cutter) -> None:
    groupings: dict[tuple[Node, str, frozenset[str]], _Groups] = {}

    def groups(position: Node, dim: str, rows: frozenset[str]) -> _Groups:
        if (position, dim, rows) not in groupings:
            groupings[position, dim, rows] = _Groups(cutter, position, dim, cutter.ordered(rows))
        return groupings[position, dim, rows]

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if node.op == "scatter" and not inner_products(node.args[0]):
            (dim, *others), position = node.into, node.args[1]
            term, rows = _with_rows_inlined(node)
            products = None if others or dim in term.dims else as_products(term, rows)
            if products and position.dims and position.dims <= {*rows}:
                own = groups(position, dim, frozenset(rows))
                return _with_each_product(products, rows, own.summed)
        elif grouped := _as_grouped(node):
            position, dim, products = grouped
            over, own = {*node.over} - position.dims, groups(position, dim, position.dims)
            total = _with_each_product(products, over, own.tiled)
            (total,) = build.substitute([total], {_PICK: position}, cutter.names)
            return build.reduce("sum", total, position.dims.intersection(node.over))
        return node

    new = rewrite((write.value for write in cutter.pending), rule, cutter.names)
    cutter.pending = with_values(cutter.pending, [new[write.value] for write in cutter.pending])


def grouped_rows(roots: Sequence[Node]) -> set[str]:
    return {dim for own in map(_as_grouped, walk(roots)) if own for dim in own[0].dims}


def _as_grouped(total: Node) -> tuple[Node, str, Node] | None:
    """The position that picks, the dimension that it picks from, and the sum as products."""
    if (total.op, total.name) != ("reduce", "sum") or as_products(total.args[0], total.over):
        return None
    for position, dim in () if inner_products(*total.args) else _picks(total):
        over = [own for own in total.over if own not in position.dims]
        products = as_products(_by_group(total.args[0], position, dim), over)
        if products and all(_is_grouped(own, position) for own in _products(products, over)):
            return position, dim, products
    return None


def _picks(total: Node) -> Iterator[tuple[Node, str]]:
    """The positions that a tensor gives for the reads of a sum's term, and their dimensions."""
    nodes = walk(total.args, lambda node: () if node.op in (*BARRIERS, "take") else node.args)
    takes = (node for node in nodes if node.op == "take")
    for dim, position in dict.fromkeys(
        at for take in takes for at in build.positions(take).items()
    ):
        if any(node.op == "input" and node.dims for node in walk([position])):
            yield position, dim


def _by_group(term: Node, position: Node, dim: str) -> Node:
    """Only where it is read at or tested for range, since all that are outside form one group."""
    tests = build.terms("and", build.in_range(position, dim))
    tests += map(build.negation, [*tests])

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "take" or node in tests:
            args = [_PICK if arg is position else arg for arg in args]
        return build.rebuild(node, args)

    return rewrite([term], rule, within=lambda node: node.op not in BARRIERS)[term]


def _products(total: Node, over: Collection[str]) -> list[Node]:
    return [n for n in nearest_barriers(total) if n.op == "product" and {*n.over} == {*over}]


def _is_grouped(node: Node, position: Node) -> bool:
    """One side is picked, and varies along the rows in no other way."""
    picked, other = (arg.dims for arg in _sides(node, position.dims))
    is_picked = _PICK.name in picked and picked.isdisjoint(position.dims)
    return is_picked and bool(picked - other - {_PICK.name}) and bool(other & position.dims)


def _sides(node: Node, rows: Collection[str]) -> list[Node]:
    """The picked operand, and the one that has the rows."""
    return sorted(node.args, key=lambda arg: not arg.dims.isdisjoint(rows))


def _with_each_product(total: Node, over: Collection[str], change: Callable[[Node], Node]) -> Node:
    return build.substitute([total], {own: change(own) for own in _products(total, over)})[0]


def _with_rows_inlined(scatter: Node) -> tuple[Node, tuple[str, ...]]:
    """Where a position serves a whole matrix of rows, its sum need not be stored on the way."""
    term, inner = scatter.args[0], nearest_barriers(scatter.args[0])
    if len(inner) != 1 or inner[0].op != "product" or inner[0].dims != term.dims:
        return term, scatter.over
    is_factor = inner[0] in factors(term, scatter.over) and is_linear_in(term, inner[0])
    if not is_factor or not term.dims.isdisjoint(inner[0].over):
        return term, scatter.over
    (inlined,) = build.substitute([term], {inner[0]: build.multiply(*inner[0].args)})
    return inlined, (*scatter.over, *inner[0].over)


class _Groups:
    """The rows in order of what they pick, and where each group starts among them."""

    def __init__(self, cutter: Cutter, position: Node, dim: str, rows: Sequence[str]) -> None:
        self.cutter, self.position, self.dim, self.rows = cutter, position, dim, rows
        self.total, size = cutter.count(rows), cutter.count([dim])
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
        picked, other = _sides(node, self.rows)
        (other,) = build.substitute([other], {_PICK: self.position}, self.cutter.names)
        (right,) = build.substitute([picked], {_PICK: group}, self.cutter.names)
        left = self._gathered(other, at, is_used)
        return placed(product(left, right, node.over), cover, at)

    @cached_property
    def _tiles(self) -> tuple[tuple[str, str], Node, dict[str, Node], Node]:
        """The cover, each tile's group, where each of its rows lies, and whether it has any."""
        cutter, (tiles, slots) = self.cutter, self._cover()
        tile, slot, height = build.index(tiles), build.index(slots), build.size(slots)

        def first_tile(start: Node, group: Node) -> Node:
            """That leaves room for a partial tile after each group, with no running sum."""
            return build.add(make("quotient", (start, height), INDEX), group)

        has_begun = build.apply(
            "less_equal", first_tile(self.starts, build.index(self.bounds)), tile
        )
        begun = build.reduce("sum", build.convert(has_begun, INDEX), [self.bounds])
        own = at_positions(self.key, self._positions(tile), cutter.names)
        group = self._table(
            build.where(self._are_few, own, build.subtract(begun, _ONE)), "tile_group"
        )
        start, end = self._range(group)
        skipped = build.multiply(build.subtract(tile, first_tile(start, group)), height)
        place = build.add(build.add(start, skipped), slot)
        is_filled = build.apply("less", place, end)
        row = build.where(is_filled, build.take(self.order, {self.sorted: place}), _SPARE)
        row = self._table(build.where(self._are_few, build.add(tile, slot), row), "tile_rows")

        at, exists = self._positions(row), build.apply("greater_equal", row, _ZERO)
        if len(self.rows) > 1:
            at[self.rows[0]] = build.where(exists, at[self.rows[0]], _SPARE)
        is_used = at_positions(exists, {slots: _ZERO})
        cutter.names |= {has_begun: "has_begun", begun: "groups_begun", place: "place"}
        cutter.names |= {is_filled: "is_filled", is_used: "has_rows"}
        cutter.names |= {position: dim_name(dim).lower() for dim, position in at.items()}
        return (tiles, slots), build.subtract(group, self.below), at, is_used

    @cached_property
    def _are_few(self) -> Node:
        """Rows that seldom share a group, as in decoding, each get a tile and are not sorted."""
        few = build.apply("maximum", _floor_divide(self.count, _TWO), _TWO)
        flag = make("flag", (build.apply("less_equal", self.total, few),), BOOL, name="few_rows")
        return flag if self.cutter.is_forward else build.FALSE

    def _cover(self) -> tuple[str, str]:
        cutter, height = self.cutter, build.integer(_TILE_ROWS[-1])
        for size in map(build.integer, reversed(_TILE_ROWS[:-1])):
            fits = build.apply("less_equal", self.total, build.multiply(size, self.count))
            height = build.where(fits, size, height)
        slots = cutter.new_dim(
            "slots", build.where(self._are_few, _ONE, height), before=self.rows[0]
        )
        count = build.add(_floor_divide(self.total, build.size(slots)), self.count)
        count = build.where(self._are_few, self.total, count)
        cutter.covers.add(slots)
        return cutter.new_dim("row_tiles", count, before=self.bounds), slots


def _floor_divide(a: Node, b: Node) -> Node:
    return build.apply("floor_divide", a, b)
