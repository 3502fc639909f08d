"""The further ops of code that speaks for one thread.

run                    an array of evenly spaced columns of a buffer, four to a vector access
item                   the column of a run that an `Items` loop is at
array, element         the same, for a variable. With a run's length, it is that run's element
staged, address        a tile in threadgroup memory; where a cell of one is read from
line                   the offset at which a run starts, and its step
tuple, field           the values that a scan joins, and one of them
join                   two values, joined as a reduction does
builtin                a name or a test that the target's code has at hand
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, Type
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.kernel.axes import COL, LANE, ROW, SPAN
from nuvecgen.codegen.kernel.tree import Store


def builtin(name: str) -> Node:
    return make("builtin", (), INDEX, name=name, into=(LANE,))


TEAM, SHARED = builtin("team"), builtin("shared")
_IS_FIRST_LANE = make("builtin", (), BOOL, name="is_first_lane", into=(LANE,))


def array(key: Hashable, type: Type, length: str = "ITEMS") -> Node:
    return make("array", (), type, name=length, value=key, into=(ROW, SPAN))


def element(whole: Node, axis: str = COL, place: str = "i") -> Node:
    return make("element", (whole,), whole.type, name=place, over=(SPAN,), into=(axis,))


def as_line(offset: Node, axis: str) -> tuple[Node, Node] | None:
    """An offset as `start + step * position`."""
    if offset is build.index(axis):
        return build.integer(0), build.integer(1)
    moves = [axis in arg.dims for arg in offset.args]
    if offset.op not in ("add", "multiply") or sum(moves) != 1:
        return None
    moving, fixed = offset.args if moves[0] else offset.args[::-1]
    line = as_line(moving, axis)
    if line and offset.op == "add":
        return build.add(line[0], fixed), line[1]
    if line and not fixed.dims:
        return build.multiply(line[0], fixed), build.multiply(line[1], fixed)
    return None


def by_one_thread(store: Store) -> Store:
    """All threads of a row have its values, and the first stores them."""
    if COL in store.mask.dims:
        return store
    return replace(store, mask=build.all_of([store.mask, _IS_FIRST_LANE]))
