"""Finds the carried states of linear attention, whether `recurrence` or `previous` spells them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.combiner import of_primitive
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import BATCH, Node, walk
from nuvecgen.codegen.graph.products import (
    as_outer_product,
    factors,
    is_linear_in,
    varying_part,
    with_outer_factors,
)

_ONE = build.const(1, REAL)


@dataclass(frozen=True)
class Read:
    """A sum of the state times `queries`, along the dimensions that only `keys` gave it."""

    total: Node
    queries: Node
    keys: Node
    values: Node
    over: tuple[str, ...]

    def finished(self, total: Node) -> Node:
        scaled = with_outer_factors(self.total.args[0], self.over, total)
        return build.reduce("sum", scaled, {*self.total.over} - {*self.over})


@dataclass(frozen=True)
class LinearState:
    """state = decay * previous(state) + left * right, and all that uses it."""

    dim: str
    reverse: Node
    decay: Node
    left: Node
    right: Node
    initial: Node
    features: tuple[str, ...]
    """The two sides of the matrix."""
    reads: tuple[Read, ...]
    finals: tuple[Node, ...]
    """The takes of its last step."""


@dataclass(frozen=True)
class _Affine:
    node: Node
    """The state after each step."""
    dim: str
    reverse: Node
    decay: Node
    gain: Node
    initial: Node


def linear_states(roots: Sequence[Node], signature: Signature) -> Iterator[LinearState]:
    users = defaultdict(list)
    for node in walk(roots):
        for arg in node.args:
            users[arg].append(node)
    tensors = [{*own.dims} for own in (*signature.inputs, *signature.outputs)]
    for node in walk(roots):
        if node.type != REAL or any(node.dims <= dims for dims in tensors):
            continue
        reader = {"recurrence": _of_recurrence, "previous": _of_cycle}.get(node.op, _of_running_sum)
        own = reader(node)
        if own and own.dim != BATCH and (state := _with_uses(own, users)):
            yield from [state] * (node not in _reached_otherwise(roots, state))


def _reached_otherwise(roots: Sequence[Node], state: LinearState) -> list[Node]:
    operands = {own.total: (own.queries, own.finished(_ONE)) for own in state.reads}
    return walk(roots, lambda n: () if n in state.finals else operands.get(n, n.args))


def _of_recurrence(node: Node) -> _Affine:
    (decay, gain, reverse), initial = node.args, build.ZERO
    if gain.op == "where" and gain.args[0] is build.is_first(node.name, reverse):
        first, later = gain.args[1:]
        carried = first.args[0] if first.op == "add" else first
        candidates = (carried, *carried.args)
        for own in (own for own in candidates if node.name not in own.dims):
            if build.add(build.multiply(decay, own), later) is first:
                gain, initial = later, own
    return _Affine(node, node.name, reverse, decay, gain, initial)


def _of_running_sum(node: Node) -> _Affine | None:
    """A callee's written rule is left out only if it is that of a running sum."""
    scan = node.args[0] if node.op == "ruled" else node
    if scan.op != "scan" or scan.value[0].bodies != of_primitive("add", build.ZERO).bodies:
        return None
    gain, reverse = scan.args
    if node.op == "ruled":
        rule = node.value[0].jvp
        seeds = [*filter(None, rule.seeds)] if rule else []
        exact = [build.recurrence(_ONE, seed, scan.name, reverse) for seed in seeds]
        if not rule or [*rule.results] != exact or gain not in node.args:
            return None
    return _Affine(node, scan.name, reverse, _ONE, gain, build.ZERO)


def _of_cycle(node: Node) -> _Affine | None:
    update, *others = cycles.updates(node)
    parts = None if others else _affine_parts(update, node)
    return parts and _Affine(update, node.name, node.args[-1], *parts, *cycles.initials(node))


def _affine_parts(value: Node, state: Node) -> tuple[Node, Node] | None:
    """`a` and `b`, if the value is `a * state + b`."""
    if value is state:
        return _ONE, build.ZERO
    if state not in walk([value]):
        return build.ZERO, value
    parts = [own for arg in value.args if (own := _affine_parts(arg, state))]
    if len(parts) < len(value.args):
        return None
    if value.op in ("add", "subtract", "negative"):
        linear = [*range(len(parts))]
    elif value.op == "where":
        linear = [1, 2]
    elif value.op in ("multiply", "divide"):
        linear = [int(value.op == "multiply" and parts[0][0] is build.ZERO)]
    else:
        return None
    if any(part[0] is not build.ZERO for at, part in enumerate(parts) if at not in linear):
        return None

    def side(which: int) -> Node:
        args = [parts[at][which] if at in linear else arg for at, arg in enumerate(value.args)]
        is_zero = all(args[at] is build.ZERO for at in linear)
        return build.ZERO if is_zero else build.rebuild(value, args)

    return side(0), side(1)


def _with_uses(own: _Affine, users: Mapping[Node, Sequence[Node]]) -> LinearState | None:
    def is_scaled(node: Node) -> bool:
        return node.op in ("multiply", "divide", "negative", "where")

    uses = walk([own.node], lambda node: users[node] if node is own.node or is_scaled(node) else ())
    totals = (node for node in uses if (node.op, node.name) == ("reduce", "sum"))
    reads = [read for total in totals if (read := _read(total, own))]
    if not reads:
        return None
    ends = (build.where(own.reverse, build.integer(0), at) for at in _last_positions(own.dim))
    size = build.size(own.dim)
    lasts = [build.take(own.node, {own.dim: build.clamped(at, size)}) for at in ends]
    left, right = reads[0].keys, reads[0].values
    features = sorted((left.dims ^ right.dims) - own.decay.dims - {own.dim})
    finals = tuple(node for node in users[own.node] if node in lasts)
    return LinearState(
        own.dim, own.reverse, own.decay, left, right, own.initial, (*features,), (*reads,), finals
    )


def _last_positions(dim: str) -> tuple[Node, Node]:
    return build.integer(-1), build.subtract(build.size(dim), build.integer(1))


def _read(total: Node, own: _Affine) -> Read | None:
    # A sum over the heads too comes after each head's own.
    (term,), over = total.args, tuple(dim for dim in total.over if dim not in own.decay.dims)
    is_linear = own.node in factors(term, over) and is_linear_in(term, own.node)
    if not is_linear or not over or own.dim in total.over:
        return None
    (queries,) = build.substitute([varying_part(term, over)], {own.node: _ONE})
    keys, values = as_outer_product(own.gain, over)
    has_columns = bool(values.dims - keys.dims - queries.dims - own.decay.dims - {own.dim})
    if not (has_columns and keys.dims >= {*over} and queries.dims >= {*over}):
        return None
    return Read(total, queries, keys, values, over)
