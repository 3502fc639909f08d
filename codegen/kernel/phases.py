"""Builds the tree of a launch whose steps have phases: for each, a launch over rows in a loop."""

from __future__ import annotations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Names, Node
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.axes import COL, ROW, STEP, inside
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.rows import lower_rows
from nuvecgen.codegen.kernel.tree import Block, Call, Loop, rewritten
from nuvecgen.codegen.schedule.plan import Plan, Stage

_ZERO = build.integer(0)


def lower_phases(plan: Plan, stage: Stage, primitives: Primitives, *, on_tiles: bool) -> Kernel:
    assert stage.steps is not None
    names: Names = {}
    body: Block = ()
    for phase in stage.phases:
        own = lower_rows(plan, phase, primitives, on_tiles=on_tiles)
        names |= own.names
        rows = plan.count(phase.frame.rows)
        body += Loop(ROW, _ZERO, rows, _within_its_frame(own, names)), Call("barrier", ())
    return Kernel(plan, stage, (Loop(STEP, _ZERO, plan.count([stage.steps.dim]), body),), names)


def _within_its_frame(phase: Kernel, names: Names) -> Block:
    """The kernel's tile is as wide as its widest phase."""
    width = phase.plan.count(phase.stage.frame.cols)
    exists = build.apply("less", build.index(COL), width)
    names[exists] = f"{''.join(phase.stage.frame.cols).lower() or 'first'}_inside"

    def rule(node: Node, args: list[Node]) -> Node:
        return exists if node is inside(COL) else build.rebuild(node, args)

    return rewritten(phase.body, rule, names)
