"""Whether an operand of a product is sure to fit the dtype of the tensors that it comes from."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import IntEnum

from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import Buffer

_AT_MOST_ONE = ("sigmoid", "tanh", "sin", "cos", "erf", "sign")
_NO_LARGER = ("negative", "abs", "maximum", "minimum", "silu", "gelu", "where", "take")
_SMALL_INTEGERS = ("int8", "uint8", "int16")


class _Size(IntEnum):
    AT_MOST_ONE = 0
    AS_STORED = 1
    UNKNOWN = 2


def is_bounded(operand: Node, buffers: Mapping[str, Buffer], weights: Collection[Node]) -> bool:
    """`weights` are known to lie between 0 and 1."""
    sizes: dict[Node, _Size] = {}
    nodes = walk([operand])
    wide = (node for node in nodes if node.op == "input" and node.dims >= operand.dims)
    dtypes = {buffers[node.name].dtype for node in wide} - {REAL.name}
    for node in nodes:
        own = [sizes[arg] for arg in node.args if arg.type == REAL]
        if node in weights or node.op in _AT_MOST_ONE:
            sizes[node] = _Size.AT_MOST_ONE
        elif node.op in _NO_LARGER:
            sizes[node] = max(own, default=_Size.UNKNOWN)
        elif node.op == "multiply" and _Size.AT_MOST_ONE in own:
            sizes[node] = max(own)
        elif node.op == "const" and node.type == REAL and abs(node.value) <= 1:
            sizes[node] = _Size.AT_MOST_ONE
        else:
            sizes[node] = _Size.AS_STORED if _is_stored(node, buffers, dtypes) else _Size.UNKNOWN
    return sizes[operand] != _Size.UNKNOWN


def _is_stored(node: Node, buffers: Mapping[str, Buffer], dtypes: Collection[str]) -> bool:
    if node.op == "convert":
        return node.args[0].type.name in _SMALL_INTEGERS
    if node.op == "round":
        return node.name in (*dtypes, "float16")
    return node.op == "input" and buffers[node.name].dtype in dtypes
