"""Chooses what the forward pass keeps for the VJP: what took a reduction. The rest is redone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, PART, Node, walk
from nuvecgen.codegen.graph.program import Buffer, Program, Programs, Result
from nuvecgen.codegen.schedule.agreement import compared
from nuvecgen.codegen.schedule.names import UniqueNames, name_barriers, purposes
from nuvecgen.codegen.schedule.products import is_inner

# Each takes one of the 31 buffers that a Metal kernel can bind.
_MOST_SAVED = 8
_SCALING_OPERANDS = {"multiply": {0, 1}, "where": {1, 2}}
_SCALING_OPERANDS |= {op: {0} for op in ("divide", "negative", "abs", "square", "take")}


def save_for_vjp(
    programs: Programs, order: Sequence[str], buffer_names: UniqueNames
) -> tuple[Program, Program]:
    """The forward program with its extra results, and the VJP that reads them."""
    forward, vjp = programs.forward, programs.vjp
    primal = set(walk(result.value for result in forward.results))
    roots = [result.value for result in vjp.results]

    outputs = {
        result.value: result.buffer
        for result in forward.results
        if _is_worth_reading(result, programs.overload.named_outputs, vjp)
    }
    largest = max((len({*buffer.dims} - {PART}) for buffer in forward.inputs), default=0)

    exact = compared(roots)

    def is_worth_keeping(node: Node) -> bool:
        is_costly = node.op in BARRIERS and len(node.dims.union(node.over)) >= largest
        is_storable = (node.type == REAL and not is_inner(node)) or node.op == "argsort"
        return node in outputs or ((is_costly or node in exact) and node in primal and is_storable)

    found = walk(roots, lambda node: () if is_worth_keeping(node) else node.args)
    kept = list(filter(is_worth_keeping, found))
    if len(kept) > _MOST_SAVED:
        # Operands go first, so that no maximum is kept without the sums that it was taken of.
        kept = [node for node in walk(roots) if node in kept][:_MOST_SAVED]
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
    labels = dict(forward.names)
    name_barriers([result.value for result in forward.results], labels)
    purpose = purposes([result.value for result in forward.results], forward.names)
    buffers: dict[Node, Buffer] = {}
    for node in kept:
        if node in outputs:
            buffers[node] = outputs[node]
            continue
        node = finished(node)
        when = build.all_of(
            term
            for term in need[node]
            if term in settled_by_forward or build.negation(term) in settled_by_forward
        )
        label = labels.setdefault(node, f"{purpose[node]}_input")
        is_output = any(label == result.buffer.name for result in forward.results)
        name = buffer_names.new(f"{label}_unrounded" if is_output else label)
        dims = tuple(sorted(node.dims, key=order.index))
        buffers[node] = Buffer(name, node.type.name, dims, when=when)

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
    )


def _is_worth_reading(output: Result, named: Collection[str], vjp: Program) -> bool:
    """A stored output is rounded. So it is read where a written rule asks and that saves a pass,
    or where the formula rounds it anyway and that saves a load."""
    value, buffer = output.value, output.buffer
    if value.dims != set(buffer.dims) or value.type != REAL:
        return False
    nodes = walk([value])
    if (value.op, value.name) == ("round", buffer.dtype):
        return sum(node.op == "input" and node.dims == value.dims for node in nodes) > 1
    saves_a_pass = buffer.name in named and any(node.op in BARRIERS for node in nodes)
    is_large = all({*own.dims} - {PART} <= value.dims for own in vjp.inputs)
    return saves_a_pass and is_large and _is_only_a_factor(value, vjp)


def _is_only_a_factor(output: Node, vjp: Program) -> bool:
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
