"""The calls that belong to the language itself: reductions, selection and casts."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from nuvecgen.codegen.elaborate import hints, indexing, lists, scans
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.cycles import read_previous
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Scope, Value, combined
from nuvecgen.codegen.elaborate.usage import at_least, check_usage, exactly, own_dims, widened
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, PARTS, REAL, TEXT, Type, itemsize
from nuvecgen.codegen.graph.node import Node, make

_WORD = Type("int", "uint32")
_ROUNDINGS = ("nearest_even", "toward_zero")


def _where(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "where(c, a, b)", exactly(3))
    condition = reader.value(call.args[0])
    if condition.kind != "bool":
        raise reader.error(call.args[0], f"Expected a condition, not {condition.kind}.")
    if condition.node.is_static:
        check_computable(condition.node, reader.expression.locate(call))
    result = reader.select(call, condition.node, [reader.value(side) for side in call.args[1:]])
    is_literal = result.is_literal and condition.is_literal
    return replace(result, dims=result.dims | condition.dims, is_literal=is_literal)


def _reduction(reader: Reader, call: ast.Call) -> Value:
    assert isinstance(call.func, ast.Name)
    name = call.func.id
    strays: list[ast.expr | ast.keyword] = [t for t in call.args[1:] if not reader.is_dims(t)]
    strays += call.keywords
    if strays or len(call.args) < 2:
        hint = hints.for_reduction(reader.scope, name, call)
        raise reader.error(strays[0] if strays else call, f"Expected a dimension. {hint}")
    x = reader.number(call.args[0])
    over = own_dims(reader, call.args[1:], x.dims)
    if not reader.scope.context.lists.isdisjoint(over):
        return lists.fold(reader, call, name, x, over)
    if name == "prod" and x.kind == "complex":
        return scans.complex_product(reader.scope, x, over)
    if name in ("max", "min"):
        (x,) = reader.promote(call, [x], ["bool", "int", "float"])

    if name == "any" or (name == "max" and x.kind == "bool"):
        node = build.anywhere(build.convert(x.node, BOOL), over)
    elif name == "all" or (name == "min" and x.kind == "bool"):
        node = build.negation(build.anywhere(build.negation(build.convert(x.node, BOOL)), over))
    elif name == "mean":
        (x,) = reader.promote(call, [x.as_term], ["float", "complex"])
        count = build.convert(reader.scope.size(over), x.node.type)
        node = build.apply("divide", build.reduce("sum", x.node, over), count)
    elif name in ("max", "min"):
        node = build.reduce(name, x.node, over)
    else:
        node = widened(x)
        # The derivative of a product scans, and a scan runs along one dimension.
        for dims in [over] if name == "sum" else [(dim,) for dim in reversed(over)]:
            node = build.reduce(name, node, dims)
    return Value(node, x.dims.difference(over), combined(node, [x]).storage)


def _index(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "index(N)", exactly(1))
    dims = reader.dims(call.args[0])
    return Value(reader.scope.index(dims), frozenset(dims))


def _size(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "size(...)", exactly(1))
    return Value(reader.scope.size(reader.dims(call.args[0])))


def _cast(reader: Reader, call: ast.Call) -> Value:
    keywords = check_usage(reader, call, "cast(x, T)", exactly(2), ["rounding"])
    x, (type, storage) = reader.number(call.args[0]), reader.dtype(call.args[1])
    is_truncated = _is_toward_zero(reader, keywords.get("rounding"))
    node = build.convert(x.node, type)
    part = PARTS.get(storage, storage)
    if not type.is_inexact or not part:
        return Value(node, x.dims, storage)
    nearest = node if part == "float64" else build.rounded(node, part)
    # An integer would be rounded to nearest on its way to the compute float.
    truncated = build.rounded(x.node if x.kind == "int" else node, part, "toward_zero")
    return Value(
        build.where(is_truncated, build.convert(truncated, type), nearest), x.dims, storage
    )


def _is_toward_zero(reader: Reader, tree: ast.expr | None) -> Node:
    if tree is None:
        return build.FALSE
    mode = reader.value(tree)
    if mode.kind != "text" or not {*(mode.options or [mode.node.value])} <= {*_ROUNDINGS}:
        raise reader.error(tree, f"Expected one of {', '.join(_ROUNDINGS)}.")
    return build.flag(build.apply("equal", mode.node, build.const("toward_zero", TEXT)))


def _bitcast(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "bitcast(x, T)", exactly(2))
    x, (type, target) = reader.number(call.args[0]), reader.dtype(call.args[1])
    source = x.node.type.name if x.kind == "int" else x.storage
    if not {x.kind, type.kind} <= {"int", "float"}:
        raise reader.error(call, "`bitcast` goes between integers and real floats.")
    if not source or not target:
        raise reader.error(call, "This float has no dtype yet. Give it one with `cast`.")
    context = reader.scope.context
    left, right = ({*map(itemsize, context.top.choices(side))} for side in (source, target))
    if not left & right:
        message = f"`bitcast` needs one width, and {source} and {target} differ. Use `cast` first."
        raise reader.error(call, message)
    if source != target and len(left | right) > 1:
        context.same_width[source, target] = None
    return Value(build.bitcast(x.node, source, target, type), x.dims, target)


def _is_float(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "is_float(x)", exactly(1))
    return Value(build.const(reader.number(call.args[0]).kind == "float", BOOL))


def _uniform(reader: Reader, call: ast.Call) -> Value:
    """The float32 values of `jax.random.uniform`, for the key that `seed` gives."""
    check_usage(reader, call, "uniform(seed, ...)", at_least(1))
    seed = reader.value(call.args[0])
    if seed.kind != "int":
        raise reader.error(call.args[0], f"A seed must be an integer, not {seed.kind}.")
    dims = [dim for tree in call.args[1:] for dim in reader.dims(tree)]
    if len({*dims}) < len(dims):
        raise reader.error(call, "A dimension is named twice.")
    key, counter = build.convert(seed.node, INDEX), reader.scope.index(dims)
    words = build.apply("threefry2x32", key, counter)
    reader.scope.context.draws.add(words)
    mixed = build.apply("bitwise_xor", words, build.apply("shift_right", words, build.integer(32)))
    mantissa = build.apply("shift_right", build.convert(mixed, _WORD), build.const(9, _WORD))
    node = build.multiply(build.convert(mantissa, REAL), build.const(2.0**-23, REAL))
    names = {words: "random_words", mixed: "random_word", mantissa: "mantissa", node: "random"}
    for step, name in names.items():
        reader.scope.context.names.setdefault(step, name)
    return Value(node, seed.dims.union(dims))


def _limit(reader: Reader, call: ast.Call) -> Value:
    end = ast.unparse(call.func)
    check_usage(reader, call, f"{end}(T)", exactly(1))
    type, _ = reader.dtype(call.args[0])
    if type.kind == "complex":
        raise reader.error(call.args[0], "Complex numbers have no order.")
    return Value(build.limit(end, type))


def _complex(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "complex(a, b)", exactly(2))
    parts = reader.promote(call, [reader.value(part) for part in call.args], ["float"])
    return combined(build.from_parts(*(part.node for part in parts)), parts)


def _of_complex(reader: Reader, call: ast.Call) -> Value:
    assert isinstance(call.func, ast.Name)
    name = call.func.id
    check_usage(reader, call, f"{name}(z)", exactly(1))
    z = reader.number(call.args[0])
    if z.kind != "complex":
        return replace(z, node=build.zero_like(z.node)) if name == "imag" else z
    return combined(build.OF_COMPLEX[name](z.node), [z])


def detached(node: Node) -> Node:
    is_active = node.type.is_inexact and not node.is_host
    return make("stop_gradient", (node,), node.type) if is_active else node


def _stop_gradient(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "stop_gradient(x)", exactly(1))
    x = reader.number(call.args[0])
    return replace(x, node=detached(x.node))


def _given(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "given(bias)", exactly(1))
    name = ast.unparse(call.args[0])
    if not any(t.name == name and t.default is not None for t in reader.scope.spec.inputs):
        raise reader.error(call.args[0], f"`{name}` is not an optional input.")
    return Value(reader.scope.presences.get(name, build.given(name)))


FORMS: dict[str, Callable[[Reader, ast.Call], Value]] = {
    **dict.fromkeys(hints.REDUCTIONS, _reduction),
    "where": _where,
    "index": _index,
    "size": _size,
    **indexing.FORMS,
    **lists.FORMS,
    **scans.FORMS,
    "previous": read_previous,
    "lowest": _limit,
    "highest": _limit,
    "uniform": _uniform,
    "cast": _cast,
    "bitcast": _bitcast,
    "is_float": _is_float,
    "complex": _complex,
    **dict.fromkeys(build.OF_COMPLEX, _of_complex),
    "stop_gradient": _stop_gradient,
    "given": _given,
}


def is_form(name: str) -> bool:
    return name in FORMS or name in scans.JOINING


def function_names(scope: Scope) -> set[str]:
    return {*FORMS, *scans.JOINING, *scope.context.library.names(scope.spec)}
