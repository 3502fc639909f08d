"""Finds the arguments that a host can change to get other random numbers, and nothing else."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import Node, walk


def seeds_of(
    signature: Signature, outputs: Sequence[Node], draws: Collection[Node]
) -> tuple[str, ...] | None:
    """None if nothing is drawn, and empty if some draw has no such argument.

    The first operand of each of `draws` is its key.
    """
    if not draws:
        return None
    roots = [*outputs, *(step.value for step in signature.derived)]
    others = _arguments(walk(roots, lambda node: node.args[node in draws :]))
    others |= {tensor.name for tensor in signature.inputs if tensor.default is not None}
    others |= {param.name for param in signature.params if param.kind != "int"}
    found = [_arguments(walk(draw.args[:1])) - others for draw in draws]
    return tuple(sorted(set().union(*found))) if all(found) else ()


def _arguments(nodes: Iterable[Node]) -> set[str]:
    return {n.name for n in nodes if n.op in ("input", "param") and n.type.kind == "int"}
