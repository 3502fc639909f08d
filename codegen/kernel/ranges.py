"""Whether an operand of a product is sure to fit the dtype of the tensors that it comes from."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import Buffer

_SELECTING = ("negative", "abs", "maximum", "minimum", "where", "take")
_SMALL_INTEGERS = ("int8", "uint8", "int16")


def is_bounded(operand: Node, buffers: Mapping[str, Buffer], weights: Collection[Node]) -> bool:
    """It only selects among stored values, or is one of the `weights`, whose largest is 1."""

    def choices(node: Node) -> list[Node]:
        return [arg for arg in node.args if arg.type == REAL] if node.op in _SELECTING else []

    reads = [node for node in walk([operand], choices) if node.op in ("input", "take")]
    rank = max((len(node.dims) for node in reads), default=0)
    wide = (node.args[0] if node.op == "take" else node for node in reads if len(node.dims) == rank)
    dtypes = {buffers[node.name].dtype for node in wide if node.op == "input"} - {REAL.name}

    def fits(node: Node) -> bool:
        match node.op:
            case "input":
                return buffers[node.name].dtype in dtypes
            case "round":
                return node.name in (*dtypes, "float16")
            case "convert":
                return node.args[0].type.name in _SMALL_INTEGERS
            case "const":
                return node.value in (0, 1, -1)
        return node.op in _SELECTING or node in weights

    return all(map(fits, walk([operand], choices)))
