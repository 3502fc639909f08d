"""Rewrites the scatters that take a maximum or a minimum into those that atomics can do."""

from __future__ import annotations

from collections.abc import Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, rewrite

_WORD = Type("int", "int32")
_WORDS = build.integer(2**32)


def with_simple_atomics(roots: Sequence[Node], names: Names) -> list[Node]:
    """Afterwards a `put` sets, joins the bits of int64, or keeps the largest float or int32."""

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if node.op != "put" or node.name == "set":
            return node
        base, updates = node.args[:2]
        if node.name.startswith("bitwise_"):
            wide = (build.convert(operand, INDEX) for operand in (base, updates))
            return build.convert(_put(node, node.name, *wide), node.type)
        if node.name == "maximum":
            return _largest(node, base, updates)
        return _mirrored(_largest(node, _mirrored(base), _mirrored(updates)))

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]


def _put(like: Node, kind: str, *operands: Node) -> Node:
    return build.put(kind, operands[0], operands[1], like.over, build.positions(like))


def _mirrored(x: Node) -> Node:
    return build.apply("negative" if x.type == REAL else "invert", x)


def _largest(like: Node, base: Node, updates: Node) -> Node:
    if like.type == REAL:
        # Atomics compare the bits, among which only a NaN with no sign is the largest.
        is_nan = build.apply("not_equal", base, base)
        nan = build.const(float("nan"), REAL)
        return _put(like, "maximum", build.where(is_nan, nan, base), updates)

    if like.type == _WORD:
        return _put(like, "maximum", base, updates)

    # Metal's atomics are 32-bit, so the upper halves compete first, and then the winners' lower.
    lowest = build.convert(build.limit("lowest", like.type), INDEX)
    bias = build.subtract(build.limit("lowest", INDEX), lowest)
    keys = [build.add(build.convert(operand, INDEX), bias) for operand in (base, updates)]
    highs = [build.convert(build.apply("floor_divide", key, _WORDS), _WORD) for key in keys]
    high = _put(like, "maximum", *highs)
    half, loser = build.integer(2**31), build.limit("lowest", _WORD)
    lows = (
        build.where(
            build.apply("equal", own, best),
            build.convert(build.subtract(build.apply("mod", key, _WORDS), half), _WORD),
            loser,
        )
        for key, own, best in zip(
            keys, highs, (high, build.take(high, build.positions(like))), strict=True
        )
    )
    low = build.add(build.convert(_put(like, "maximum", *lows), INDEX), half)
    key = build.add(build.multiply(build.convert(high, INDEX), _WORDS), low)
    return build.convert(build.subtract(key, bias), like.type)
