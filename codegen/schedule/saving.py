"""Has the forward pass store some values, and the VJP read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Names, Node, walk
from nuvecgen.codegen.graph.program import Buffer, Program, Programs, Result, roots_of
from nuvecgen.codegen.schedule.names import UniqueNames, barrier_names, purposes, reciprocal_name

_SCALING_OPERANDS = {"multiply": {0, 1}, "where": {1, 2}}
_SCALING_OPERANDS |= {op: {0} for op in ("divide", "negative", "abs", "square", "take")}


def save_for_vjp(
    programs: Programs,
    kept: Sequence[Node],
    outputs: Mapping[Node, Buffer],
    order: Sequence[str],
    buffer_names: UniqueNames,
) -> tuple[Program, Program, Names]:
    """The forward program with its extra results, the VJP that reads them, and their buffers."""
    forward, vjp = programs.forward, programs.vjp
    primal = set(walk(result.value for result in forward.results))
    roots = [result.value for result in vjp.results]
    reached = walk(roots, lambda node: () if node in kept else node.args)
    users: dict[Node, list[Node]] = {node: [] for node in reached}
    for node in reached:
        for arg in () if node in kept else node.args:
            users[arg].append(node)

    def finished(node: Node) -> Node:
        """A mean in place of its sum: the last value that this one alone leads to."""
        while node not in roots and len(users[node]) == 1:
            (user,) = users[node]
            if user not in primal or user.type != REAL or user.op == "where":
                break
            if not all(arg is node or arg.is_host for arg in user.args):
                break
            node = user
        return node

    need = needs((root, build.TRUE) for root in roots)
    settled_by_forward = {node for node in primal if node.is_static}
    # A value may be new to the forward pass, which then computes it only to save it.
    new = [value for value in kept if value not in primal]
    known = {n: name for n, name in barrier_names(roots, vjp.names).items() if n in new}
    labels = barrier_names([*roots_of(forward), *new], known | forward.names)
    purpose = purposes([*roots_of(forward), *new], forward.names)
    buffers: dict[Node, Buffer] = {}
    places: Names = {}
    for value in kept:
        if value in outputs:
            buffers[value], places[value] = outputs[value], outputs[value].name
            continue
        node = finished(value)
        when = build.all_of(
            term
            for term in need[node]
            if term in settled_by_forward or build.negation(term) in settled_by_forward
        )
        label = labels.setdefault(node, reciprocal_name(node, labels) or f"{purpose[node]}_input")
        is_output = any(label == result.buffer.name for result in forward.results)
        name = buffer_names.new(
            f"{label}_{'unrounded' if node.type == REAL else 'kept'}" if is_output else label
        )
        dims = tuple(sorted(node.dims, key=order.index))
        buffers[node], places[value] = Buffer(name, node.type.name, dims, when=when), name

    names = dict(vjp.names)
    reads = {node: build.tensor(own.name, own.dims, node.type) for node, own in buffers.items()}
    values = build.substitute(roots, reads, names)
    results = tuple(replace(r, value=value) for r, value in zip(vjp.results, values, strict=True))
    statistics = tuple(
        Result(replace(buffer, is_optional=True), node)
        for node, buffer in buffers.items()
        if node not in outputs
    )
    return (
        replace(forward, results=forward.results + statistics, names=labels),
        Program(vjp.mode, vjp.inputs + tuple(buffers.values()), results, names),
        places,
    )


def is_only_a_factor(output: Node, vjp: Program) -> bool:
    """Whether nothing magnifies its rounding, as a comparison, a difference, a divisor or another
    tensor could. The VJP then needs no input either, which is what makes reading it worthwhile."""
    seeds = {buffer.name for buffer in vjp.inputs if buffer.name != buffer.like}
    factors, gradients = {output}, set[Node]()
    roots = (result.value for result in vjp.results)
    for node in walk(roots, lambda node: () if node is output else node.args):
        if node.op == "input" and node.type == REAL and node.name not in seeds:
            return False
        if (node.op == "input" and node.name in seeds) or not gradients.isdisjoint(node.args):
            gradients.add(node)
        uses = {at for at, arg in enumerate(node.args) if arg in factors}
        if not uses <= _SCALING_OPERANDS.get(node.op, set()):
            return False
        if uses and node not in gradients:
            factors.add(node)
    return True


def only_meets_cotangents(output: Node, vjp: Program) -> bool:
    """Whether the VJP uses it, and only in sums of its products with a gradient."""
    seeds = {buffer.name for buffer in vjp.inputs if buffer.name != buffer.like}
    nodes = walk(roots_of(vjp), lambda node: () if node is output else node.args)
    terms, is_summed = {output}, False
    for node in nodes:
        uses = {at for at, arg in enumerate(node.args) if arg in terms}
        if uses and (node.op, node.name) == ("reduce", "sum"):
            is_summed = any(own.op == "input" and own.name in seeds for own in walk([node]))
            if not is_summed:
                return False
        elif not uses <= _SCALING_OPERANDS.get(node.op, set()):
            return False
        elif uses:
            terms.add(node)
    return is_summed
