"""Cuts a graph once for each side of a static choice, where one side would slow the other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import CYCLES, Node, walk
from nuvecgen.codegen.schedule.cutter import Cutter, with_values
from nuvecgen.codegen.schedule.plan import Write


def costly_choice(pending: Sequence[Write]) -> Node | None:
    """The condition of a result that needs the states of all steps, or takes steps at all, on just
    one of its sides."""
    for value in (write.value for write in pending):
        if value.op == "where" and value.args[0].is_static:
            condition, chosen, other = value.args
            if _use_of_states(chosen) != _use_of_states(other):
                return condition
    return None


def _use_of_states(root: Node) -> tuple[bool, bool]:
    nodes = walk([root])
    reads_all = any(node.op == "take" and node.args[0].op == "previous" for node in nodes)
    return reads_all, any(node.op in CYCLES for node in nodes)


def cut_each_side(cutter: Cutter, condition: Node, cut: Callable[[Cutter], None]) -> None:
    roots = [write.value for write in cutter.pending]
    for when, outcome in ((condition, build.TRUE), (build.negation(condition), build.FALSE)):
        values = build.substitute(roots, {condition: outcome}, cutter.names)
        ranks = build.substitute([*cutter.ranks.values()], {condition: outcome})
        absent = [dim for dim, n in zip(cutter.ranks, ranks, strict=True) if build.is_const(n, 0)]
        pending = [_without(write, absent) for write in with_values(cutter.pending, values)]
        cut(replace(cutter, pending=pending, when=build.all_of([cutter.when, when])))
    cutter.pending = []


def _without(write: Write, groups: Sequence[str]) -> Write:
    """A group with no axes has one position, so no kernel needs to go along it."""
    dims = (dim for dim in groups if dim in write.own_dims and dim not in write.value.dims)
    return replace(write, at={**write.at, **dict.fromkeys(dims, build.integer(0))})
