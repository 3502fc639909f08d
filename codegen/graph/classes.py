"""The dimension that an op reduces as a head does its classes, so that devices may share it out."""

from __future__ import annotations

from collections.abc import Sequence

from nuvecgen.codegen.graph.dtypes import COMPLEX, REAL, SIGNED
from nuvecgen.codegen.graph.function import Derived, Requirement, Signature, Split
from nuvecgen.codegen.graph.node import BARRIERS, BATCH, Node, walk
from nuvecgen.codegen.graph.products import as_products
from nuvecgen.codegen.graph.program import Programs, roots_of


def class_dim(signature: Signature, programs: Programs) -> str | None:
    """Of several, one with a maximum comes first, and then the last axis."""
    is_plain = all(isinstance(step, Derived | Requirement | Split) for step in signature.steps)
    forward, nodes = walk(roots_of(programs.forward)), walk(roots_of(*programs.all[:2]))
    is_plain &= not (signature.overwrites or signature.takes_device)
    is_plain &= not (any(t.is_list for t in signature.inputs))
    others = {*BARRIERS} - {"reduce", "scatter"}
    if not is_plain or any(node.op in others or node.type == COMPLEX for node in nodes):
        return None
    sized = (s for s in signature.derived if s.target.op != "param")
    tied = {node.name for step in sized for node in walk([step.target, step.value])}
    axes = [axis for tensor in (*signature.inputs, *signature.outputs) for axis in tensor.axes]
    tied |= {BATCH, *(dim for axis in axes if "*" in axis for dim in axis.split("*"))}
    found = {}
    for dim in (dim for dim in reversed(axes) if dim not in tied):
        reductions = [n for n in forward if n.op == "reduce" and dim in n.over and n.type == REAL]
        is_classes = reductions and not _is_features(signature, dim, reductions)
        if is_classes and all(_can_cut(signature, node, dim) for node in nodes):
            found[dim] = any(node.name == "max" for node in reductions)
    return max(found, key=found.__getitem__, default=None)


def crosses(node: Node, dim: str) -> bool:
    """Whether every shard may have a part in its value."""
    return node.op in ("reduce", "take") and dim in node.over


def _is_features(signature: Signature, dim: str, reductions: Sequence[Node]) -> bool:
    """A matrix product sums over features, and a norm scales them by their squares. Models keep
    those whole, so kernels for their shards would only lengthen the file."""
    sums = [node for node in reductions if node.name == "sum"]
    if any(as_products(node.args[0], node.over) for node in sums):
        return True
    is_kept = all(dim in tensor.axes for tensor in signature.outputs)
    return is_kept and sums == reductions and any(node.args[0].op == "square" for node in sums)


def _can_cut(signature: Signature, node: Node, dim: str) -> bool:
    if node.op in ("shape", "pitch", "flatten", "coordinate"):
        return False
    if node.op == "scatter":
        return dim not in node.over
    if not crosses(node, dim):
        return True
    is_portable = node.type.kind != "int" or {*signature.choices(node.type.name)} <= {*SIGNED}
    return is_portable and dim not in node.dims
