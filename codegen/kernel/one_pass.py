"""Reductions that wait for another on paper, and can share its pass over a long row.

Each lane accumulates against a running maximum or mean, and is corrected once the row's is known.
A thread has its own. A tile shares the whole row's so far, which costs less per element.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Names, Node
from nuvecgen.codegen.kernel.accumulator import PER_ROW, Accumulator
from nuvecgen.codegen.kernel.axes import COL, COVERED, inside
from nuvecgen.codegen.schedule.followers import raised, shift_of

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


class OnlineSoftmax:
    """Takes each exponential against the maximum so far, and rescales earlier ones as it rises."""

    def __init__(self, peak: Accumulator, element: Node, power: Node, names: Names) -> None:
        """`power` shows the base."""
        old, new = peak.state, peak.update
        self._exp = partial(raised, power)
        self._rises: Node | None = None
        if peak.shape == PER_ROW:
            shift = shift_of(new)
            self.decay = self._exp(_gap(old, new, build.subtract(old, new)))
            self.power = self._exp(build.subtract(element, shift))
            names[shift] = "shift"
        else:
            # A lane meets one element at a time. One of the two is then 1, and they share an `exp`.
            distance = build.negative(build.apply("abs", build.subtract(element, old)))
            self.decay = self.power = self._exp(_gap(element, old, distance))
            self._rises = build.apply("greater", element, old)
        names[self.decay] = "decay"

    def added(self, total: Node, weight: Node) -> Node:
        """`total`, after one more `weight * exp(element - maximum)`."""
        earlier, term = build.multiply(total, self.decay), build.multiply(weight, self.power)
        if self._rises is None:
            return build.add(earlier, term)
        return build.where(self._rises, build.add(earlier, weight), build.add(total, term))

    def correction(self, peak: Node, center: Node) -> Node:
        """The factor that turns a sum against the last maximum into one against `center`."""
        return self._exp(build.subtract(peak, center))


def exponentials(
    element: Node, center: Node, weight: Node, power: Node, peak: Accumulator, total: Node
) -> Running:
    """A whole row's `peak` has masked its elements already."""
    names: Names = {}
    is_masked = peak.shape == PER_ROW
    if is_masked and weight.op != "const":
        weight = build.where(inside(COL), weight, build.ZERO)
    softmax = OnlineSoftmax(peak, element, power, names)
    update = softmax.added(total, weight)
    names |= {} if is_masked else {update: "rescaled"}
    term = build.multiply(total, softmax.correction(peak.state, center))
    return Running({total: (build.ZERO, update)}, term, names, is_masked)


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
