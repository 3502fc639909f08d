"""Carried state: values that depend on themselves one step earlier along a dimension.

A `previous` node is what one state holds as each step begins, and a `final` node what it holds
after the last. Their operands are what the step reads besides the states, then the initial states,
and then the direction. The step itself is in `value`, out of sight of the passes that walk a graph.

A pass that must see the step cuts the cycle open into `Knot`s, works on plain graphs, and ties them
again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import Type
from nuvecgen.codegen.graph.function import Linear
from nuvecgen.codegen.graph.node import CYCLES, Names, Node, make, rewrite, walk


@dataclass(frozen=True)
class Step:
    updates: tuple[Node, ...]
    """The next value of each state, as graphs over the leaves below."""
    states: tuple[Node, ...]
    operands: tuple[Node, ...]
    names: Names = field(compare=False)


@dataclass(frozen=True)
class Knot:
    """One state of a cycle that is cut open."""

    state: Node
    """The leaf that stands for its value one step earlier."""
    update: Node
    initial: Node
    dim: str
    reverse: Node


def placeholder(label: str, dims: Iterable[str], type: Type, *, is_seeded: bool) -> Node:
    """No spec can spell its name."""
    return (build.seed if is_seeded else build.tensor)(f"state {label}", dims, type)


def is_placeholder(node: Node) -> bool:
    return node.op in ("seed", "input") and node.name.startswith("state ")


def family(node: Node, op: str = "previous") -> list[Node]:
    """The `previous` or the `final` of each state that is carried together with this one."""
    step: Step = node.value[0]
    gone = {node.name} if op == "final" else set()
    return [
        make(op, node.args, s.type, name=node.name, into=sorted(s.dims - gone), value=(step, slot))
        for slot, s in enumerate(step.states)
    ]


def leaders(nodes: Iterable[Node]) -> list[Node]:
    """One node for each cycle among these."""
    return [*dict.fromkeys(family(node)[0] for node in nodes if node.op in CYCLES)]


def initials(node: Node) -> tuple[Node, ...]:
    return node.args[len(node.value[0].operands) : -1]


def with_initials(node: Node, values: Sequence[Node]) -> Node:
    return build.rebuild(node, [*node.args[: -len(values) - 1], *values, node.args[-1]])


def updates(node: Node, states: Sequence[Node] = (), names: Names | None = None) -> list[Node]:
    """What each step leaves, in terms of `states` or else of the cycle's own `previous` nodes."""
    step: Step = node.value[0]
    leaves = dict(zip(step.operands, node.args, strict=False))
    leaves |= dict(zip(step.states, states or family(node), strict=True))
    own = dict(step.names)
    found = substituted(step.updates, leaves, own)
    if names is not None:
        names |= {new: own[new] for new in own if new not in step.names and new not in names}
    return found


def opened(node: Node, label: str, names: Names | None = None) -> list[Knot]:
    states = [
        placeholder(f"{label} {slot}", own.dims, own.type, is_seeded=own.is_seeded)
        for slot, own in enumerate(family(node))
    ]
    parts = zip(states, updates(node, states, names), initials(node), strict=True)
    return [Knot(*own, node.name, node.args[-1]) for own in parts]


def roots_of(knots: Iterable[Knot]) -> list[Node]:
    return [node for knot in knots for node in (knot.update, knot.initial)]


def with_roots(knots: Sequence[Knot], roots: Sequence[Node]) -> list[Knot]:
    return [
        replace(knot, update=update, initial=initial)
        for knot, update, initial in zip(knots, roots[::2], roots[1::2], strict=True)
    ]


def with_new_step(node: Node, change: Callable[[list[Node]], Sequence[Node]], names: Names) -> Node:
    """`node`, with a pass applied to the graphs of its step."""
    knots = opened(node, "in hand", names)
    new = zip(knots, change([knot.update for knot in knots]), strict=True)
    state = knots[node.value[1]].state
    return tied([replace(knot, update=update) for knot, update in new], [state], names)[0]


