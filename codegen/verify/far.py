"""Trials whose sizes, params and integers lie past the constants of the formulas."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.verify.drawing import Drawer
from nuvecgen.codegen.verify.growing import free_lengths, grown_calls, small_layout
from nuvecgen.codegen.verify.layouts import Layouts
from nuvecgen.codegen.verify.reach import reaches
from nuvecgen.codegen.verify.settings import Setting
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import Trials

_LONGEST = 2**19
_LARGEST = 2**50
_MOST_VALUES = 2**24
"""That one trial may compute."""
_WORK = 2**19
_TRIALS = 32


def far_trials(subject: Subject, near: Trials) -> Iterator[Trials]:
    """Their floats are ordinary, since mpmath is too slow here to clear many false suspects."""
    params = {p.name: p.default for p in subject.signature.params}
    numbers, lengths = (reaches(subject.formulas, params, most) for most in (_LARGEST, _LONGEST))
    if not numbers:
        return
    drawer = Drawer(subject, ())
    layouts = Layouts(subject.spec, subject.signature, drawer.dtypes)

    def fits(call: Call) -> bool:
        return subject.cost(call.dimensions) <= _MOST_VALUES

    small = small_layout(layouts, near)
    if small is None:
        return
    # Each length alone comes first, since a small counterexample is quick to confirm.
    free = free_lengths(layouts, lengths)
    groups = [{name: length} for name, length in free.items()] + [free] * (len(free) > 1)
    grown = (call for group in groups for call in grown_calls(layouts, small, group, fits))
    for call in chain([small], grown):
        count = min(max(_WORK // subject.cost(call.dimensions), 2), _TRIALS)
        trials = drawer.enlarged(drawer.draw(Setting.of(call), count, is_plain=True), numbers)
        yield trials[subject.admits(trials)]
