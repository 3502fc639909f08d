"""How large a size, a param or an integer must be to get past the constants that it meets.

`index(N) // 64` is 0 in every small call, so small calls cannot tell it from 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import DTYPES, INDEX, integer_range
from nuvecgen.codegen.graph.node import BARRIERS, Node, rewrite, walk

_USUAL = 4
"""What a small call reaches."""
_LARGEST_EXPONENT = 64
_DIVISIONS = ("divide", "floor_divide")

_INVERSES: dict[str, Callable[[float], float]] = {
    "sqrt": lambda y: y * y,
    "log": lambda y: math.exp(min(y, _LARGEST_EXPONENT)),
    "log1p": lambda y: math.exp(min(y, _LARGEST_EXPONENT)),
    "log2": lambda y: math.exp2(min(y, _LARGEST_EXPONENT)),
}


def reaches(roots: Sequence[Node], params: Mapping[str, object], limit: int) -> dict[str, int]:
    """By dimension, param and integer input, for those that a small call leaves short.

    `params` count as constants too. A constant that only a number above `limit` passes is ignored.
    """
    numbers = _numbers(roots, params)
    needed: dict[Node, float] = dict.fromkeys(roots, 1.0)
    found: dict[str, float] = {}
    for node in reversed(walk(roots)):
        own = 1.0 if node.type.kind == "bool" else needed[node]
        for name in _sources(node):
            found[name] = max(found.get(name, 0), own)
        for position, arg in enumerate(node.args):
            need = _of_operand(node, position, own, numbers)
            needed[arg] = max(needed.get(arg, 1.0), need if need <= limit else own)
    return {name: 2 * math.ceil(need) + 3 for name, need in found.items() if need > _USUAL}


def _numbers(roots: Sequence[Node], params: Mapping[str, object]) -> dict[Node, float]:
    """The magnitude of each value that constants and params decide."""

    def fold(node: Node, args: list[Node]) -> Node:
        value = params.get(node.name) if node.op == "param" else None
        if node.op == "convert" and node.type.kind == args[0].type.kind:
            value = args[0].value if args[0].op == "const" else None
        is_number = node.type.kind in ("int", "float") and isinstance(value, int | float)
        return build.const(value, node.type) if is_number else build.rebuild(node, args)

    hosts = [node for node in walk(roots) if node.is_host]
    return {
        node: abs(folded.value)
        for node, folded in rewrite(hosts, fold).items()
        if folded.op == "const" and folded.type.kind in ("int", "float")
    }


def _sources(node: Node) -> Sequence[str]:
    """What a value grows with. A sum or a scan counts along its dimension."""
    if node.op in ("index", "size", "shape", "param"):
        return [node.name]
    if node.op == "input":
        return [node.name] if node.type.kind == "int" else []
    return (*node.over, *node.into) if node.op in BARRIERS else ()


def _of_operand(node: Node, position: int, own: float, numbers: Mapping[Node, float]) -> float:
    """How large one operand must be for `node` to be as large as `own`."""
    if node.op in _INVERSES:
        return _INVERSES[node.op](own)
    if node.op == "convert" and node.type != INDEX and node.type.name in DTYPES:
        return max(own, integer_range(node.type.name).stop)
    if len(node.args) != 2:
        return own
    other = numbers.get(node.args[1 - position])
    if other is None and position == 1 and node.op in _DIVISIONS:
        return 1
    if other is None:
        return own * _USUAL if node.op == "floor_divide" else own
    if node.op == "multiply":
        return own / other if other else own
    if position == 0 and node.op in _DIVISIONS:
        return own * other
    if position == 0 and node.op == "shift_right":
        return own * math.exp2(min(other, _LARGEST_EXPONENT))
    if position == 0 and node.op == "pow" and 0 < other < 1:
        return math.exp(min(math.log(own) / other, _LARGEST_EXPONENT))
    return own + other
