"""Sees the values of a launch of products as tiles: which dimensions their two axes run over."""

from __future__ import annotations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.kernel import axes
from nuvecgen.codegen.kernel.addressing import Addressing
from nuvecgen.codegen.kernel.axes import COL, ROW
from nuvecgen.codegen.kernel.elements import Elements, lowered_operands
from nuvecgen.codegen.schedule.plan import Plan, Stage

Side = tuple[tuple[str, ...], str]
"""Some dimensions, and the axis that runs over them all."""


class TileViews:
    def __init__(self, plan: Plan, stage: Stage, names: Names) -> None:
        assert stage.contraction is not None
        self.plan, self.stage, self.names = plan, stage, names
        self.fixed: list[Side] = [
            (stage.contraction.batch, axes.MATRIX),
            (stage.contraction.laps, axes.LAP),
            *([((stage.pieces.dim,), axes.PIECE)] if stage.pieces else []),
        ]
        self.finished: dict[Node, Node] = {}
        """What stands for each sum."""
        self.padded: set[Node] = set()
        """The tiles that are zero past the end of the depth as they are."""
        self._views: dict[tuple[Side, ...], Elements] = {}

    def view(self, *sides: Side) -> Elements:
        if sides not in self._views:
            # An inner product may sum over a dimension that is fixed around it, so that is last.
            runs = [(dims, build.index(axis)) for dims, axis in (*self.fixed, *sides)]
            addressing = Addressing(self.plan, self.stage, self.names, runs)
            for dims, axis in sides:
                if axis != ROW and (axis != COL or self.stage.frame.other_cols):
                    exists = build.apply("less", build.index(axis), self.plan.count(dims))
                    addressing.extents[axis] = exists
                    label = "".join(dims).lower() if axis == COL else axis
                    self.names[exists] = f"{label}_inside"
            self._views[sides] = Elements(self.plan, self.stage, addressing, self.names)
        return self._views[sides]

    def lower(self, view: Elements, root: Node, given: dict[Node, Node] | None = None) -> Node:
        """With `given`, some values stand in for others, and nothing is remembered."""
        done = view.lowered if given is None else dict(given)
        done.update(self.finished)
        for node in walk([root], lambda node: () if node in done else lowered_operands(node)):
            if node not in done:
                done[node] = view.element(node, [done[arg] for arg in lowered_operands(node)])
                if node in self.plan.names:
                    self.names.setdefault(done[node], self.plan.names[node])
        return done[root]

    def operand(
        self, view: Elements, root: Node, axis: str, given: dict[Node, Node] | None = None
    ) -> Node:
        """A tile that is zero past the end of the sum along `axis`."""
        value, exists = self.lower(view, root, given), view.addressing.extents[axis]
        read, conditions = _selected(value)
        load = read.args[0] if read.op == "convert" and read.args[0].type.kind == "int" else read
        is_read = load.op == "load" and exists in build.terms("and", load.args[1])
        if not is_read or any(not own.dims - {axes.MATRIX} <= load.dims for own in conditions):
            return value if value in self.padded else masked(exists, value, build.ZERO)
        # A masked load fills in zeros itself, so the tile need not pass through registers.
        offset, mask = load.args[0], build.all_of([load.args[1], *conditions])
        filled = make("load", (offset, mask), REAL, name=load.name, value=True)
        self.names[filled] = self.names.get(load, load.name)
        return filled


def masked(exists: Node, value: Node, filler: Node) -> Node:
    """A value that has a mask with the same filler takes one selection for both."""
    if value.op == "where" and not value.args[0].is_static and filler in value.args[1:]:
        condition, chosen, other = value.args
        if other is not filler:
            condition, chosen = build.negation(condition), other
        return build.where(build.all_of([condition, exists]), chosen, filler)
    return build.where(exists, value, filler)


def _selected(value: Node) -> tuple[Node, list[Node]]:
    """What `value` is where some conditions all hold, if elsewhere it is zero."""
    if value.op != "where":
        return value, []
    condition, chosen, other = value.args
    if build.is_const(chosen, 0):
        condition, chosen, other = build.negation(condition), other, chosen
    inner, conditions = _selected(chosen)
    if build.is_const(other, 0) and not condition.is_static:
        return inner, [condition, *conditions]
    same, others = _selected(other)
    if same is inner and condition.is_static:
        return inner, [build.where(condition, build.all_of(conditions), build.all_of(others))]
    return value, []
