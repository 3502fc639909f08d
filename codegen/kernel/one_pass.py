"""Reductions that wait for another on paper, and can share its pass over a long row.

Each lane accumulates against a running maximum or mean, and is corrected once the row's is known.
A thread has its own. A tile shares the whole row's so far, which costs less per element.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Names, Node
from nuvecgen.codegen.kernel.accumulator import Accumulator
from nuvecgen.codegen.kernel.axes import COL, COVERED, inside
from nuvecgen.codegen.schedule.followers import shift_of

_ONE = build.const(1, REAL)


@dataclass(frozen=True)
class Running:
    updates: dict[Node, tuple[Node, Node]]
    """Each state's initial value and update. One that reads another comes before it."""
    term: Node
    """What each lane adds to the row's sum."""
    names: Names
    is_masked: bool = False
    """Its updates already leave out what lies past the end of the row."""
    per_row: tuple[Node, ...] = ()
    """The states that have one slot for the whole row."""
    rest: Node | None = None
    """What those add to the row's sum."""


def running_exponentials(
    element: Node, center: Node, weight: Node, peak: Node, new_state: Callable[[str], Node]
) -> Running:
    """`peak` is the lane's maximum so far. One exponential serves whichever side is smaller."""
    total = new_state("total")
    gap = build.negative(build.apply("abs", build.subtract(element, peak)))
    decay = build.apply("exp", _gap(element, peak, gap))
    update = build.where(
        build.apply("greater", element, peak),
        build.add(build.multiply(total, decay), weight),
        build.add(total, build.multiply(weight, decay)),
    )
    rescaled = build.multiply(total, build.apply("exp", build.subtract(peak, center)))
    return Running({total: (build.ZERO, update)}, rescaled, {decay: "decay", update: "rescaled"})


def online_softmax(peak: Accumulator, element: Node, names: Names) -> tuple[Node, Node]:
    """An element's exponential against the row's maximum so far, and the decay of earlier ones."""
    shift = shift_of(peak.update)
    gap = _gap(peak.state, peak.update, build.subtract(peak.state, peak.update))
    weight, decay = (build.apply("exp", own) for own in (build.subtract(element, shift), gap))
    names |= {shift: "shift", decay: "decay"}
    return weight, decay


def tile_exponentials(
    masked: Node, center: Node, weight: Node, peak: Accumulator, total: Node
) -> Running:
    """`peak` is the whole row's maximum so far, which leaves an element only its own term."""
    names: Names = {}
    power, decay = online_softmax(peak, masked, names)
    if weight.op != "const":
        weight = build.where(inside(COL), weight, build.ZERO)
    update = build.add(build.multiply(total, decay), build.multiply(weight, power))
    rescaled = build.multiply(total, build.apply("exp", build.subtract(peak.state, center)))
    return Running({total: (build.ZERO, update)}, rescaled, names, is_masked=True)


def running_squares(element: Node, center: Node, new_state: Callable[[str], Node]) -> Running:
    """Welford's update, which does not cancel when the mean is large."""
    squares, mean, count = new_state("squares"), new_state("mean"), new_state("count")
    counted, step = build.add(count, _ONE), build.subtract(element, mean)
    moved = build.add(mean, build.apply("divide", step, counted))
    updates = {
        squares: build.add(squares, build.multiply(step, build.subtract(element, moved))),
        mean: moved,
        count: counted,
    }
    offset = build.subtract(mean, center)
    term = build.add(squares, build.multiply(build.multiply(count, offset), offset))
    names = {counted: "counted", step: "deviation", moved: "moved_mean", offset: "lane_offset"}
    return Running({state: (build.ZERO, update) for state, update in updates.items()}, term, names)


def tile_squares(
    element: Node, center: Node, total: Accumulator, new_state: Callable[[str], Node]
) -> Running:
    """`total` is the whole row's sum so far. When its mean moves, earlier squares grow alike."""
    squares, drift, count = new_state("squares"), new_state("drift"), new_state("count")
    counted = build.add(count, build.convert(COVERED, REAL))
    mean = build.apply("divide", total.state, build.apply("maximum", count, _ONE))
    moved = build.apply("divide", total.update, counted)

    def growth(to: Node) -> Node:
        step = build.subtract(mean, to)
        return build.multiply(build.multiply(count, step), step)

    deviation = build.where(inside(COL), build.subtract(element, moved), build.ZERO)
    updates = {
        squares: build.add(squares, build.apply("square", deviation)),
        drift: build.add(drift, growth(moved)),
        count: counted,
    }
    return Running(
        {state: (build.ZERO, update) for state, update in updates.items()},
        squares,
        {counted: "counted", mean: "mean_so_far", moved: "new_mean", deviation: "deviation"},
        is_masked=True,
        per_row=(drift, count),
        rest=build.add(drift, growth(center)),
    )


def _gap(a: Node, b: Node, difference: Node) -> Node:
    """Equal infinities have no difference."""
    return build.where(build.apply("equal", a, b), build.ZERO, difference)
