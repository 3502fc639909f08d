"""`previous`, which may name a value that is assigned further down, and so close a cycle."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import TypeVar

from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Carried, Context, Scope, Shift, Value
from nuvecgen.codegen.elaborate.usage import check_usage, flag_keyword, one_dim
from nuvecgen.codegen.errors import Faults, SpecError
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Node, rewrite, walk
from nuvecgen.codegen.spec.formula import Formula

_Found = TypeVar("_Found")

_USAGE = "previous(x, N, initial=0, reverse=False)"
_OPTIONS = ("initial", "reverse")


def read_previous(reader: Reader, call: ast.Call) -> Value:
    keywords = check_usage(reader, call, _USAGE, range(2, 5), _OPTIONS)
    keywords |= dict(zip(_OPTIONS, call.args[2:], strict=False))
    scope, name = reader.scope, call.args[0]
    if not isinstance(name, ast.Name) or name.id in scope.dims:
        raise reader.error(name, f"Give this value a name on a line of its own, for `{_USAGE}`.")
    if scope.carried is None or name.id not in (*scope.values, *scope.carried.assigned):
        raise reader.undefined(name)
    dim, reverse = one_dim(reader, call.args[1]), flag_keyword(reader, keywords, "reverse", False)
    if dim in scope.context.lists:
        raise reader.error(call.args[1], f"`{dim}` counts the entries of a list, and has no steps.")
    first = keywords.get("initial", ast.Constant(0))
    initial = reader.number(first)
    if dim in initial.dims:
        raise reader.error(first, f"The initial value cannot have `{dim}`.")

    carried = scope.carried
    like = carried.guesses.get(call, initial)
    dims = like.dims | initial.dims | {dim}
    # Calls that say the same share one state.
    meanings = [(own.target, own.dim, own.initial.node, own.reverse) for own in carried.shifts]
    meaning = name.id, dim, initial.node, reverse
    label = f"{len(scope.context.callers)} {[*meanings, meaning].index(meaning)}"
    node = cycles.placeholder(label, dims, like.node.type, is_seeded=like.node.is_seeded)
    carried.shifts.append(Shift(reader.expression, call, name.id, node, initial, dim, reverse))
    return Value(node, dims | carried.spare_dims, like.storage)


def read_with_cycles(
    scope: Scope, formula: Formula, faults: Faults, read: Callable[[Scope, Faults], _Found]
) -> _Found:
    """Reads the formula until each state has the least dimensions and type that satisfy it.

    At first a state may be reduced or taken along any dimension, since it has yet to gain them.
    """
    assigned = frozenset(name.id for line in formula.assignments for name in line.targets)
    every = frozenset(dim for own in scope.dims.values() for dim in own) - scope.context.lists
    guesses: dict[ast.Call, Value] = {}
    for spare_dims in (every, frozenset[str]()):
        while True:
            trial = _copied(scope, Carried(assigned, guesses, spare_dims))
            read(trial, Faults())
            guesses, before = guesses | _guesses(trial, guesses), guesses
            if guesses == before:
                break
    scope.carried, outer = Carried(assigned, guesses), scope.carried
    found = read(scope, faults)
    shifts, scope.carried = scope.carried.shifts, outer
    with faults.kept():
        _tie(scope, [shift for shift in shifts if shift.target in scope.values], assigned)
    return found


def _copied(scope: Scope, carried: Carried) -> Scope:
    """A trial leaves no names or requirements behind."""
    parts = (own.name for own in fields(Context) if own.name not in ("top", "library"))
    context = replace(scope.context, **{n: copy.copy(getattr(scope.context, n)) for n in parts})
    values, doubtful = dict(scope.values), set(scope.doubtful)
    return replace(scope, context=context, carried=carried, values=values, doubtful=doubtful)


def _guesses(scope: Scope, earlier: dict[ast.Call, Value]) -> dict[ast.Call, Value]:
    """They only grow, so the trials end."""
    assert scope.carried is not None
    found = {}
    for shift in (own for own in scope.carried.shifts if own.target in scope.values):
        target, reader = scope.values[shift.target], Reader(scope, shift.expression)
        values = [target, shift.initial, *filter(None, [earlier.get(shift.call)])]
        type = reader.promote(shift.call, values)[0].node.type
        own = _varying(target.node) if scope.carried.spare_dims else target.dims
        dims = shift.state.dims | own
        is_seeded = any(value.node.is_seeded for value in values)
        like = cycles.placeholder("guess", dims, type, is_seeded=is_seeded)
        found[shift.call] = Value(like, dims, target.storage)
    return found


def _varying(root: Node) -> frozenset[str]:
    """A callee with written rules claims every dimension of its call, the spare ones too."""

    def unruled(node: Node, args: list[Node]) -> Node:
        return args[0] if node.op == "ruled" else build.rebuild(node, args)

    return rewrite([root], unruled)[root].dims


def _tie(scope: Scope, shifts: Sequence[Shift], assigned: frozenset[str]) -> None:
    knots = {}
    for own in shifts:
        ends = (scope.values[own.target].node, own.initial.node)
        update, initial = (build.convert(node, own.state.type) for node in ends)
        knots[Knot(own.state, update, initial, own.dim, own.reverse)] = own
    lines = {name: value for name, value in scope.values.items() if name in assigned}
    for group in filter(cycles.is_cycle, cycles.groups([*knots])):
        if fault := _fault(group):
            first = knots[group[0]]
            message = f"The cycle {_shown(group, lines)} {fault}."
            raise SpecError(first.expression.locate(first.call), message)

    context = scope.context
    roots = [n for own in lines.values() for n in (own.node, own.is_huge, own.unwrapped) if n]
    roots += (own.node for own in context.advice)
    new = dict(zip(roots, cycles.tied([*knots], roots, context.names), strict=True))
    for name, value in lines.items():
        node, wide = new[value.node], value.unwrapped and new[value.unwrapped]
        scope.values[name] = replace(value, node=node, is_huge=new[value.is_huge], unwrapped=wide)
    context.advice[:] = [replace(own, node=new[own.node]) for own in context.advice]


def _fault(group: Sequence[Knot]) -> str:
    dim, carried = group[0].dim, cycles.carried_part(group)
    if any(knot.dim != dim for knot in group) or any(node.op in CYCLES for node in carried):
        return "runs along two dimensions. A cycle has one"
    if any(knot.reverse is not group[0].reverse for knot in group):
        return f"runs both ways along `{dim}`. A cycle has one direction"
    for node in carried:
        is_named = node.op in (*BARRIERS, "stack") and node.name == dim
        if dim in node.over or is_named or (node.op in ("scatter", "put") and dim in node.into):
            verb = {"reduce": "reduces", "take": "takes"}.get(node.op, "moves values")
            verb = "scans" if node.op in ("scan", "recurrence") else verb
            return f"{verb} along `{dim}`, which would need steps that are yet to come"
    return ""


def _shown(group: Sequence[Knot], lines: dict[str, Value]) -> str:
    inside: set[Node] = {*cycles.carried_part(group)} & {*walk(knot.update for knot in group)}
    names = [f"`{name}`" for name, value in lines.items() if value.node in inside]
    return " -> ".join([*names, *names[:1]])