def with_steps(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots reach, and those of the steps on the way."""
    return walk(roots, lambda n: (*n.args, *n.value[0].updates) if n.op in CYCLES else n.args)


def carried_dims(roots: Iterable[Node]) -> dict[Node, frozenset[str]]:
    """For each node, those of its dimensions along which it depends on a cycle."""
    found: dict[Node, frozenset[str]] = {}
    for node in walk(roots):
        own = frozenset([node.name] * (node.op == "previous"))
        found[node] = own.union(*map(found.__getitem__, node.args)) & node.dims
    return found


def untied(roots: Sequence[Node], names: Names) -> tuple[list[Node], list[Knot]]:
    """The roots with each cycle that depends on a seed cut open, earlier cycles first."""
    knots: list[Knot] = []
    states: dict[Node, Node] = {}
    for at, node in enumerate(leaders(node for node in walk(roots) if node.is_seeded)):
        own = opened(node, str(at), names)
        knots += with_roots(own, substituted(roots_of(own), states, names))
        states |= {closed: knot.state for closed, knot in zip(family(node), own, strict=True)}
    return substituted(roots, states, names) if knots else [*roots], knots


def groups(knots: Sequence[Knot]) -> list[list[Knot]]:
    """Those that depend on each other, with each group after all that it reads."""
    by_state = {knot.state: knot for knot in knots}

    def operands(node: Node) -> Sequence[Node]:
        return roots_of([by_state[node]]) if node in by_state else node.args

    reach = {own.state: by_state.keys() & {*walk([own.state], operands)} for own in knots}
    found: dict[frozenset[Node], list[Knot]] = {}
    for knot in sorted(knots, key=lambda own: len(reach[own.state])):
        found.setdefault(frozenset(reach[knot.state]), []).append(knot)
    return [*found.values()]


def carried_part(knots: Sequence[Knot]) -> list[Node]:
    """The nodes of the step that depend on its states, operands first."""
    found = dict.fromkeys(knot.state for knot in knots)
    for node in walk(knot.update for knot in knots):
        found |= {node: None} if not found.keys().isdisjoint(node.args) else {}
    return [*found]


def is_cycle(group: Sequence[Knot]) -> bool:
    return group[0].update in carried_part(group)


def tied(knots: Sequence[Knot], roots: Sequence[Node], names: Names) -> list[Node]:
    """The roots, with each state as a `previous` node; or as a shift, if it closes no cycle."""
    closed: dict[Node, Node] = {}
    for group in groups(knots):
        own = with_roots(group, substituted(roots_of(group), closed, names))
        if is_cycle(own):
            closed |= zip((knot.state for knot in own), _closed(own, names), strict=True)
        else:
            (knot,) = own
            closed[knot.state] = build.previous(knot.update, knot.dim, knot.reverse, knot.initial)
    return substituted(roots, closed, names) if knots else [*roots]


def _closed(knots: Sequence[Knot], names: Names) -> list[Node]:
    carried = carried_part(knots)
    inside = {*carried}
    read = (arg for node in carried for arg in node.args if arg not in inside)
    operands = [*dict.fromkeys(arg for arg in read if arg.op != "const")]

    def leaves(kind: str, nodes: Iterable[Node]) -> dict[Node, Node]:
        return {
            node: make("operand", (), node.type, name=kind, into=sorted(node.dims), value=at)
            for at, node in enumerate(nodes)
        }

    states, given = leaves("state", (knot.state for knot in knots)), leaves("given", operands)
    own = {node: names[node] for node in carried if node in names}
    body = substituted([knot.update for knot in knots], states | given, own)
    labels = {node: name for node, name in own.items() if node not in inside}
    step = Step(tuple(body), tuple(states.values()), tuple(given.values()), labels)
    args = (*operands, *(knot.initial for knot in knots), knots[0].reverse)
    return family(make("previous", args, body[0].type, name=knots[0].dim, value=(step, 0)))


def substituted(roots: Sequence[Node], values: Mapping[Node, Node], names: Names) -> list[Node]:
    """As `build.substitute`, and in the written rules of callees too."""

    def in_rule(linear: Linear | None) -> Linear | None:
        if linear is None:
            return None
        new = rewrite(filter(None, linear.results), rule)
        return replace(linear, results=tuple(own and new[own] for own in linear.results))

    def rule(node: Node, args: list[Node]) -> Node:
        if node in values:
            return values[node]
        if node.op != "ruled" or tuple(args) == node.args:
            return build.rebuild(node, args)
        rules, position = node.value
        rules = replace(rules, jvp=in_rule(rules.jvp), vjp=in_rule(rules.vjp))
        return make("ruled", args, node.type, into=node.into, value=(rules, position))

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]
