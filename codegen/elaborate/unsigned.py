"""Integers of mixed dtypes meet in int64, which lacks the upper half of uint64.

Sums, products and bits come out the same either way. The operations here would not, and so they
are told which operands are *huge*: 2**64 more than their int64 says.
"""

from __future__ import annotations

from nuvecgen.codegen.elaborate.scope import Context, Value, combined
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, Type
from nuvecgen.codegen.graph.node import Node

_UNSIGNED = Type("int", "uint64")


def is_huge(x: Value, context: Context) -> Node:
    dtypes = context.top.choices(x.node.type.name) if x.kind == "int" else ()
    if "uint64" not in dtypes:
        return x.is_huge
    tests = {_has_sign(build.convert(x.node, INDEX)): "has_top_bit"}
    if len(dtypes) > 1:
        tests[build.apply("greater_equal", x.node, build.zero_like(x.node))] = "is_natural"
    huge = build.all_of(tests)
    for node, name in (tests | {huge: "is_huge"}).items():
        context.names.setdefault(node, name)
    return huge


def as_index(x: Value, context: Context) -> Node:
    """A huge position is past the end of every dimension, and not before its start."""
    return build.where(is_huge(x, context), build.FARTHEST, build.convert(x.node, INDEX))


def by_true_values(primitive: str, a: Value, b: Value) -> Value | None:
    """The result, if a huge operand would change it."""
    if a.is_huge is b.is_huge is build.FALSE:
        return None
    if primitive in build.COMPARISONS:
        holds = build.COMPARISONS[primitive]
        above, below = (build.const(holds(*pair), BOOL) for pair in ((1, 0), (0, 1)))
        return combined(_by_order(primitive, a, b, above, below), [a, b])
    if primitive in ("maximum", "fmax"):
        node, huge = _by_order(primitive, a, b, a.node, b.node), [a.is_huge, b.is_huge]
        return Value(node, a.dims | b.dims, is_huge=build.any_of(huge))
    if primitive in ("minimum", "fmin"):
        node, huge = _by_order(primitive, a, b, b.node, a.node), [a.is_huge, b.is_huge]
        return Value(node, a.dims | b.dims, is_huge=build.all_of(huge))
    if primitive in ("floor_divide", "mod"):
        quotient = _quotient(a, b)
        rest = build.subtract(a.node, build.multiply(quotient, b.node))
        return combined(rest if primitive == "mod" else quotient, [a, b])
    return None


def _has_sign(x: Node) -> Node:
    return build.apply("less", x, build.integer(0))


def _by_order(primitive: str, a: Value, b: Value, above: Node, below: Node) -> Node:
    """`above` where only `a` is huge, and `below` where only `b` is. Elsewhere int64 is right."""
    node = build.apply(primitive, a.node, b.node)
    for x, other, result in ((a, b, above), (b, a, below)):
        node = build.where(build.all_of([x.is_huge, build.negation(other.is_huge)]), result, node)
    return node


def _quotient(a: Value, b: Value) -> Node:
    """Divides the magnitudes, which uint64 holds, and rounds down."""
    signs = [build.all_of([_has_sign(x.node), build.negation(x.is_huge)]) for x in (a, b)]
    above, below = (
        build.convert(build.where(is_negative, build.negative(x.node), x.node), _UNSIGNED)
        for x, is_negative in zip((a, b), signs, strict=True)
    )
    whole = build.apply("floor_divide", above, below)
    is_inexact = build.apply("not_equal", build.multiply(whole, below), above)
    whole = build.convert(whole, INDEX)
    lowered = build.subtract(build.negative(whole), build.convert(is_inexact, INDEX))
    is_negative = build.apply("not_equal", *(build.convert(sign, INDEX) for sign in signs))
    is_divisor = build.apply("not_equal", b.node, build.integer(0))
    return build.where(build.all_of([is_negative, is_divisor]), lowered, whole)
