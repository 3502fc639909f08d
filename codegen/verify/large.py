"""Trials that take a kernel past its first tile, and a formula past its own constants."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Node, walk
from nuvecgen.codegen.graph.products import as_products
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.verify.drawing import Drawer
from nuvecgen.codegen.verify.growing import grown_calls, small_layout
from nuvecgen.codegen.verify.layouts import Layouts, elements
from nuvecgen.codegen.verify.overflow import step_dims
from nuvecgen.codegen.verify.reach import reaches
from nuvecgen.codegen.verify.settings import Setting
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import Trials

_PAST_A_TILE = 131
_PAST_A_ROW = 8219
"""Longer than any row that a kernel holds at once."""
_MANY_STEPS = 11
"""Carried state has no tiles along its steps, and they run slowly without a GPU."""
_MOST_ELEMENTS, _FEW_ELEMENTS = 80_000, 4096
_MOST_VALUES = 2**23
_MOST_CALLS = 3
_DRAWS = 6


def large_trials(
    subject: Subject,
    small: Sequence[Trials],
    dtypes: Mapping[str, str],
    most_steps: int | None,
    *,
    is_thorough: bool,
) -> Iterator[Trials]:
    """The first of `small` grows along every dimension, and others along those that matter most."""
    layouts, drawer = Layouts(subject.spec, subject.signature, dtypes), Drawer(subject, ())
    most, count = (_MOST_ELEMENTS, _MOST_CALLS) if is_thorough else (_FEW_ELEMENTS, 1)
    lengths = _capped(subject, _lengths(subject), most_steps)

    def fits(call: Call) -> bool:
        return elements(call) <= most and subject.cost(call.dimensions) <= _MOST_VALUES

    for at, trial in enumerate(small[:: math.ceil(len(small) / count)]):
        if call := small_layout(layouts, trial):
            grown = [*islice(grown_calls(layouts, call, lengths, fits), 1 if at else count)]
            if at == 0 and not products_of(subject):
                row = dict.fromkeys([*_rows(subject), *lengths][:1], _PAST_A_ROW)
                grown += islice(
                    grown_calls(layouts, call, _capped(subject, row, most_steps), fits), 1
                )
            for layout in grown:
                yield from _drawn_like(drawer, trial, layout)


def long_trials(
    subject: Subject, small: Trials, dtypes: Mapping[str, str], block: int, most_steps: int | None
) -> Iterator[Trials]:
    """Each dimension in turn grows past two blocks of this size."""
    layouts, drawer = Layouts(subject.spec, subject.signature, dtypes), Drawer(subject, ())

    def fits(call: Call) -> bool:
        return elements(call) <= _MOST_ELEMENTS and subject.cost(call.dimensions) <= _MOST_VALUES

    call, length = small_layout(layouts, small), min(2 * block + 3, _PAST_A_ROW)
    for dim in (dim for dim in subject.spec.dims if dim not in subject.spec.sizes):
        lengths = _capped(subject, {dim: length}, most_steps)
        for layout in islice(grown_calls(layouts, call, lengths, fits), 1) if call else ():
            yield from _drawn_like(drawer, small, layout)


def products_of(subject: Subject) -> list[Node]:
    """The matrix products of the op and of its derivatives."""
    nodes = walk(result.value for own in subject.programs.all for result in own.results)
    sums = (node for node in nodes if (node.op, node.name) == ("reduce", "sum"))
    forms = filter(None, (as_products(node.args[0], node.over) for node in sums))
    return [node for node in walk(forms) if node.op == "product"]


def _capped(subject: Subject, lengths: dict[str, int], most_steps: int | None) -> dict[str, int]:
    if most_steps is None:
        return lengths
    return lengths | {dim: min(lengths[dim], most_steps) for dim in step_dims(subject) & {*lengths}}


def _rows(subject: Subject) -> list[str]:
    nodes = reversed(walk(subject.formulas))
    along = (node for node in nodes if node.op in BARRIERS and node.op not in CYCLES)
    return [dim for node in along for dim in (*node.over, *node.into)]


def _lengths(subject: Subject) -> dict[str, int]:
    """The dimensions that masks and reductions run along come first."""
    indexed = [node.name for node in walk(subject.formulas) if node.op == "index"]
    dims = [*dict.fromkeys([*indexed, *_rows(subject), *reversed(subject.spec.dims)])]
    defaults = {param.name: param.default for param in subject.signature.params}
    far = reaches(subject.formulas, defaults, _PAST_A_ROW)
    if products := products_of(subject):
        # A tile has one dimension on each side. More along the others only repeats it, slowly.
        pairs = [(node.args[0].dims, node.args[1].dims, {*node.over}) for node in products]
        sides = [side for a, b, depth in pairs for side in (a - b, b - a, depth) if side]
        tiled = {min(side, key=dims.index) for side in sides}
        dims = [dim for dim in dims if dim in tiled or far.get(dim, 0) > _PAST_A_TILE]
    steps = {node.name: _MANY_STEPS for node in walk(subject.formulas) if node.op in CYCLES}
    if steps:
        # The same goes for all but one of the dimensions along which states never mix.
        apart = [dim for dim in dims if dim not in (*indexed, *_rows(subject), *steps)]
        dims = [dim for dim in dims if dim not in apart[1:]]
    return {dim: max(far.get(dim, 0), steps.get(dim, _PAST_A_TILE)) for dim in dims}


def _drawn_like(drawer: Drawer, trial: Trials, layout: Call) -> Iterator[Trials]:
    """With the same params and optional inputs, unless no draw is a valid call."""
    drawn = drawer.draw(Setting.of(layout), _DRAWS, is_plain=True)
    like = trial[np.zeros(len(drawn), int)]
    params = {name: like.values[name] for name in drawer.params.keys() - drawer.fixed}
    drawn = replace(drawn.having(params), given=like.given)
    yield from (drawn[[at]] for at in np.flatnonzero(drawer.subject.admits(drawn))[:1])
