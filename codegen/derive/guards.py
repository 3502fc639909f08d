"""Keeps the zeros of a linear graph exact.

`where(c, g, 0) * k` is NaN wherever k is, though nothing flows there. So each value is carried
with a guard, outside which it is zero, and the select waits until a sum or the store needs it.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nuvecgen.codegen.derive.tidy import signed
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.linearity import linear_operands, seeded_part
from nuvecgen.codegen.graph.masks import somewhere
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, walk
from nuvecgen.codegen.graph.products import as_products

_LONGEST_STATIC = 100


@dataclass(frozen=True)
class Guarded:
    value: Node
    guard: tuple[Node, ...] = ()
    """The true value is zero unless all of these hold."""
    pending: tuple[Node, ...] = ()
    """The part of the guard that `value` has yet to be selected on."""

    def under(self, condition: Node) -> Guarded:
        new = build.terms("and", condition)
        return Guarded(self.value, _unique(*self.guard, *new), _unique(*self.pending, *new))

    def settled(self, is_due: Callable[[Node], bool]) -> Node:
        """The value, selected on the pending conditions that are due."""
        due = [condition for condition in self.pending if is_due(condition)]
        value = self.value
        # A select that comes before the value is broadcast is done fewer times.
        narrow = [c for c in due if c.dims <= value.dims and not c.is_static]
        wide = [c for c in due if c not in narrow and not c.is_static]
        for conditions in (narrow, wide, [c for c in due if c.is_static]):
            value = build.where(build.all_of(conditions), value, build.zero_like(value))
        return value


def apply_guards(
    results: Sequence[Node | None], optional_seeds: Iterable[Node], names: Names
) -> list[tuple[Node, Node] | None]:
    """Each result in terms of input tensors, and the static condition under which it exists."""
    optional, live = set(optional_seeds), [result for result in results if result]
    roots, knots = cycles.untied(live, names)
    states: dict[Node, Guarded] = {}
    guarded = partial(_guarded, optional=optional, states=states, names=names)
    for group in cycles.groups(knots):
        states |= _states(group, guarded(cycles.roots_of(group)))
    values = guarded([*roots, *cycles.roots_of(knots)])

    def whole(node: Node) -> Node:
        return values[node].settled(lambda _: True) if node in values else build.zero_like(node)

    def finish(result: Guarded) -> tuple[Node, Node]:
        exists = build.all_of(condition for condition in result.guard if condition.is_static)
        return result.settled(lambda condition: not condition.is_static), exists

    reached = zip(live, roots, strict=True)
    found = {result: finish(values[root]) for result, root in reached if root in values}
    knots = [replace(own, state=states[own.state].value) for own in knots]
    knots = cycles.with_roots(knots, [*map(whole, cycles.roots_of(knots))])
    closed = cycles.tied(knots, [value for value, _ in found.values()], names)
    done = {result: (value, found[result][1]) for result, value in zip(found, closed, strict=True)}
    finished = (result and done.get(result) for result in results)
    return [pair if pair and pair[1] is not build.FALSE else None for pair in finished]


def _guarded(
    roots: Sequence[Node], optional: Collection[Node], states: Mapping[Node, Guarded], names: Names
) -> dict[Node, Guarded]:
    """A state that is not among `states` counts as zero."""
    given = {build.given(seed.name) for seed in optional}
    values: dict[Node, Guarded] = dict(states)
    for node in seeded_part(roots):
        operands = [values.get(arg) for arg in node.args]
        if node.op == "seed" and not cycles.is_placeholder(node):
            seed = Guarded(build.tensor(node.name, node.dims, node.type))
            values[node] = seed.under(build.given(node.name)) if node in optional else seed
        elif any(operands):
            values[node] = _shortened(_step(node, operands), given)
        if node in names and node in values:
            names.setdefault(values[node].value, names[node])
    return values


def _states(group: Sequence[Knot], sources: Mapping[Node, Guarded]) -> dict[Node, Guarded]:
    """Until some live term enters a cycle its states are zero, whatever factors they pass."""
    dim, reverse, carried = group[0].dim, group[0].reverse, cycles.carried_part(group)
    kept = frozenset.intersection(*(node.dims for node in carried))
    kept = kept.difference(*(node.over for node in carried))
    kept -= {node.name for node in carried if node.op in (*BARRIERS, "stack")}

    def weakened(condition: Node) -> Node:
        """What a `take` at a fixed step merely leaves out is not guarded. Nor is a test on a state,
        which would take a sweep of its own."""
        if len(ways := build.terms("or", condition)) > 1:
            return build.any_of(map(weakened, ways))
        if len(terms := build.terms("and", condition)) > 1:
            return build.all_of(map(weakened, terms))
        position = _only_position(condition, dim)
        is_carried = any(node.op == "previous" for node in walk([condition]))
        is_known = condition.dims <= kept and not (is_carried or (position and position.is_host))
        return condition if is_known else build.TRUE

    def live(nodes: Iterable[Node]) -> Node:
        guards = (sources[node].guard for node in nodes if node in sources)
        return build.any_of(build.all_of(map(weakened, guard)) for guard in guards)

    entered = live(knot.update for knot in group)
    if dim in entered.dims:
        seen = build.recurrence(build.const(1, REAL), build.convert(entered, REAL), dim, reverse)
        has_entered = build.previous(
            build.apply("greater", seen, build.ZERO), dim, reverse, build.FALSE
        )
        entered = build.all_of([_static_part(entered), has_entered])
    guard = build.terms("and", build.any_of([entered, live(knot.initial for knot in group)]))
    states = (knot.state for knot in group)
    return {own: Guarded(build.tensor(own.name, own.dims, own.type), (*guard,)) for own in states}


def _unique(*conditions: Node) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(conditions))


def _shortened(term: Guarded, given: Collection[Node]) -> Guarded:
    """Keeps guards from growing with the formula, since every later step looks at all of one."""
    implied = _unique(*(c if c in term.pending else _implied(c, given) for c in term.guard))
    term = replace(term, guard=tuple(c for c in implied if c is not build.TRUE))
    for is_static in (False, True):
        own = [c for c in term.guard if c.is_static == is_static]
        if len(own) > build.MOST_TERMS:
            joined = dict.fromkeys(own, build.all_of(own))
            guard, pending = ([joined.get(c, c) for c in cs] for cs in (term.guard, term.pending))
            term = Guarded(term.value, _unique(*guard), _unique(*pending))
    return term


def _implied(condition: Node, given: Collection[Node]) -> Node:
    """A static condition is printed whole, and each `if` can double it. So a long one gives way
    to what it implies: that one of its seeds is given."""
    pending = [condition] if condition.is_static else []
    for _ in range(_LONGEST_STATIC):
        if not pending:
            return condition
        node = pending.pop()
        pending += node.args if node.op != "flag" else ()
    seeds = [node for node in walk([condition]) if node in given]
    (without,) = build.substitute([condition], dict.fromkeys(seeds, build.FALSE))
    return build.any_of(seeds) if without is build.FALSE else build.TRUE


def _step(node: Node, operands: list[Guarded | None]) -> Guarded:
    present = [operand for operand in operands if operand]
    only = present[0]
    match node.op:
        case "where" if len(present) == 1:
            return only.under(node.args[0] if operands[1] else build.negation(node.args[0]))
        case "where":
            return _select(node.args[0], *present)
        case "add" | "subtract" | "stack" | "complex":
            return _join(node, operands)
        case "reduce":
            return _sum(only, node.over)
        case "take":
            at = build.positions(node)
            return _taken(only, at, build.take(only.value, at))
        case "scatter":
            return _scatter(only, node)
        case "picked":
            at = dict(zip(node.over, node.args[1:], strict=True))
            return _taken(only, at, build.rebuild(node, [only.value, *node.args[1:]]))
        case "placed":
            kept, varying = _partition(only, node.over)
            moved = only.settled(lambda condition: condition in varying)
            return replace(kept, value=build.rebuild(node, [moved, *node.args[1:]]))
        case "put":
            return _put(node, *operands[:2])
        case "recurrence":
            return _scan(only, node)
    return _scale(node, only)


def _taken(source: Guarded, at: Mapping[str, Node], value: Node) -> Guarded:
    guard, pending = ([build.take(c, at) for c in cs] for cs in (source.guard, source.pending))
    return Guarded(value, _unique(*guard), _unique(*pending))


def _scale(node: Node, operand: Guarded) -> Guarded:
    (position,) = linear_operands(node) or ()
    args = [*node.args[:position], operand.value, *node.args[position + 1 :]]
    value = signed(node, args)
    factors = (arg for at, arg in enumerate(args) if at != position)
    keeps_zeros = all(f.op == "const" and f.value and cmath.isfinite(f.value) for f in factors)
    return Guarded(value, operand.guard, operand.pending if keeps_zeros else operand.guard)


def _split(parts: Sequence[Guarded]) -> tuple[Guarded, list[Node], list[Node]]:
    """What the guards share; each value selected on the rest of its own; and that rest."""
    shared = tuple(c for c in parts[0].guard if all(c in part.guard for part in parts))
    pending = tuple(c for c in shared if any(c in part.pending for part in parts))
    values = [part.settled(lambda condition: condition not in shared) for part in parts]
    rests = [build.all_of(c for c in part.guard if c not in shared) for part in parts]
    return Guarded(build.ZERO, shared, pending), values, rests


def _static_part(condition: Node) -> Node:
    return build.all_of(term for term in build.terms("and", condition) if term.is_static)


def _merged(shared: Guarded, value: Node, *conditions: Node) -> Guarded:
    known = (term for condition in conditions for term in build.terms("and", condition))
    return Guarded(value, _unique(*shared.guard, *known), shared.pending)


def _select(condition: Node, a: Guarded, b: Guarded) -> Guarded:
    shared, values, rests = _split([a, b])
    statics = [_static_part(rest) for rest in rests]
    exists = build.where(condition, *statics) if condition.is_static else build.any_of(statics)
    reached = build.where(condition, *rests)
    if a.value is b.value and condition.is_static:
        # The sides differ only in their selects, so those can wait as well.
        return _merged(shared, a.value, exists).under(reached)
    return _merged(shared, build.where(condition, *values), exists, reached)


def _join(node: Node, operands: list[Guarded | None]) -> Guarded:
    shared, values, rests = _split([operand for operand in operands if operand])
    exists = build.any_of(map(_static_part, rests))
    if node.op == "add" and len(rests) == 2 and rests[0] is build.negation(rests[1]):
        return replace(shared, value=build.where(rests[0], *values))

    def spread(items: list[Node], missing: Node) -> list[Node]:
        remaining = iter(items)
        return [next(remaining) if operand else missing for operand in operands]

    reached = build.any_of(rests)
    if node.op == "stack":
        parts = spread(rests, build.FALSE)
        reached = build.stack(node.name, parts) if len(set(parts)) > 1 else parts[0]
    terms = spread(values, build.zero_like(values[0]))
    return _merged(shared, _without_idle_terms(node, terms), exists, reached)


def _without_idle_terms(node: Node, terms: list[Node]) -> Node:
    """`a + b if flag else a`, in place of adding a zero to every element."""
    value = build.rebuild(node, terms)
    zero = build.zero_like(terms[0])
    is_idle = [t.op == "where" and t.args[0].is_static and t.args[2] is zero for t in terms]
    if node.op in ("stack", "complex") or sum(is_idle) != 1:
        return value
    condition = terms[is_idle.index(True)].args[0]
    sides = (
        build.rebuild(
            node, [t.args[side] if idle else t for t, idle in zip(terms, is_idle, strict=True)]
        )
        for side in (1, 2)
    )
    return build.where(condition, *sides)


def _sum(term: Guarded, over: tuple[str, ...]) -> Guarded:
    for condition in term.guard:
        for dim in over:
            if position := _only_position(condition, dim):
                # One term is not zero, so the sum is that term.
                at = {dim: position}
                guard = [build.take(other, at) for other in term.guard if other is not condition]
                picked = Guarded(build.take(term.value, at)).under(build.all_of(guard))
                rest = tuple(other for other in over if other != dim)
                return _sum(picked.under(build.in_range(position, dim)), rest)
    if term.value.op == "negative":
        total = _sum(replace(term, value=term.value.args[0]), over)
        return replace(total, value=build.negative(total.value))
    kept, varying = _partition(term, over)
    terms = term.settled(lambda condition: condition in varying)
    if not varying:
        return _merged(kept, build.reduce("sum", terms, over))
    is_row = as_products(terms, over) is None
    if not is_row and any(condition in varying for condition in term.pending):
        # Which keys a product may drop depends on which of its rows are dropped too.
        due = [c for c in term.pending if not c.is_static and c.dims <= terms.dims]
        terms = build.where(build.all_of(due), term.value, build.ZERO)
        kept = replace(kept, pending=tuple(c for c in kept.pending if c not in due))
    # A row's own pass can count its live terms on the way. A product has no such pass.
    reached = somewhere(build.all_of(varying), over, at_any_cost=is_row)
    return _merged(kept, build.reduce("sum", terms, over), reached)


def _scatter(updates: Guarded, node: Node) -> Guarded:
    kept, varying = _partition(updates, node.over)
    at = build.positions(node)
    value = build.scatter(updates.settled(lambda condition: condition in varying), node.over, at)
    return _merged(kept, value, _is_hit(varying, node))


def _is_hit(conditions: Sequence[Node], scatter: Node) -> Node:
    """The places that get an update for which all these hold."""
    live = build.convert(build.all_of(conditions), REAL)
    hits = build.scatter(live, scatter.over, build.positions(scatter))
    return build.apply("greater", hits, build.ZERO)


def _put(node: Node, base: Guarded | None, updates: Guarded | None) -> Guarded:
    parts = (base, updates)
    values = [part.settled(lambda _: True) if part else build.zero_like(node) for part in parts]
    value = build.rebuild(node, [*values, *node.args[2:]])
    guards = [build.all_of(base.guard)] if base else []
    if updates:
        kept, varying = _partition(updates, node.over)
        guards.append(build.all_of([*kept.guard, _is_hit(varying, node)]))
    exists = build.any_of(map(_static_part, guards))
    return _merged(Guarded(value), value, exists, build.any_of(guards))


def _scan(terms: Guarded, node: Node) -> Guarded:
    """Until the first live term the state is zero, whatever factors it passes."""
    dim, reverse = node.name, node.args[2]
    kept, varying = _partition(terms, [dim])
    factor, reached = node.args[0], build.TRUE
    if varying:
        live = build.convert(build.all_of(varying), REAL)
        seen = build.recurrence(build.const(1, REAL), live, dim, reverse)
        reached = build.apply("greater", seen, build.ZERO)
    if varying and not build.is_const(factor, 1):
        has_started = build.previous(reached, dim, reverse, build.FALSE)
        factor = build.where(has_started, factor, build.zero_like(factor))
    value = build.recurrence(factor, terms.settled(lambda c: c in varying), dim, reverse)
    return _merged(replace(kept, pending=kept.guard), value, reached)


def _partition(term: Guarded, over: Sequence[str]) -> tuple[Guarded, list[Node]]:
    """The guard that survives a sum, and the conditions that vary within it."""
    varying = [condition for condition in term.guard if condition.dims.intersection(over)]
    guard, pending = (tuple(c for c in cs if c not in varying) for cs in (term.guard, term.pending))
    return Guarded(term.value, guard, pending), varying


def _only_position(condition: Node, dim: str) -> Node | None:
    """`i`, if the condition is `index(dim) == i`."""
    if condition.op == "equal":
        for index, position in (condition.args, condition.args[::-1]):
            if index is build.index(dim) and dim not in position.dims:
                return position
    return None
