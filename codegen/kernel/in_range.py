"""Shows that a position which only grows along a tile stays in range, from its last value."""

from __future__ import annotations

from collections.abc import Mapping

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node

_SMALL = build.integer(2**31 - 1)
_ZERO = build.integer(0)


def holds_throughout(test: Node, counts: Mapping[str, Node]) -> Node | None:
    """A condition on the call under which a range check passes at every position that exists."""
    is_lower = test.op == "greater_equal" and build.is_const(test.args[1], 0)
    is_upper = test.op == "less" and test.args[1].is_host and test.args[1].type == INDEX
    conditions: list[Node] = []
    highest = _highest(test.args[0], counts, conditions) if is_lower or is_upper else None
    if highest and is_upper:
        conditions.append(build.apply("less", highest, test.args[1]))
    return highest and build.all_of(conditions)


def _highest(node: Node, counts: Mapping[str, Node], conditions: list[Node]) -> Node | None:
    """Its last value, in 64 bits. Under the `conditions` no step is negative or wraps around."""
    if node.type.name not in ("int32", "uint32", "int64", "uint64", INDEX.name):
        return None
    if node.op in ("index", "thinned"):
        count = counts.get(node.name)
        value = count and build.subtract(count, build.integer(1))
    elif node.is_host:
        value = build.convert(node, INDEX)
        conditions.append(build.apply("greater_equal", value, _ZERO))
    elif node.op == "convert":
        return _highest(node.args[0], counts, conditions)
    elif node.op in ("add", "multiply") or (
        node.op in ("shift_right", "floor_divide") and node.args[1].is_host
    ):
        left, right = (_highest(arg, counts, conditions) for arg in node.args)
        value = left and right and build.apply(node.op, left, right)
    else:
        return None
    if value and node.op not in ("shift_right", "floor_divide"):
        conditions.append(build.apply("less_equal", value, _SMALL))
    return value
