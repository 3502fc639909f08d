"""Shows that a position which only grows along a tile stays in range, from its last value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Node, make, walk

_WIDE = ("int32", "uint32", "int64", "uint64", INDEX.name)
_LARGEST, _LONGEST_SHIFT = 2**31 - 1, 31


def holds_throughout(test: Node, counts: Mapping[str, Node]) -> Node | None:
    """A condition on the call under which a range check passes at every position that exists."""
    is_lower = test.op == "greater_equal" and build.is_const(test.args[1], 0)
    is_upper = test.op == "less" and test.args[1].op in ("size", "const")
    bounds = _Bounds(counts)
    highest = bounds.exact(test.args[0]) if is_lower or is_upper else None
    if highest and is_upper:
        bounds.conditions.append(build.apply("less", highest, build.convert(test.args[1], INDEX)))
    return highest and build.all_of(bounds.conditions)


def as_one_flag(conditions: Iterable[tuple[Node, Node]]) -> Node:
    """The host tests them all, each where its static condition holds."""
    grouped: dict[Node, list[Node]] = {}
    for when, holds in conditions:
        # A flag with no operand is set by the tiling or the launch, after this one.
        terms = build.terms("and", when)
        known = (t for t in terms if all(n.args or n.op != "flag" for n in walk([t])))
        grouped.setdefault(build.all_of(known), []).append(holds)
    whole = build.all_of(
        build.any_of([build.negation(when), build.all_of(own)]) for when, own in grouped.items()
    )
    return whole if whole.op == "const" else make("flag", (whole,), BOOL, name="all_in_range")


class _Bounds:
    """Last values, as the host computes them. Under `conditions` the kernel has the same."""

    def __init__(self, counts: Mapping[str, Node]) -> None:
        self.counts, self.conditions = counts, list[Node]()

    def exact(self, node: Node, most: int = _LARGEST) -> Node | None:
        value = self._wrapped(node)
        if value and not (value.op == "floor_divide" and most == _LARGEST):
            self.conditions.append(build.apply("less_equal", value, build.integer(most)))
        return value

    def _wrapped(self, node: Node) -> Node | None:
        """Sums and products may wrap around on the way, if the result is small."""
        if node.type.name not in _WIDE:
            return None
        if node.op in ("index", "thinned"):
            count = self.counts.get(node.name)
            return count and build.subtract(count, build.integer(1))
        if node.op == "convert":
            return self._wrapped(node.args[0])
        if node.op in ("const", "param", "size"):
            return self._at_least(build.convert(node, INDEX), 0)
        if node.op in ("add", "multiply"):
            left, right = map(self._wrapped, node.args)
            return left and right and build.apply(node.op, left, right)
        if node.op in ("shift_right", "floor_divide") and node.args[1].is_host:
            whole, divisor = self.exact(node.args[0]), self._divisor(node)
            return whole and divisor and build.apply("floor_divide", whole, divisor)
        return None

    def _divisor(self, node: Node) -> Node | None:
        if node.op == "floor_divide":
            divisor = self.exact(node.args[1])
            return divisor and self._at_least(divisor, 1)
        shift = self.exact(node.args[1], _LONGEST_SHIFT)
        if shift and shift.op == "const":
            return build.integer(2**shift.value) if 0 <= shift.value <= _LONGEST_SHIFT else None
        return shift and build.apply("pow", build.integer(2), shift)

    def _at_least(self, value: Node, least: int) -> Node:
        if value.op != "size" or least:
            self.conditions.append(build.apply("greater_equal", value, build.integer(least)))
        return value
