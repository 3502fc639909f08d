"""The forms that move elements: taking, putting, stacking and joining."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from nuvecgen.codegen.elaborate import lists, unsigned
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Scope, Value, combined, describe
from nuvecgen.codegen.elaborate.usage import (
    at_least,
    check_usage,
    dimension_keyword,
    exactly,
    one_dim,
    own_dims,
    widened,
)
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.spec import limits

_COMBINED = {
    "set": ("bool", "int", "float", "complex"),
    "add": ("int", "float", "complex"),
    **dict.fromkeys(("maximum", "minimum"), ("bool", "int", "float")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ("bool", "int")),
}
"""What atomics can do, and on which kinds."""


def _locate(
    reader: Reader, keyword: ast.keyword, *, clamps: bool
) -> tuple[dict[str, Node], frozenset[str], Node]:
    """A keyword's positions, their dimensions, and whether the index as written is in range."""
    scope, along = reader.scope, reader.dims(dimension_keyword(keyword))
    index = reader.value(keyword.value)
    if index.kind != "int":
        raise reader.error(keyword.value, f"An index must be an integer, not {index.kind}.")
    wide = unsigned.as_index(index, scope.context) if clamps else build.convert(index.node, INDEX)
    index = replace(index, node=wide)
    if located := lists.locate(scope, along, index, clamps=clamps):
        return located
    position, size = index.node, scope.size(along)
    inside = [build.apply("greater_equal", position, build.integer(0))]
    inside.append(build.apply("less", position, size))
    clamps &= not _is_renaming(scope, position, along)
    at = scope.unflatten(build.clamped(position, size) if clamps else position, along)
    return at, index.dims, build.all_of(inside)


def _is_renaming(scope: Scope, position: Node, along: Sequence[str]) -> bool:
    """Whether it is the index of another dimension, which `sizes` makes as long."""
    sizes, (dim, *others) = scope.context.sizes, along or [""]
    pairs = ((position.name, dim), (dim, position.name))
    is_as_long = any(sizes.get(one) is build.size(other) for one, other in pairs)
    return position.op == "index" and not others and is_as_long


def _require_a_place(scope: Scope, along: Collection[str], dims: frozenset[str], use: str) -> None:
    """An empty dimension has no position to clamp to. A rule serves whatever `forward` accepts."""
    if not dims.issuperset(along) and not scope.is_rule:
        is_filled = build.apply("greater", scope.size([*along]), build.integer(0))
        is_unused = build.apply("equal", scope.size(sorted(dims)), build.integer(0))
        text = f"{' * '.join(along)} > 0, to {use} it"
        scope.context.require(build.any_of([is_filled, is_unused]), text)


def _take(reader: Reader, call: ast.Call) -> Value:
    usage = "take(x, N=i)"
    fill = check_usage(reader, call, usage, exactly(1), None).get("fill")
    keywords = [keyword for keyword in call.keywords if keyword.arg != "fill"]
    if not keywords:
        raise reader.error(call, f"Name a dimension and its index, as in `{usage}`.")
    scope, x = reader.scope, reader.number(call.args[0])
    taken = own_dims(reader, [dimension_keyword(keyword) for keyword in keywords], x.dims)

    at: dict[str, Node] = {}
    dims, inside = x.dims.difference(taken), list[Node]()
    for keyword in keywords:
        own, brought, is_inside = _locate(reader, keyword, clamps=fill is None)
        at, dims, inside = at | own, dims | brought, [*inside, is_inside]
    result = Value(lists.take(reader, call, x.node, at), dims, x.storage)
    if not scope.is_rule:
        scope.context.takes.setdefault(result.node, f"`{ast.unparse(call)}` in `{scope.spec.name}`")

    if fill is None:
        _require_a_place(scope, taken, dims, "take from")
        return result
    other = reader.value(fill)
    if x.kind == "bool" and other.is_literal and other.node.value in (0, 1):
        other = Value(build.const(other.node.value, BOOL))
    result, other = reader.promote(call, [result, other])
    return combined(build.where(build.all_of(inside), result.node, other.node), [result, other])


def _targets(
    reader: Reader, call: ast.Call, usage: str, updates: Value, first: int
) -> tuple[dict[str, Node], tuple[str, ...], frozenset[str]]:
    """Where the updates go, the dimensions that they are spread over, and the result's."""
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    keywords = [keyword for keyword in call.keywords if keyword.arg not in ("combine", "drop")]
    if not keywords:
        raise reader.error(call, f"Name a dimension and its index, as in `{usage}`.")
    drops = (
        reader.condition(options["drop"], "where(c, i, -1)") if "drop" in options else build.FALSE
    )
    if drops.op != "const":
        raise reader.error(options["drop"], "Write `drop=True` or `drop=False`.")
    at: dict[str, Node] = {}
    dims = updates.dims
    for keyword in keywords:
        own, brought, inside = _locate(reader, keyword, clamps=not drops.value)
        if drops.value and len(own) > 1:
            own = {dim: build.where(inside, place, build.integer(-1)) for dim, place in own.items()}
        at, dims = at | own, dims | brought
    over = own_dims(reader, call.args[first:], dims)
    if kept := dims.difference(over).intersection(at):
        raise reader.error(call, f"The updates have {describe(kept)} already. Go over it too.")
    if not drops.value:
        _require_a_place(reader.scope, at, dims, "put into")
    return at, over, dims.difference(over).union(at)


