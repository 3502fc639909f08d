"""Evaluates the expressions of a manifest."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from nuvecgen.codegen.host.groups import _pick
from nuvecgen.codegen.host.symbols import lifted

Json = Any
Leaves = Mapping[str, Callable[..., Any]]

OPERATORS: Leaves = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "ceil_divide": lambda a, b: -(-a // b),
    "mod": operator.mod,
    "pow": operator.pow,
    "square": lambda a: a * a,
    "negative": operator.neg,
    "maximum": max,
    "minimum": min,
    "abs": abs,
    "truncate": int,
    "next_power_of_two": lambda a: 1 << (max(a, 1) - 1).bit_length(),
    "sqrt": math.sqrt,
    "rsqrt": lambda a: 1 / math.sqrt(a),
    "exp": math.exp,
    "log": math.log,
    "log2": math.log2,
    "floor": math.floor,
    "ceil": math.ceil,
    "isinf": math.isinf,
    "isnan": math.isnan,
    "float": float,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "not": operator.not_,
    "pick": _pick,
}

_OF_SYMBOLS = {
    op: function if getattr(function, "__module__", "") == "_operator" else lifted(function)
    for op, function in OPERATORS.items()
} | {"pick": _pick}

OVER_LISTS: Leaves = {
    "list": tuple,
    "all_of": all,
    "sum_of": sum,
    "prod_of": math.prod,
    "max_of": lambda terms: max(terms, default=-(2**63)),
    "min_of": lambda terms: min(terms, default=2**63 - 1),
}


def evaluate(expression: Json, leaves: Leaves) -> Any:
    """`leaves` has the operators that look a name up, such as `size` and `param`."""
    if not isinstance(expression, list):
        return expression
    op, *operands = expression
    if op in leaves:
        return leaves[op](*operands)
    if op in OVER_LISTS:
        rank, term = operands
        entries = range(leaves["size"](rank))
        return OVER_LISTS[op](evaluate(term, _at_entry(leaves, rank, at)) for at in entries)
    values = (evaluate(operand, leaves) for operand in operands)
    if op == "where":
        return evaluate(operands[1 if next(values) else 2], leaves)
    if op in ("and", "or"):
        return (all if op == "and" else any)(values)
    return _OF_SYMBOLS[op](*values)


def _at_entry(leaves: Leaves, rank: str, position: int) -> Leaves:
    return {**leaves, "entry": lambda dim: position if dim == rank else leaves["entry"](dim)}
