"""Integers of mixed dtypes meet in int64, which lacks the upper half of uint64.

Sums, products and bits come out the same either way. The operations here would not, and so they
are told which operands are *huge*: 2**64 more than their int64 says.
"""

from __future__ import annotations

from nuvecgen.codegen.elaborate.scope import Value, combined
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX, Type
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.spec.model import Spec

_UNSIGNED = Type("int", "uint64")
_EXTREMES = {"maximum": "greater", "fmax": "greater", "minimum": "less", "fmin": "less"}


def is_huge(x: Value, top: Spec) -> Node:
    dtypes = top.choices(x.node.type.name) if x.kind == "int" else ()
    if "uint64" not in dtypes:
        return x.is_huge
    is_natural = build.apply("greater_equal", x.node, build.zero_like(x.node))
    return build.all_of(
        [_has_sign(build.convert(x.node, INDEX)), *[is_natural] * (len(dtypes) > 1)]
    )


def as_index(x: Value, top: Spec) -> Node:
    """Past the end of every dimension, and not before its start."""
    return build.where(is_huge(x, top), build.integer(2**63 - 1), build.convert(x.node, INDEX))


def by_true_values(primitive: str, a: Value, b: Value) -> Value | None:
    """The result, if a huge operand would change it."""
    if a.is_huge is b.is_huge is build.FALSE:
        return None
    if primitive in build.COMPARISONS:
        return combined(_compared(primitive, a, b), [a, b])
    if primitive in _EXTREMES:
        is_first = _compared(_EXTREMES[primitive], a, b)
        node, huge = build.where(is_first, a.node, b.node), (a.is_huge, b.is_huge)
        return Value(node, a.dims | b.dims, is_huge=build.where(is_first, *huge))
    if primitive in ("floor_divide", "mod"):
        quotient = _quotient(a, b)
        rest = build.subtract(a.node, build.multiply(quotient, b.node))
        return combined(rest if primitive == "mod" else quotient, [a, b])
    return None


def _has_sign(x: Node) -> Node:
    return build.apply("less", x, build.integer(0))


def _compared(comparison: str, a: Value, b: Value) -> Node:
    halves = [build.convert(x.is_huge, INDEX) for x in (a, b)]
    within, across = build.apply(comparison, a.node, b.node), build.apply(comparison, *halves)
    return build.where(build.apply("equal", *halves), within, across)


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
