"""The tangent of every value, as a graph that is linear in the seeds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.derive.transpose import transpose
from nuvecgen.codegen.errors import NeedsRule
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.combiner import operands as operands_of
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.function import Linear, Rules
from nuvecgen.codegen.graph.linearity import with_linear_operands, with_seeds
from nuvecgen.codegen.graph.node import Names, Node, walk

PrimitiveRule = Callable[[Node], Linear | None]

_LINEAR = ("where", "take", "scatter", "put", "stack", "complex", "real", "imag", "conjugate")
_MOVES = ("placed", "picked")


def linearize(
    outputs: Sequence[Node],
    seeds: Mapping[Node, Node | None],
    primitive_rule: PrimitiveRule,
    names: Names,
    prefix: str,
) -> list[Node | None]:
    """A missing tangent is None, so a zero is dropped and never multiplied into an infinity.

    Tangents are named with `prefix`, which is a gradient's if the result is to be transposed.
    """
    for_vjp = prefix.startswith("grad")
    tangents: dict[Node, Node | None] = dict(seeds)

    def followed(node: Node) -> Sequence[Node]:
        return () if node in seeds else _active_operands(node)

    for node in walk(outputs, followed):
        operands = [tangents[arg] for arg in followed(node)]
        if not any(operands):
            tangents.setdefault(node, None)
            continue
        if node.op == "ruled":
            rules, position = node.value
            tangent = _evaluate(as_jvp(rules, for_vjp=for_vjp), operands)[position]
        elif node.op in ("round", "steadied"):
            tangent = operands[0]
        elif node.op == "put" and node.name != "set":
            tangent = _extreme_tangent(node, *operands[:2])
        elif node.op in (*_LINEAR, *_MOVES):
            tangent = with_linear_operands(node, operands)
        elif node.op == "recurrence":
            tangent = _recurrence_tangent(node, *operands[:2])
        elif node.op == "previous":
            known = {arg: tangents[arg] for arg in node.args}
            tangent = _cycle_tangent(node, known, primitive_rule, names, prefix)
        elif node.op == "scan":
            tangent = _scan_tangent(node, operands[0], primitive_rule, prefix)
        else:
            rule = primitive_rule(node)
            tangent = _evaluate(rule, operands)[0] if rule else None
            for named, name in rule.names.items() if rule else ():
                names.setdefault(named, name)
        tangents[node] = tangent
        if tangent and node in names:
            names.setdefault(tangent, prefix + names[node])
    return [tangents[output] for output in outputs]


def as_jvp(rules: Rules, *, for_vjp: bool) -> Linear:
    """The written rule that serves this mode. Transposing a VJP twice gives it back."""
    if rules.vjp is None or (rules.jvp and not for_vjp):
        assert rules.jvp is not None
        return rules.jvp
    seeds = [
        result and build.seed(f"tangent {position}", dims, result.type)
        for position, (result, dims) in enumerate(
            zip(rules.vjp.results, rules.vjp.dims, strict=True)
        )
    ]
    return transpose(rules.vjp, seeds, {})


def applied_rules(outputs: Sequence[Node]) -> list[str]:
    """The ops whose rules the derivative of `outputs` rests on."""
    steps = (own for node in cycles.leaders(walk(outputs)) for own in cycles.updates(node))
    nodes = walk([*outputs, *steps], _active_operands)
    active = (node for node in nodes if _active_operands(node))
    owners = (
        node.value[0].owner if node.op == "ruled" else node.name if node.op == "reduce" else node.op
        for node in active
        if not node.is_host and (node.op != "where" or _has_boundary(node.args[0]))
    )
    return list(dict.fromkeys(owners))


def _has_boundary(condition: Node) -> bool:
    """Whether a small change of a tensor can flip it."""
    tests = walk([condition], lambda node: node.args if node.op in ("and", "or", "not") else ())
    comparisons = (test for test in tests if test.op in build.COMPARISONS and not test.is_host)
    return any(test.args[0].type.is_inexact for test in comparisons)


def _evaluate(rule: Linear, arguments: Sequence[Node | None]) -> list[Node | None]:
    return with_seeds(rule.results, dict(zip(rule.seeds, arguments, strict=True)))


def _active_operands(node: Node) -> Sequence[Node]:
    if not node.type.is_inexact or node.op in ("stop_gradient", "convert", "bitcast"):
        return ()
    return node.args[1:] if node.op in ("ruled", "steadied") else node.args


def _recurrence_tangent(h: Node, tangent_a: Node | None, tangent_b: Node | None) -> Node:
    terms, reverse = tangent_b or build.zero_like(h), h.args[2]
    if tangent_a:
        earlier = build.previous(h, h.name, reverse, build.zero_like(h))
        terms = build.add(build.multiply(tangent_a, earlier), terms)
    return build.recurrence(h.args[0], terms, h.name, reverse)


def _cycle_tangent(
    node: Node, known: Mapping[Node, Node | None], rule: PrimitiveRule, names: Names, prefix: str
) -> Node | None:
    """The tangents of a cycle's states are a cycle too, of those that some seed reaches."""
    states, updates = cycles.family(node), cycles.updates(node, names=names)
    firsts = [known[own] for own in cycles.initials(node)]
    active: dict[Node, Node] = {}
    while True:
        seeds = {**known, **{state: active.get(state) for state in states}}
        found = linearize(updates, seeds, rule, names, prefix)
        reached = [at for at in range(len(states)) if found[at] or firsts[at]]
        if len(reached) == len(active):
            break
        for at in reached:
            own = states[at]
            active[own] = cycles.placeholder(str(at), own.dims, own.type, is_seeded=True)
    knots = []
    for at in reached:
        zero = build.zero_like(states[at])
        ends = found[at] or zero, firsts[at] or zero
        knots.append(Knot(active[states[at]], *ends, node.name, node.args[-1]))
    return cycles.tied(knots, [active[node]], names)[0] if node in active else None