def _scatter_add(reader: Reader, call: ast.Call) -> Value:
    usage = "scatter_add(u, R, N=i)"
    if "combine" in check_usage(reader, call, usage, at_least(1), None):
        raise reader.error(call, "For another `combine`, write `put(x, u, R, N=i, combine=f)`.")
    updates = reader.number(call.args[0])
    at, over, dims = _targets(reader, call, usage, updates, 1)
    return Value(build.scatter(widened(updates), over, at), dims, updates.storage)


def _put(reader: Reader, call: ast.Call) -> Value:
    usage = "put(x, u, R, N=i)"
    combine = check_usage(reader, call, usage, at_least(2), None).get("combine")
    kind = ast.unparse(combine) if combine else "set"
    if kind not in _COMBINED:
        kinds = ", ".join(kind for kind in _COMBINED if kind != "set")
        raise reader.error(combine or call, f"`combine` must be one of {kinds}.")
    base, updates = reader.promote(call, [*map(reader.value, call.args[:2])], _COMBINED[kind])
    at, over, dims = _targets(reader, call, usage, updates, 2)
    if stray := base.dims.intersection(over).difference(at):
        raise reader.error(call.args[0], f"This has {describe(stray)}, which the updates go over.")

    type = base.node.type
    if kind == "add":
        node = build.add(base.node, build.convert(build.scatter(widened(updates), over, at), type))
    elif type == BOOL and kind != "set":
        operands = (build.convert(value.node, INDEX) for value in (base, updates))
        node = build.convert(build.put(kind, next(operands), next(operands), over, at), BOOL)
    else:
        node = build.put(kind, base.node, updates.node, over, at)
    return Value(node, dims | base.dims, base.storage or updates.storage)


def _stack(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "stack(P, a, b)", at_least(2))
    limits.STACKED.check(len(call.args) - 1, reader.expression.locate(call))
    dim = one_dim(reader, call.args[0])
    parts = reader.promote(call, [reader.value(part) for part in call.args[1:]])
    for tree, part in zip(call.args[1:], parts, strict=True):
        if dim in part.dims:
            raise reader.error(tree, f"This has `{dim}` already. Pick one with `take`.")
    size = reader.scope.size([dim])
    fits = build.apply("equal", size, build.integer(len(parts)))
    if fits is build.FALSE:
        raise reader.error(call, f"`{dim}` has size {size.value}, and {len(parts)} are stacked.")
    reader.scope.context.require(fits, f"{dim} == {len(parts)}")
    result = combined(build.stack(dim, [part.node for part in parts]), parts)
    return replace(result, dims=result.dims | {dim})


def _concat(reader: Reader, call: ast.Call) -> Value:
    usage = "concat(U, L=a, S=b)"
    if not check_usage(reader, call, usage, exactly(1), None):
        raise reader.error(call, f"Name each value's dimension, as in `{usage}`.")
    scope, joined = reader.scope, reader.dims(call.args[0])
    parts = reader.promote(call, [reader.value(keyword.value) for keyword in call.keywords])
    pieces, start, dims = [], build.integer(0), frozenset(joined)
    for keyword, part in zip(call.keywords, parts, strict=True):
        along = reader.dims(dimension_keyword(keyword))
        if part.dims.difference(along).intersection(joined):
            raise reader.error(keyword, f"This value has {describe(joined)} already.")
        position = build.subtract(scope.index(joined), start)
        start = build.add(start, scope.size(along))
        pieces.append((start, build.take(part.node, scope.unflatten(position, along))))
        dims |= part.dims.difference(along)
    text = f"{ast.unparse(call.args[0])} == {' + '.join(k.arg or '' for k in call.keywords)}"
    scope.context.require(build.apply("equal", scope.size(joined), start), text)

    node = pieces[-1][1]
    for end, piece in reversed(pieces[:-1]):
        node = build.where(build.apply("less", scope.index(joined), end), piece, node)
    return Value(node, dims, combined(node, parts).storage)


FORMS: dict[str, Callable[[Reader, ast.Call], Value]] = {
    "take": _take,
    "scatter_add": _scatter_add,
    "put": _put,
    "stack": _stack,
    "concat": _concat,
}
