"""Constructors for nodes. They fold constants and drop no-ops, and never reorder arithmetic."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce as fold_left
from typing import Any

from nuvecgen.codegen.graph.dtypes import BOOL, COMPLEX, INDEX, REAL, Type, integer_range
from nuvecgen.codegen.graph.node import Names, Node, make, rewrite

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

MOST_TERMS = 24
"""The laws of logic compare all pairs of terms, so they are not tried on longer chains."""

_OPPOSITES = {"equal": "not_equal", "less": "greater_equal", "greater": "less_equal"}
_OPPOSITES |= {opposite: op for op, opposite in _OPPOSITES.items()}

# Only what IEEE 754 rounds exactly, so that every machine folds to the same bits.
_FOLDS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "mod": operator.mod,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "shift_left": lambda a, count: a << min(count, 64),
    "shift_right": operator.rshift,
    "negative": operator.neg,
    "abs": abs,
    "square": lambda x: x * x,
    "sqrt": math.sqrt,
    "maximum": lambda a, b: a if a > b or math.isnan(a) else b,
    "minimum": lambda a, b: a if a < b or math.isnan(a) else b,
}
_PYTHON_TYPES = {"bool": bool, "int": int, "float": float, "complex": complex, "text": str}
_PYTHON_TYPES["stored"] = int


def const(value: Any, type: Type) -> Node:
    return make("const", (), type, value=_PYTHON_TYPES[type.kind](value))


TRUE, FALSE = const(True, BOOL), const(False, BOOL)
ZERO = const(0, REAL)
FARTHEST = const(2**63 - 1, INDEX)


def zero_like(node: Node) -> Node:
    return const(0, node.type)


def integer(value: int) -> Node:
    return const(value, INDEX)


def is_const(node: Node, value: float) -> bool:
    return node.op == "const" and node.value == value


def param(name: str, type: Type) -> Node:
    return make("param", (), type, name=name)


def size(dim: str) -> Node:
    return make("size", (), INDEX, name=dim)


def count(dims: Iterable[str]) -> Node:
    """The number of elements along all of `dims`."""
    return fold_left(multiply, map(size, dims), integer(1))


def given(tensor: str) -> Node:
    return make("given", (), BOOL, name=tensor)


def flag(condition: Node) -> Node:
    """Marks a host condition as one that selects code, so that its unchosen side is free."""
    if condition.is_static:
        return condition
    if condition.op in ("and", "or", "not"):
        return rebuild(condition, [flag(arg) for arg in condition.args])
    return make("flag", (condition,), BOOL)


def tensor(name: str, dims: Iterable[str], type: Type) -> Node:
    return make("input", (), type, name=name, into=sorted(dims))


def seed(name: str, dims: Iterable[str], type: Type = REAL) -> Node:
    """A tangent or cotangent: a variable of a linear graph."""
    return make("seed", (), type, name=name, into=sorted(dims))


def index(dim: str) -> Node:
    return make("index", (), INDEX, name=dim, into=(dim,))


def apply(op: str, *args: Node, type: Type | None = None) -> Node:
    """An elementwise primitive of the registry, on operands of one type."""
    type = type or (BOOL if op in COMPARISONS else args[0].type)
    return _folded(op, args, type) or _shortened(op, args, type) or make(op, args, type)


def _folded(op: str, args: Sequence[Node], type: Type) -> Node | None:
    if op not in _FOLDS or any(arg.op != "const" for arg in args):
        return None
    if args[0].type == COMPLEX and op not in ("add", "subtract", "negative"):
        return None
    try:
        value = _FOLDS[op](*(arg.value for arg in args))
    except (ArithmeticError, ValueError):
        return None
    if type.kind == "int" and (type != INDEX or value not in integer_range("int64")):
        return None
    return const(value, type)


def _shortened(op: str, args: Sequence[Node], type: Type) -> Node | None:
    first, last = args[0], args[-1]
    if op in ("multiply", "divide") and is_const(last, 1):
        return first
    if op in ("add", "subtract", "bitwise_xor") and is_const(last, 0):
        return first
    if (op == "multiply" and is_const(first, 1)) or (op == "add" and is_const(first, 0)):
        return last
    if op == "multiply" and type == INDEX and (is_const(first, 0) or is_const(last, 0)):
        return integer(0)
    if op == "greater_equal" and is_const(last, 0) and (first.op, first.type) == ("convert", INDEX):
        return TRUE if first.args[0].type.name in ("uint8", "uint16", "uint32") else None
    if op == "negative" and first.op == "negative":
        return first.args[0]
    if op in ("add", "subtract") and last.op == "negative":
        return apply("subtract" if op == "add" else "add", first, last.args[0])
    if op == "add" and first.op == "negative":
        return apply("subtract", last, first.args[0])
    return None


def add(a: Node, b: Node) -> Node:
    return apply("add", a, b)


def subtract(a: Node, b: Node) -> Node:
    return apply("subtract", a, b)


def multiply(a: Node, b: Node) -> Node:
    return apply("multiply", a, b)


def ceil_divide(a: Node, b: Node) -> Node:
    return apply("floor_divide", add(a, subtract(b, integer(1))), b)


def negative(x: Node) -> Node:
    return apply("negative", x)


def negation(condition: Node) -> Node:
    if condition.op == "const":
        return const(not condition.value, BOOL)
    if condition.op == "not":
        return condition.args[0]
    # NaN fails both of an ordering and its opposite, so only integers have one.
    is_ordering = condition.op in _OPPOSITES and condition.args[0].type.kind == "int"
    if is_ordering or condition.op in ("equal", "not_equal"):
        return apply(_OPPOSITES[condition.op], *condition.args)
    return make("not", (condition,), BOOL)


def terms(op: str, condition: Node) -> list[Node]:
    """The operands of a chain of `and`, or of `or`. A very long chain counts as one."""
    if condition.op != op:
        return [] if condition is (TRUE if op == "and" else FALSE) else [condition]
    found, pending = [], [condition]
    while pending:
        if (node := pending.pop()).op == op:
            pending += node.args
        else:
            found.append(node)
        if len(found) + len(pending) > MOST_TERMS:
            return [condition]
    return found[::-1]


def _joined(op: str, conditions: Iterable[Node]) -> Node:
    neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
    unique = dict.fromkeys(term for condition in conditions for term in terms(op, condition))
    if decisive in unique or any(negation(term) in unique for term in unique):
        return decisive
    dual = "or" if op == "and" else "and"
    if len(unique) > MOST_TERMS or all(term.op != dual for term in unique):
        return _chained(op, unique) if unique else neutral
    parts = {term: {*terms(dual, term)} for term in unique}
    for term, own in parts.items():
        # In `a and (not a or b)`, the `not a` can never be what makes it true.
        for idle in terms(dual, term) if len(own) > 1 else ():
            opposite = negation(idle)
            if any(opposite in other and other - {opposite} < own for other in parts.values()):
                shorter = _joined(dual, (part for part in terms(dual, term) if part is not idle))
                return _joined(op, (shorter if other is term else other for other in unique))
    # `a and (a or b)` is `a`. Both laws also hold with the two words exchanged.
    kept: list[Node] = []
    for term, own in parts.items():
        if len(own) > 1 and any({*terms(op, part)} <= unique.keys() for part in own):
            continue
        if not any(other < own for other in parts.values()) and all(parts[k] != own for k in kept):
            kept.append(term)
    return _chained(op, kept)


def _chained(op: str, conditions: Iterable[Node]) -> Node:
    return fold_left(lambda a, b: make(op, (a, b), BOOL), conditions)


def all_of(conditions: Iterable[Node]) -> Node:
    return _joined("and", conditions)


def any_of(conditions: Iterable[Node]) -> Node:
    return _joined("or", conditions)


def in_range(position: Node, dim: str) -> Node:
    if position is index(dim):
        return TRUE
    if (position.op, position.name) == ("flatten", dim):
        return apply("greater_equal", position, integer(0))
    is_natural = TRUE if position.op == "index" else apply("greater_equal", position, integer(0))
    return all_of([is_natural, apply("less", position, size(dim))])


def clamped(position: Node, size: Node) -> Node:
    """A negative index counts from the end, and then it clamps."""
    if position.op == "index" and size.op == "size" and size.name == position.name:
        return position
    if position.op != "index":
        wrapped = where(apply("less", position, integer(0)), add(position, size), position)
        position = apply("maximum", wrapped, integer(0))
    return apply("minimum", position, subtract(size, integer(1)))


def unclamped(position: Node) -> Node:
    """What `clamped` was given, if it made this position."""
    for op, operand in (("minimum", 0), ("maximum", 0), ("where", 2)):
        position = position.args[operand] if position.op == op else position
    return position


def is_clamped(position: Node, dim: str) -> bool:
    return clamped(unclamped(position), size(dim)) is position


def where(condition: Node, a: Node, b: Node) -> Node:
    if condition.op == "not":
        return where(condition.args[0], b, a)
    if condition.op == "const":
        return a if condition.value else b
    a, b = _given_that(condition, a), _given_that(negation(condition), b)
    if a is b:
        return a
    # Logic evaluates both sides, and a static choice must not load the side that it leaves.
    if a.type == BOOL and (not condition.is_static or (a.is_static and b.is_static)):
        if a is TRUE or b is TRUE:
            return any_of([condition, b] if a is TRUE else [negation(condition), a])
        for holds, wide, narrow in ((condition, a, b), (negation(condition), b, a)):
            if {*terms("or", narrow)} < {*terms("or", wide)}:
                more = (term for term in terms("or", wide) if term not in terms("or", narrow))
                return any_of([narrow, all_of([holds, any_of(more)])])
        return any_of([all_of([condition, a]), all_of([negation(condition), b])])
    return make("where", (condition, a, b), a.type)


def _given_that(condition: Node, value: Node) -> Node:
    if value.op == "where" and value.args[0] is condition:
        return value.args[1]
    if value.op == "where" and value.args[0] is negation(condition):
        return value.args[2]
    return value


def convert(x: Node, type: Type) -> Node:
    if x.type == type:
        return x
    if x.type == BOOL:
        return where(x, const(1, type), const(0, type))
    if type == BOOL:
        return apply("not_equal", x, const(0, x.type))
    if COMPLEX in (type, x.type):
        return from_parts(convert(x, REAL), ZERO) if type == COMPLEX else convert(real(x), type)
    if x.op == "const" and x.type.kind == "int" and (type in (REAL, INDEX) or 0 <= x.value < 128):
        return const(x.value, type)
    if x.op == "where" and all(side.op == "const" for side in x.args[1:]):
        return where(x.args[0], convert(x.args[1], type), convert(x.args[2], type))
    return make("convert", (x,), type)


def from_parts(real: Node, imag: Node) -> Node:
    if real.op == imag.op == "const":
        return const(complex(real.value, imag.value), COMPLEX)
    return make("complex", (real, imag), COMPLEX)


def real(z: Node) -> Node:
    if z.op == "const":
        return const(z.value.real, REAL)
    if z.op == "conjugate":
        return real(z.args[0])
    return z.args[0] if z.op == "complex" else make("real", (z,), REAL)


def imag(z: Node) -> Node:
    if z.op == "const":
        return const(z.value.imag, REAL)
    return z.args[1] if z.op == "complex" else make("imag", (z,), REAL)


def is_real(z: Node) -> bool:
    """Whether a value is real, though its type may be complex."""
    return z.type != COMPLEX or is_const(imag(z), 0)


def conjugate(z: Node) -> Node:
    if is_real(z):
        return z
    if z.op == "const":
        return const(z.value.conjugate(), COMPLEX)
    return z.args[0] if z.op == "conjugate" else make("conjugate", (z,), COMPLEX)


OF_COMPLEX = {"real": real, "imag": imag, "conjugate": conjugate}


def rounded(x: Node, storage: str, mode: str | None = None) -> Node:
    """To nearest, unless `mode` is `toward_zero`, which takes an integer too.

    Where `storage` is complex, this rounds to the dtype of its parts.
    """
    if is_const(x, 0) and x.type.is_inexact:
        return x
    if x.type == COMPLEX:
        return from_parts(rounded(real(x), storage, mode), rounded(imag(x), storage, mode))
    return make("round", (x,), REAL, name=storage, value=mode)


def bitcast(x: Node, source: str, target: str, type: Type) -> Node:
    return make("bitcast", (x,), type, name=target, value=source)


def reduce(reduction: str, x: Node, over: Iterable[str]) -> Node:
    """Reduces over all of `over`, along which `x` is broadcast if it does not vary."""
    dims = sorted(over)
    if reduction == "sum" and dims and not x.dims.intersection(dims):
        total = multiply(x, convert(count(dims), x.type))
        # An empty sum is zero even if its term is NaN.
        is_filled = apply("greater", count(dims), integer(0))
        is_finite = x.op == "const" and cmath.isfinite(x.value)
        return total if is_finite else where(is_filled, total, const(0, x.type))
    return make("reduce", (x,), x.type, name=reduction, over=dims) if dims else x


def anywhere(condition: Node, over: Iterable[str]) -> Node:
    """`any`, as a float sum: it cannot wrap, and it fuses with the sums beside it."""
    return apply("greater", reduce("sum", convert(condition, REAL), over), ZERO)


def take(x: Node, at: Mapping[str, Node]) -> Node:
    """`x` at all positions at once. Out of range it is safe to read, and its value arbitrary."""
    dims = sorted(dim for dim in at if dim in x.dims and at[dim] is not index(dim))
    return make("take", (x, *(at[dim] for dim in dims)), x.type, over=dims) if dims else x


def scatter(updates: Node, over: Iterable[str], at: Mapping[str, Node]) -> Node:
    """The transpose of `take`. Updates that fall out of range are dropped."""
    into = sorted(at)
    args = (updates, *(at[dim] for dim in into))
    return make("scatter", args, updates.type, over=sorted(over), into=into)


def put(kind: str, base: Node, updates: Node, over: Iterable[str], at: Mapping[str, Node]) -> Node:
    """`base`, with each update that is in range set in place, or joined by the primitive `kind`."""
    into = sorted(at)
    args = (base, updates, *(at[dim] for dim in into))
    return make("put", args, base.type, name=kind, over=sorted(over), into=into)


def positions(node: Node) -> dict[str, Node]:
    """Where a `take` reads, or a `scatter` or a `put` writes."""
    dims = node.into or node.over
    return dict(zip(dims, node.args[-len(dims) :], strict=True))


def argsort(keys: Node, dim: str) -> Node:
    """The stable ascending order, with NaN last."""
    return make("argsort", (keys,), INDEX, name=dim, into=(dim,))


def limit(end: str, type: Type) -> Node:
    """The `lowest` or `highest` value of a type."""
    if type.kind == "int":
        return make("limit", (), type, name=end)
    return const(end == "highest" if type == BOOL else math.inf * (-1) ** (end == "lowest"), type)


def stack(dim: str, parts: Sequence[Node]) -> Node:
    return make("stack", parts, parts[0].type, name=dim, into=(dim,))


def recurrence(a: Node, b: Node, dim: str, reverse: Node) -> Node:
    """h = a * (previous h) + b along `dim`. The first h is b. `reverse` is a static condition."""
    return make("recurrence", (a, b, reverse), b.type, name=dim, into=(dim,))


def is_first(dim: str, reverse: Node) -> Node:
    start = where(reverse, subtract(size(dim), integer(1)), integer(0))
    return apply("equal", index(dim), start)


def step_back(dim: str, reverse: Node) -> Node:
    if reverse is FALSE:
        return subtract(index(dim), integer(1))
    return add(index(dim), where(reverse, integer(1), integer(-1)))


def previous(x: Node, dim: str, reverse: Node, first: Node) -> Node:
    """`x` one step earlier in the order of a scan, and `first` where the scan starts."""
    position = step_back(dim, reverse)
    return where(in_range(position, dim), take(x, {dim: position}), first)


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """`node` with other operands."""
    if tuple(args) == node.args:
        return node
    match node.op:
        case "where":
            return where(*args)
        case "and" | "or":
            return _joined(node.op, args)
        case "not":
            return negation(args[0])
        case "flag" if not node.name:
            return flag(args[0])
        case "convert":
            return convert(args[0], node.type)
        case "complex":
            return from_parts(*args)
        case "real" | "imag" | "conjugate":
            return OF_COMPLEX[node.op](args[0])
        case "reduce" if not node.into:
            return reduce(node.name, args[0], node.over)
        case "take":
            return take(args[0], dict(zip(node.over, args[1:], strict=True)))
        case "stack":
            return stack(node.name, args)
        case "scatter":
            return scatter(args[0], node.over, dict(zip(node.into, args[1:], strict=True)))
    if node.name or node.over or node.into or node.value is not None:
        details = {"name": node.name, "over": node.over, "into": node.into, "value": node.value}
        return make(node.op, args, node.type, **details)
    return apply(node.op, *args, type=node.type)


def substitute(
    roots: Sequence[Node], replacements: Mapping[Node, Node], names: Names | None = None
) -> list[Node]:
    new = rewrite(roots, lambda node, args: replacements.get(node) or rebuild(node, args), names)
    return [new[root] for root in roots]
