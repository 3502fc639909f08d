"""Decides which row kernels are worth trying on rows above the usual limit.

Only Triton's compiler knows whether such a row fits in registers. So the kernel's limit is a
constant with a name: a Triton launcher makes it a variable, and all else reads the usual number.
"""

from __future__ import annotations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.plan import Frame, Plan, Stage, Write

# Of values that vary along the columns: those loaded or summed across rows, the sums, and all.
# A kernel with more would cost a compile, only to spill.
_MOST_HELD, _MOST_SUMMED, _MOST_STEPS = 4, 1, 32
_USUAL = build.integer(RESIDENT_COLUMNS)
_RAISABLE = make("const", (), INDEX, name="widest", value=RESIDENT_COLUMNS)


def widest_row(cutter: Cutter, frame: Frame, writes: list[Write]) -> Node:
    is_worth_trying = _saves_a_pass(frame, writes) and _may_fit(frame, writes)
    return _RAISABLE if is_worth_trying and not cutter.stages else _USUAL


def raisable_limit(plan: Plan, stage: Stage) -> Node | None:
    """A launcher starts again if the row does not fit, so no launch may come before this one."""
    is_first_row = stage.family == "row" and stage == plan.stages[0]
    return _RAISABLE if is_first_row and _RAISABLE in walk([stage.when]) else None


def is_above_usual(plan: Plan, stage: Stage) -> Node:
    """The static condition that a row kernel holds a row above the usual limit."""
    if raisable_limit(plan, stage) is None:
        return build.FALSE
    return build.flag(build.apply("greater", plan.count(stage.frame.cols), _USUAL))


def _saves_a_pass(frame: Frame, writes: list[Write]) -> bool:
    """A loop too reads a row once, unless what it writes for each element waits for a reduction."""
    tiled = (w.value for w in writes if not w.is_per_row(frame) and w.kind != "row partial")
    return any(node.op == "reduce" for node in walk(tiled))


def _may_fit(frame: Frame, writes: list[Write]) -> bool:
    nodes = walk(write.value for write in writes)
    wide = [node for node in nodes if not node.dims.isdisjoint(frame.cols)]
    summed = sum(write.kind == "partial" for write in writes)
    held = sum(node.op == "input" for node in wide) + summed
    return held <= _MOST_HELD and summed <= _MOST_SUMMED and len(wide) <= _MOST_STEPS