def _scan_tangent(y: Node, tangent: Node | None, rule: PrimitiveRule, prefix: str) -> Node | None:
    """y = f(previous y, x), so its tangent is a recurrence in f's two partial derivatives."""
    combiner, x, reverse = y.value[0], y.args[0], y.args[-1]
    if len(combiner.bodies) > 1:
        raise NeedsRule(
            f"The scan with `{combiner.name}` joins several values, so its derivative cannot be "
            "derived. Write a `vjp` or a `jvp`, or put `stop_gradient` on its result."
        )
    (earlier,), (later,) = operands_of(combiner.types)
    seed = build.seed("tangent of an operand", (), y.type)
    at = {earlier: build.previous(y, y.name, reverse, combiner.identities[0]), later: x}

    def partial(operand: Node, scale: Node | None) -> Node:
        (slope,) = linearize(combiner.written or combiner.bodies, {operand: seed}, rule, {}, prefix)
        if slope is None or scale is None:
            return build.zero_like(y)
        slope = plain([slope], {}, {}, is_stable=True)[slope]
        return build.substitute([slope], at | {seed: scale})[0]

    factor, terms = partial(earlier, build.const(1, y.type)), partial(later, tangent)
    return build.recurrence(factor, terms, y.name, reverse) if terms.is_seeded else None


def _extreme_tangent(y: Node, tangent_base: Node | None, tangent_updates: Node | None) -> Node:
    """All that tie for a maximum or a minimum share it equally."""
    at, (base, updates) = build.positions(y), y.args[:2]
    stays, wins = build.apply("equal", base, y), build.apply("equal", updates, build.take(y, at))

    def total(own: Node | None, others: Node | None) -> Node:
        kept = build.where(stays, own or build.ZERO, build.ZERO)
        won = others and build.scatter(build.where(wins, others, build.ZERO), y.over, at)
        return build.add(kept, won or build.ZERO)

    one = build.const(1, y.type)
    return build.apply("divide", total(tangent_base, tangent_updates), total(one, one))
