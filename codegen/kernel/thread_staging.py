"""Puts a product's right operand into threadgroup memory, eight neighbours at a time."""

from __future__ import annotations

from collections.abc import Hashable

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import INDEX, REAL
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.kernel.axes import CELL, COL, DEPTH_T, LANE, SPAN
from nuvecgen.codegen.kernel.thread_items import ItemLoops
from nuvecgen.codegen.kernel.thread_shapes import CELL_ITEMS
from nuvecgen.codegen.kernel.threads import array, as_line
from nuvecgen.codegen.kernel.tree import Block, Call, Items, Start, Update

_CELL = make("builtin", (), INDEX, name="cell", into=(CELL,))


def staged(operand: Node, across: str, key: Hashable, loops: ItemLoops) -> tuple[Node, Block]:
    """The tile, and the statements that fill it."""
    axes = DEPTH_T, across
    lines = _lines(operand, axes, loops) if operand.op == "load" else {}
    dtype = loops.kernel.plan.buffers[operand.name].dtype if lines else REAL.name
    tile = make("staged", (), REAL, name=dtype, value=(key, across != COL), into=(LANE,))
    label = operand.name if operand.op == "load" else loops.names.get(operand, "right")
    loops.names[tile] = f"{label}_tile"
    if lines:
        goes_down, body = _copied(operand, tile, lines, across)
    else:
        items = array((key, "right"), REAL, str(CELL_ITEMS))
        loops.names[items] = f"{label}_items"
        item = make("element", (items,), REAL, name="i", over=(SPAN,), into=axes)
        fill = loops.along(axes, str(CELL_ITEMS), (Update(item, operand),))
        goes_down = _lies_down(operand, loops)
        body = Start(items, None), *fill, Call("stage_items", (tile, _CELL, items))
    return tile, (Start(tile, None), Items((CELL, *axes), body, goes_down))


def _lines(load: Node, axes: tuple[str, str], loops: ItemLoops) -> dict[str, tuple[Node, Node]]:
    """For each axis along which it steps evenly: the step, and how many positions are left."""
    found = {}
    for axis in axes:
        line, limits = as_line(load.args[0], axis), loops.limits(load.args[1], axis)
        if line and limits:
            found[axis] = line[1], build.subtract(limits[1], build.index(axis))
    return found


def _copied(
    load: Node, tile: Node, lines: dict[str, tuple[Node, Node]], across: str
) -> tuple[Node, Block]:
    goes_down = build.const(across not in lines, build.TRUE.type)
    if len(lines) == 2:
        goes_down = build.apply("not_equal", lines[across][0], build.integer(1))
    first, *_ = lines.values()
    sides = zip(lines.get(DEPTH_T, first), lines.get(across, first), strict=True)
    step, count = (build.where(goes_down, *pair) for pair in sides)
    address = make("address", load.args[:1], INDEX, name=load.name)
    return goes_down, (Call("stage_run", (tile, _CELL, address, step, count, load.args[1])),)


def _lies_down(operand: Node, loops: ItemLoops) -> Node:
    """Whether neighbours along the depth share their reads, or read neighbours in memory."""
    need = needs([(operand, build.TRUE)])
    if runs := [build.all_of(own) for node, own in need.items() if node.op == "repeated"]:
        return build.any_of(runs)
    for load in (node for node in need if node.op == "load" and DEPTH_T in node.dims):
        last = ("stride", load.name, len(loops.kernel.plan.buffers[load.name].dims) - 1)
        for step in walk(load.args[:1]):
            if any((arg.op, arg.name, arg.value) == last for arg in step.args):
                return build.TRUE if DEPTH_T in step.dims else build.FALSE
    return build.FALSE
