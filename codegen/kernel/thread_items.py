"""A thread's loops over its items of a product's tile, and the arrays that are filled for them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.kernel.axes import COL, DEPTH, FEATURE, IS_FULL, LANE, ROW, SPAN, inside
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.thread_shapes import Shape
from nuvecgen.codegen.kernel.threads import array, as_line, element
from nuvecgen.codegen.kernel.tree import (
    Block,
    Items,
    Start,
    Statement,
    Update,
    descend,
    operands_of,
    rewritten,
    under,
)

_STEPS = {DEPTH: (LANE,), FEATURE: ("first_feature",), COL: ()}
"""What moves with each step along an axis, and not with each item."""


class ItemLoops:
    def __init__(self, kernel: Kernel, shape: Shape, names: Names) -> None:
        self.kernel, self.shape, self.names = kernel, shape, names

    def item(self, key: Hashable, name: str, axis: str | None, type: Type = REAL) -> Node:
        """The item at hand of an array of a thread's positions along an axis, for each row."""
        length = self.shape.length(axis) if axis else "1"
        rows = "" if self.shape.has_one_row else "BLOCKS * "
        whole = array(key, type, (rows + length).removesuffix(" * 1"))
        self.names[whole] = name
        if axis is None:
            place = "0" if self.shape.has_one_row else "r"
            return make("element", (whole,), type, name=place, over=(SPAN,), into=(LANE,))
        return element(whole, axis, "i" if self.shape.has_one_row else f"r * {length} + i")

    def rows(self, body: Block) -> Block:
        return body if self.shape.has_one_row or not body else (Items((ROW,), body),)

    def each(self, axis: str, body: Block) -> Block:
        """`body`, for each of a thread's rows and its positions along an axis."""
        if not body:
            return ()

        def with_lines(node: Node, args: list[Node]) -> Node:
            node = build.rebuild(node, args)
            return self.from_line(node, axis) or node

        body = rewritten(body, with_lines, self.names)
        return self.rows(self.along((axis,), self.shape.length(axis) if axis else "", body))

    def along(self, axes: tuple[str, ...], length: str, body: Block) -> Block:
        """A loop over items. What runs of them share is worked out first, and sums of runs too."""
        roots = [(node, when) for own, when in descend(body) for node in operands_of(own)]
        need, before, new = needs(roots), list[Statement](), dict[Node, Node]()

        def at_runs(value: Node) -> Node:
            firsts = (node for node in walk([value]) if node.op == "thinned")
            return build.substitute(
                [value], new | dict.fromkeys(firsts, build.index(axes[0])), self.names
            )[0]

        def filled(node: Node) -> Iterator[Statement]:
            value, run = node.args
            whole = array((node, axes), node.type, length)
            label = next((n.name for n in walk([value])[::-1] if n.op == "load"), "run")
            self.names[whole] = f"{self.names.get(node, label)}_runs"
            new[node] = make("element", (whole, run), node.type, over=(SPAN,), into=axes)
            is_sum = node.op == "run_sum"
            yield Start(whole, build.ZERO if is_sum else None)
            value = build.add(new[node], at_runs(value)) if is_sum else at_runs(value)
            loop = Items(
                axes, (Update(new[node], value),), step=build.integer(1) if is_sum else run
            )
            yield from under(build.all_of(need[node]), loop)

        nodes, step = walk(node for node, _ in roots), build.integer(1)
        for node in (node for node in nodes if node.op in ("repeated", "run_sum")):
            before += filled(node)
            step = node.args[1] if node.op == "run_sum" else step

        def rule(node: Node, args: list[Node]) -> Node:
            thinned = build.index(axes[0]) if node.op == "thinned" else None
            return new.get(node) or thinned or build.rebuild(node, args)

        return *before, Items(axes, rewritten(body, rule, self.names), step=step)

    def from_line(self, load: Node, axis: str) -> Node | None:
        """An item of an array that one call fills, where a load steps evenly along the axis."""
        if load.op != "load" or not load.dims.isdisjoint(self.kernel.plan.lists):
            return None
        line, limits = as_line(load.args[0], axis), self.limits(load.args[1], axis)
        if line is None or limits is None:
            return None
        parts = make("line", line, INDEX), *limits
        run = make("run", parts, load.type, name=load.name, value=axis, into=_STEPS[axis])
        self.names[run] = f"{load.name}_line"
        return make("item", (run,), load.type, name=load.name, into=(axis,))

    def limits(self, mask: Node, axis: str) -> tuple[Node, Node] | None:
        """What a mask asks of all positions along an axis, and where it ends them."""
        terms, ends = [], []
        for term in build.terms("and", mask):
            test = term.args[0] if term.op == "or" and term.args[1] is IS_FULL else term
            if axis not in term.dims:
                terms.append(term)
            elif test is inside(COL):
                ends.append(self.kernel.extents["cols"])
            elif test.op == "less" and test.args[0] is build.index(axis) and test.args[1].is_host:
                ends.append(test.args[1])
            else:
                return None
        return (build.all_of(terms), ends[0]) if len({*ends}) == 1 else None
