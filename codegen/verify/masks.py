"""Which places of a call's inputs only the dropped side of a `where` reads.

This follows the formula as written, and shares nothing with the guards that derivation makes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import Array, Evaluator
from nuvecgen.codegen.verify.subject import Subject

_ONE = build.const(1, REAL)
_MOST_STEPS = 16


class Masks:
    def __init__(self, subject: Subject) -> None:
        outputs = subject.overload.outputs
        written = plain(outputs, {}, {}, is_stable=False)
        uses = _uses([written[output] for output in outputs])
        self._uses = {node.name: use for node, use in uses.items() if node.op in ("input", "param")}
        self._dims = {tensor.name: tensor.dims for tensor in subject.signature.inputs}

    def dropped(self, call: Call, name: str) -> Array:
        """In the shape that the input has in the call."""
        is_used = call.as_tensor(name, self._is_used(call, name, self._dims[name]))
        return ~np.reshape(is_used.any(tuple(call.stretched_axes(name))), call.own_shape(name))

    def reads(self, call: Call, param: str) -> bool:
        return bool(self._is_used(call, param, ()))

    def _is_used(self, call: Call, name: str, dims: Sequence[str]) -> Array:
        sizes = call.dimensions
        evaluator = Evaluator(sizes, call.params, call.dtype)
        evaluator.axes = call.axes
        for tensor, array in call.inputs.items():
            own = self._dims[tensor]
            evaluator.bind(
                tensor, call.by_dimension(tensor, array).reshape([sizes[dim] for dim in own]), own
            )
        return evaluator.results([(self._uses.get(name, build.FALSE), dims)])[0]


def _uses(outputs: Sequence[Node]) -> dict[Node, Node]:
    """For each node, a condition that holds wherever an output may depend on its value."""
    parts: dict[Node, list[Node]] = defaultdict(list, {output: [build.TRUE] for output in outputs})
    uses = {}
    for node in reversed(walk(outputs)):
        uses[node] = build.any_of(parts[node])
        for arg, use in zip(node.args, _operand_uses(node, uses[node]), strict=True):
            parts[arg].append(_for_any_reader(use, use.dims - arg.dims))
    return uses


def _operand_uses(node: Node, use: Node) -> Iterator[Node]:
    """A mask of whole rows passes any step along those rows as it is."""
    terms = build.terms("and", use)
    steady = [term for term in terms if term.dims.isdisjoint((*node.over, *node.into))]
    varying = build.all_of(term for term in terms if term not in steady)
    for position in range(len(node.args)):
        yield build.all_of([*steady, _operand_use(node, position, varying)])


def _operand_use(node: Node, position: int, use: Node) -> Node:
    """Only a `where` drops anything: what a `take` or a scatter merely leaves out is in use."""
    if node.op == "where" and position:
        return node.args[0] if position == 1 else build.negation(node.args[0])
    if use is build.TRUE:
        return use
    match node.op, position:
        case "take", 0:
            return _use_of_source(node, use)
        case ("take", _) | ("put", 0):
            return use
        case "scatter" | "put", _:
            return _use_of_updates(node, use)
        case "scan" | "recurrence", _:
            backward = build.negation(node.args[-1])
            return _is_counted(
                build.recurrence(_ONE, build.convert(use, REAL), node.name, backward)
            )
        case "previous", _:
            return _use_in_steps(node, position, use)
        case "stack", _:
            return build.take(use, {node.name: build.integer(position)})
    return _anywhere(use, node.into)


def _use_in_steps(node: Node, position: int, use: Node) -> Node:
    """A step counts as reading all of its operands, until the last step whose state is used."""
    used = build.convert(_anywhere(use, use.dims - {node.name}), REAL)
    later = _is_counted(build.recurrence(_ONE, used, node.name, build.negation(node.args[-1])))
    return later if node.name in node.args[position].dims else _anywhere(later, [node.name])


def _use_of_source(take: Node, use: Node) -> Node:
    over = take.dims - take.args[0].dims.difference(take.over)
    readers, users = (
        _is_counted(build.scatter(build.convert(own, REAL), over, build.positions(take)))
        for own in (build.TRUE, use)
    )
    is_unread = build.all_of([build.negation(readers), _anywhere(use, over)])
    return build.any_of([users, is_unread])


def _use_of_updates(scatter: Node, use: Node) -> Node:
    at = build.positions(scatter)
    lands = build.all_of(build.in_range(position, dim) for dim, position in at.items())
    return build.where(lands, build.take(use, at), _anywhere(use, at))


def _for_any_reader(use: Node, readers: frozenset[str]) -> Node:
    """Readers along these dimensions may share a tile, and so a NaN that one of them keeps.

    So a place counts as dropped only if one plain mask, on its own, drops it for all of them.
    """
    if use.dims.isdisjoint(readers):
        return use
    for op, join in (("and", build.all_of), ("or", build.any_of)):
        if len(terms := build.terms(op, use)) > 1:
            return join(_for_any_reader(term, readers) for term in terms)
    steps = [node for node in walk([use]) if node.args and not node.is_host]
    is_plain = len(steps) <= _MOST_STEPS and not any(node.op in BARRIERS for node in steps)
    return _anywhere(use, readers) if is_plain else build.TRUE


def _anywhere(condition: Node, dims: Iterable[str]) -> Node:
    over = condition.dims.intersection(dims)
    return build.anywhere(condition, over) if over else condition


def _is_counted(count: Node) -> Node:
    return build.apply("greater", count, build.ZERO)
