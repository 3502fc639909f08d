"""The forms that go along a dimension in order: recurrences, scans and sorting."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Scope, Value, combined
from nuvecgen.codegen.elaborate.usage import check_usage, exactly, flag_keyword, one_dim, own_dims
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner, Slots, of_primitive, operands, scan
from nuvecgen.codegen.graph.dtypes import BOOL, DTYPES, INDEX, KINDS
from nuvecgen.codegen.graph.linearity import is_linear, seeded_part, with_seeds
from nuvecgen.codegen.graph.node import Node, rewrite, walk

JOINING = ("scan", "reduce")
"""The forms that take an op, and may give several results."""

_MOST_VALUES = 8


def _recurrence(reader: Reader, call: ast.Call) -> Value:
    usage = "recurrence(a, b, N, reverse=False, initial=0)"
    keywords = check_usage(reader, call, usage, range(3, 6), ("reverse", "initial"))
    keywords |= dict(zip(("reverse", "initial"), call.args[3:], strict=False))
    trees = (*call.args[:2], keywords.get("initial", ast.Constant(0)))
    a, b, initial = reader.promote(call, [*map(reader.value, trees)], ["float", "complex"])
    carried = build.add(build.multiply(a.node, initial.node), b.node)
    if not own_dims(reader, call.args[2:3], a.dims | b.dims):
        return combined(carried, [a, b, initial])
    dim, reverse = one_dim(reader, call.args[2]), flag_keyword(reader, keywords, "reverse", False)
    if dim in initial.dims:
        raise reader.error(trees[2], f"The initial value cannot have `{dim}`.")
    terms = b.node
    if not build.is_const(initial.node, 0):
        terms = build.where(build.is_first(dim, reverse), carried, terms)
    return combined(build.recurrence(a.node, terms, dim, reverse), [a, b, initial])


def _argsort(reader: Reader, call: ast.Call) -> Value:
    check_usage(reader, call, "argsort(x, N)", exactly(2))
    (x,) = reader.promote(call, [reader.value(call.args[0])], ["bool", "int", "float"])
    own_dims(reader, call.args[1:], x.dims)
    keys = build.convert(x.node, INDEX) if x.kind == "bool" else x.node
    return Value(build.argsort(keys, one_dim(reader, call.args[1])), x.dims)


def read_scan(reader: Reader, call: ast.Call) -> list[Value]:
    """`scan` or `reduce`, which give a result for each value that they join."""
    form, scope = ast.unparse(call.func), reader.scope
    options = ("identity", "reverse", "inclusive") if form == "scan" else ("identity",)
    usage = f"{form}(x, N, f, identity=0)"
    keywords = check_usage(reader, call, usage, exactly(3), options)
    if "identity" not in keywords:
        raise reader.error(call, f"Give the value that `f` leaves unchanged, as in `{usage}`.")
    values = [reader.number(tree) for tree in _listed(call.args[0])]
    if not 0 < len(values) == len(_listed(keywords["identity"])) <= _MOST_VALUES:
        raise reader.error(call, f"Give up to {_MOST_VALUES} values, and an identity for each.")
    dims = frozenset[str]().union(*(value.dims for value in values))
    over = own_dims(reader, call.args[1:2], dims)
    values, combiner = _read_combiner(reader, call.args[2], values, keywords["identity"])

    nodes = tuple(map(build.convert, (value.node for value in values), combiner.types))
    if form == "reduce":
        nodes, dims = _totals(scope, combiner, nodes, over), dims.difference(over)
    else:
        dim, reverse = (
            one_dim(reader, call.args[1]),
            flag_keyword(reader, keywords, "reverse", False),
        )
        inclusive = flag_keyword(reader, keywords, "inclusive", True)
        nodes = tuple(
            build.where(inclusive, node, build.previous(node, dim, reverse, identity))
            for node, identity in zip(
                _scanned(combiner, nodes, dim, reverse), combiner.identities, strict=True
            )
        )
    return [
        Value(build.convert(node, value.node.type), dims, value.storage)
        for node, value in zip(nodes, values, strict=True)
    ]


def complex_product(scope: Scope, x: Value, over: Sequence[str]) -> Value:
    combiner = of_primitive("multiply", build.const(1, x.node.type))
    return Value(_totals(scope, combiner, (x.node,), over)[0], x.dims.difference(over), x.storage)


def _totals(scope: Scope, combiner: Combiner, nodes: Slots, over: Sequence[str]) -> Slots:
    """A reduction is the last value of its scan, which the scheduler knows not to store."""
    for dim in reversed(over):
        last = build.subtract(build.size(dim), build.integer(1))
        is_filled = build.apply("greater", scope.size([dim]), build.integer(0))
        nodes = tuple(
            build.where(is_filled, build.take(node, {dim: last}), identity)
            for node, identity in zip(
                _scanned(combiner, nodes, dim, build.FALSE), combiner.identities, strict=True
            )
        )
    return nodes


def _scanned(combiner: Combiner, values: Sequence[Node], dim: str, reverse: Node) -> Slots:
    """In a rule, a value that is joined linearly is a recurrence, which can be transposed."""
    if not any(value.is_seeded for value in values):
        return scan(combiner, values, dim, reverse)
    blanked = [build.zero_like(value) if value.is_seeded else value for value in values]
    unseeded, sides = scan(combiner, blanked, dim, reverse), operands(combiner.types)
    seeds = {
        side[slot]: build.seed(f"{side[slot].name} {slot}", (), value.type)
        for side in sides
        for slot, value in enumerate(values)
        if value.is_seeded
    }
    before = (
        build.previous(node, dim, reverse, identity)
        for node, identity in zip(unseeded, combiner.identities, strict=True)
    )
    at = dict(zip((*sides[0], *sides[1]), (*before, *blanked), strict=True))
    results = []
    for slot, body in enumerate(build.substitute(combiner.bodies, seeds)):
        own = [seeds[side[slot]] for side in sides if side[slot] in seeds]
        is_alone = all(node in own for node in seeded_part([body]) if node.op == "seed")
        if not own and is_alone:
            results.append(unseeded[slot])
        elif is_alone and is_linear(body) and build.is_const(combiner.identities[slot], 0):
            factor, term = (
                build.substitute([with_seeds([body], {seed: x})[0] or build.zero_like(x)], at)[0]
                for seed, x in zip(own, (build.const(1, body.type), values[slot]), strict=True)
            )
            results.append(build.recurrence(factor, term, dim, reverse))
        else:
            return scan(combiner, values, dim, reverse)
    return tuple(results)


def _listed(tree: ast.expr) -> list[ast.expr]:
    return tree.elts if isinstance(tree, ast.Tuple) else [tree]


def _read_combiner(
    reader: Reader, tree: ast.expr, values: list[Value], identity: ast.expr
) -> tuple[list[Value], Combiner]:
    """Also gives the values again, each in the type that the op turns it into."""
    # A scan on the GPU moves no single bits, so bools travel as integers.
    types = [INDEX if value.kind == "bool" else value.node.type for value in values]
    arguments = [
        Value(build.convert(leaf, value.node.type), storage=value.storage)
        for side in operands(types)
        for leaf, value in zip(side, values, strict=True)
    ]
    results = _applied(reader, tree, arguments)
    if len(results) != len(values):
        raise reader.error(tree, f"This gives {len(results)} values for {len(values)}.")
    widened = [
        reader.promote(tree, [value, result])[0]
        if KINDS.index(result.kind) > KINDS.index(value.kind)
        else value
        for value, result in zip(values, results, strict=True)
    ]
    if widened != values:
        return _read_combiner(reader, tree, widened, identity)

    def as_slots(found: Sequence[Value]) -> Slots:
        own = (build.convert(a.node, b.node.type) for a, b in zip(found, values, strict=True))
        return tuple(map(build.convert, own, types))

    def unruled(node: Node, args: list[Node]) -> Node:
        is_wrapper = node.op in ("ruled", "stop_gradient", "steadied")
        return args[0] if is_wrapper else build.rebuild(node, args)

    written, identities = as_slots(results), as_slots([*map(reader.number, _listed(identity))])
    new = rewrite(written, unruled)
    bodies = tuple(new[body] for body in written)
    for node in walk(bodies):
        is_own_type = node.type.kind != "int" or node.type in types or node.type.name in DTYPES
        is_closed = node.args or node.op in ("const", "operand", "limit")
        if not is_closed or node.dims or node.op == "round" or not is_own_type:
            raise reader.error(tree, "A combining op can use only its operands and constants.")
    if any(node.op not in ("const", "limit", "convert") for node in walk(identities)):
        raise reader.error(identity, "An identity must be a constant.")
    name = _name(reader, tree) + "_bool" * any(value.node.type == BOOL for value in values)
    return values, Combiner(name, bodies, identities, () if written == bodies else written)


def _applied(reader: Reader, tree: ast.expr, arguments: list[Value]) -> list[Value]:
    """The results of an op or a lambda, given all the earlier values and then the later ones."""
    if isinstance(tree, ast.Lambda):
        names, body = [argument.arg for argument in tree.args.args], tree.body
        if len({*names}) != len(arguments):
            raise reader.error(tree, f"This must take {len(arguments)} arguments.")
    elif isinstance(tree, ast.Name):
        names = [f"operand {number}" for number in range(len(arguments))]
        passed: list[ast.expr] = [ast.copy_location(ast.Name(name), tree) for name in names]
        body = ast.copy_location(ast.Call(tree, passed, []), tree)
    else:
        raise reader.error(tree, "Expected an op's name, or a lambda such as `lambda a, b: a + b`.")
    values = reader.scope.values | dict(zip(names, arguments, strict=True))
    inner = replace(reader, scope=replace(reader.scope, values=values))
    if isinstance(body, ast.Call):
        return inner.call(body)
    return [inner.number(part) for part in _listed(body)]


def _name(reader: Reader, tree: ast.expr) -> str:
    """Kernels name a function after it, so two different ones never share a name."""
    stem = tree.id if isinstance(tree, ast.Name) else "combine"
    known = reader.scope.context.combiners.setdefault(stem, [])
    source = (reader.scope.spec.is_builtin, reader.scope.spec.name * (stem == "combine"))
    key = (*source, ast.unparse(tree))
    known += [] if key in known else [key]
    return f"{stem}_{known.index(key) + 1}" if known.index(key) else stem


FORMS: dict[str, Callable[[Reader, ast.Call], Value]] = {
    "recurrence": _recurrence,
    "argsort": _argsort,
}
