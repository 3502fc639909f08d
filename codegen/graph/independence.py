"""The dimensions along which an op is a plain map, so that a host may batch or shard them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nuvecgen.codegen.graph.function import Arrangement, Derived, Requirement, Signature
from nuvecgen.codegen.graph.node import BATCH, Node, walk
from nuvecgen.codegen.graph.program import Programs, Result

_MEASURES = ("size", "shape", "pitch")


def independent_dims(signature: Signature, overloads: Sequence[Programs]) -> tuple[str, ...]:
    """Cut every tensor along one of these, and each result is cut alike. The gradient of an input
    that lacks the dimension is then the sum of the parts' gradients."""
    tied = {*_tied_by_signature(signature)}
    inputs = {tensor.name for tensor in signature.inputs}
    for programs in overloads:
        # A surrogate rule can mix positions that the forward pass keeps apart.
        for program in (programs.forward, programs.vjp, programs.jvp):
            for result in program.results:
                tied.update(_tied_by_result(result, inputs))
    return tuple(
        dim
        for dim in signature.outputs[0].axes
        if dim not in tied
        and all(dim in tensor.axes for tensor in signature.outputs)
        and any(dim in tensor.axes for tensor in signature.inputs)
    )


def _tied_by_signature(signature: Signature) -> Iterator[str]:
    yield from (group for group in signature.groups if group != BATCH)
    for tensor in (*signature.inputs, *signature.outputs):
        for axis in tensor.axes:
            if "*" in axis:
                yield from (axis, *axis.split("*"))
    for step in signature.steps:
        nodes = []
        if isinstance(step, Arrangement):
            yield from (*step.ranks, *step.flexible)
            # A shape that a param gives is that of the whole tensor.
            yield from (axis for tensor in signature.outputs for axis in tensor.axes if step.shape)
            nodes = walk(step.places.values())
        elif isinstance(step, Derived):
            nodes = walk([step.target, step.value])
        elif isinstance(step, Requirement):
            nodes = walk([step.condition], lambda node: () if _asks_if_empty(node) else node.args)
        yield from (node.name for node in nodes if node.op in _MEASURES)


def _asks_if_empty(node: Node) -> bool:
    """What is empty stays so in parts, and when it is repeated."""
    if node.op != "equal" or (node.args[1].op, node.args[1].value) != ("const", 0):
        return False
    return all(factor.op in ("size", "multiply") for factor in walk(node.args[:1]))


def _tied_by_result(result: Result, inputs: set[str]) -> Iterator[str]:
    seeded: set[Node] = set()
    for node in walk([result.value]):
        if node.op == "input":
            seeded |= set() if node.name in inputs else {node}
            continue
        if not seeded.isdisjoint(node.args):
            seeded.add(node)
        if node.op == "previous":
            yield from (node.name, *_mixed_in_step(node))
            continue
        yield from [node.name] if node.op in _MEASURES else node.into
        # A derivative is linear in its seeds, so a sum of them can be taken in parts. A guard
        # only says where that sum has no terms.
        is_sum = node.op == "scatter" or (node.op, node.name) == ("reduce", "sum")
        is_guard = (node.op, node.name) == ("reduce", "any")
        adds_up = (is_sum and node in seeded) or is_guard
        yield from (dim for dim in node.over if dim in result.buffer.dims or not adds_up)


def _mixed_in_step(node: Node) -> Iterator[str]:
    for own in walk(node.value[0].updates):
        yield from (*own.over, *own.into) if own.args else ()
