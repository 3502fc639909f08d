"""From a small valid call to valid calls in which some dimensions are long."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.verify.layouts import REFUSALS, Layouts, leaf_names, shaping_names
from nuvecgen.codegen.verify.trials import Trials

_SHORT = 2

Fits = Callable[[Call], bool]


def small_layout(layouts: Layouts, trials: Trials) -> Call | None:
    """The call of the first trial, with each dimension as near to 2 as the op allows."""
    call = trials.call
    if call is None:
        params = (param.name for param in layouts.signature.params if param.is_value)
        pinned = {**trials.sizes, **{name: trials.values[name][0].item() for name in params}}
        call = next(layouts.guesses((1, 1), pinned), None)
    for dim in layouts.spec.dims:
        if call and dim in call.axes and layouts.spec.domain.get(dim, (0,))[0] <= _SHORT:
            with suppress(*REFUSALS):
                call = layouts.changed(call, {dim: tuple(min(n, _SHORT) for n in call.axes[dim])})
    return call


def grown_calls(
    layouts: Layouts, small: Call, lengths: Mapping[str, int], fits: Fits
) -> Iterator[Call]:
    """As few as will give each dimension its length once. The first dimensions go together.

    A length is left out if it does not fit alone, or if the op does not take it.
    """
    pending = free_lengths(layouts, lengths)
    while pending:
        call, left = small, {}
        for name, length in pending.items():
            if grown := next(filter(fits, _longer(layouts, call, name, length)), None):
                call = grown
            elif call is not small:
                left[name] = length
        if call is not small:
            yield call
        pending = left


def free_lengths(layouts: Layouts, lengths: Mapping[str, int]) -> dict[str, int]:
    """A computed size grows with the dimensions and params that it is computed from."""
    signature, free = layouts.signature, dict[str, int]()
    computed = {s.target.name: s.value for s in signature.derived if s.target.op == "size"}
    shaping = {*layouts.spec.dims, *shaping_names(signature)} - {*signature.lists}
    pending = list(lengths.items())
    while pending:
        name, length = pending.pop(0)
        if name in computed:
            pending += [(own, length) for own in sorted(leaf_names([computed.pop(name)]))]
            shaping.discard(name)
        elif name in shaping:
            most = layouts.spec.domain.get(name, (0, length))[1]
            free[name] = max(free.get(name, 0), int(min(length, most)))
    return free


def _longer(layouts: Layouts, call: Call, name: str, length: int) -> Iterator[Call]:
    """A multiple of a valid size is likely to be valid, and so is a power of two."""
    old = _value(call, name)
    last = old[-1] if isinstance(old, tuple) and old else old
    if type(last) is not int or not 0 < last < length:
        return
    linked = (leaf_names([condition]) for condition in layouts.signature.required)
    partners = {own for names in linked if name in names for own in names if own in call.axes}
    for names in ([name], sorted({name, *partners}))[: 1 + bool(partners - {name})]:
        for size in (length, -(-length // last) * last, 1 << length.bit_length()):
            with suppress(*REFUSALS):
                changes = {own: _ending_in(_value(call, own), size) for own in names}
                yield layouts.changed(call, changes)


def _value(call: Call, name: str) -> Any:
    return call.params[name] if name in call.params else call.axes.get(name)


def _ending_in(old: Any, size: int) -> Any:
    return (*old[:-1], size) if isinstance(old, tuple) else size
