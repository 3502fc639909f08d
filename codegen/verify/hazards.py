"""The calls at which kernels are tried: ordinary ones, and those at which kernels go wrong."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from nuvecgen.codegen.emit.manifest import interface
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.calls import SampleCall, as_call
from nuvecgen.codegen.verify.large import large_trials, products_of
from nuvecgen.codegen.verify.layouts import REFUSALS, shaping_names
from nuvecgen.codegen.verify.masks import Masks
from nuvecgen.codegen.verify.overflow import kept_in_range, tamed
from nuvecgen.codegen.verify.reference import Reference
from nuvecgen.codegen.verify.sampling import Batch, Effort, sample
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import INEXACT, TrialEvaluator, Trials, flat

_EFFORT = Effort(trials=48, size_settings=1, generations=40)
_ELEMENTS = 300
"""About how many an ordinary call should have: enough to need masks and several threads."""
_MOST_CALLS = 4
"""Of each sort."""
_USUAL = ("float32", "complex64", "int32")
_HALVES = ("bfloat16", "float16")

_EXTREMES = (2**63 - 1, 2**31, -(2**63))
_MAGNITUDE = 256
"""Its square is beyond float16."""


def sample_calls(subject: Subject, overloads: Sequence[Subject]) -> Iterator[SampleCall]:
    """A call that leaves an input out may fall to another of the `overloads`."""
    return _Hazards(subject, overloads).calls()


class _Hazards:
    def __init__(self, subject: Subject, overloads: Sequence[Subject]) -> None:
        self.subject, self.overloads, self.masks = subject, overloads, Masks(subject)
        self.interface = interface(subject.signature)
        self.usual = usual_dtypes(subject)
        self.halves = [_dtypes(subject, (half, *_HALVES, *_USUAL)) for half in _HALVES]
        self.floats = [t.name for t in subject.signature.inputs if subject.kind(t) in INEXACT]

    def calls(self) -> Iterator[SampleCall]:
        batches = _batches(self.subject)
        if not batches or not self.subject.signature.allows(self.usual):
            return

        def plainest(most_steps: int | None) -> Iterator[Trials]:
            nonlocal batches
            batches = _batches(self.subject, most_steps) if most_steps else batches
            return (own.trials[[at]] for own in batches for at in _ordinary(self.subject, own))

        trials = kept_in_range(self.subject, plainest)
        ordinary = [as_call(self.subject, trial, self.usual) for trial in trials]
        # The overloads for other kinds of dtype mostly share the schedule of real floats.
        is_main = self.subject is max(self.overloads, key=_realness)
        grow = partial(large_trials, self.subject, trials, self.usual, is_thorough=is_main)
        calls = [
            *ordinary,
            *self._in_16_bits(trials),
            *(as_call(self.subject, own, self.usual) for own in kept_in_range(self.subject, grow)),
            *self._extreme(ordinary),
            *self._wide_ranging(trials[0]),
        ]
        marked = list(map(self._marked, calls))
        yield from marked
        yield from islice(self._masking(batches, marked), _MOST_CALLS)

    def _bound(self, call: SampleCall) -> Call:
        defaults = {param.name: param.default for param in self.subject.signature.params}
        return Call(self.interface, call.inputs, {**defaults, **call.params})

    def _marked(self, call: SampleCall) -> SampleCall:
        """A place that the last bits of the inputs decide is not taken to be dropped."""
        own, shaken = self._bound(call), self._bound(call.shaken())
        dropped = {
            name: self.masks.dropped(own, name) for name in self.floats if name in own.inputs
        }
        dropped = {n: at & self.masks.dropped(shaken, n) for n, at in dropped.items() if at.any()}
        return replace(call, dropped={name: at for name, at in dropped.items() if at.any()})

    def _in_16_bits(self, trials: Sequence[Trials]) -> Iterator[SampleCall]:
        """The two dtypes take turns, since each kernel is compiled anew for each."""
        choices = [own for at, own in enumerate(self.halves) if own not in self.halves[:at]]
        choices = [
            own for own in choices if own != self.usual and self.subject.signature.allows(own)
        ]
        for at in range(max(len(trials), len(choices)) if choices else 0):
            yield as_call(self.subject, trials[at % len(trials)], choices[at % len(choices)])

    def _extreme(self, calls: Sequence[SampleCall]) -> Iterator[SampleCall]:
        """Each int param that sets no shape, at the ends of its range, in a call that reads it."""
        signature = self.subject.signature
        for name in (param.name for param in signature.params if param.kind == "int"):
            if name not in shaping_names(signature):
                low, high = self.subject.spec.domain.get(name, (-math.inf, math.inf))
                for value in dict.fromkeys(int(min(max(own, low), high)) for own in _EXTREMES):
                    changed = (replace(c, params={**c.params, name: value}) for c in calls)
                    yield from islice((call for call in changed if self._reads(call, name)), 1)

    def _reads(self, call: SampleCall, param: str) -> bool:
        with suppress(*REFUSALS):
            return self.masks.reads(self._bound(call), param)
        return False

    def _wide_ranging(self, trial: Trials) -> Iterator[SampleCall]:
        """One float16 input is large and the others small, where a product rounds its operands."""
        dtypes, subject = self.halves[-1], self.subject
        if "float16" not in dtypes.values() or not products_of(subject):
            return
        free = [name for name in self.floats if name not in subject.spec.domain]
        seeds = [f"grad_{tensor.name}" for tensor in subject.outputs]
        for large in free[:_MOST_CALLS]:
            factors = dict.fromkeys(free, 1 / _MAGNITUDE) | {large: _MAGNITUDE}
            factors |= {f"tangent_{t.name}": factors.get(t.name, 1) for t in subject.inputs}
            for seed in (1, 1 / math.sqrt(_MAGNITUDE), 1 / _MAGNITUDE):
                pairs = (factors | dict.fromkeys(seeds, seed)).items()
                scaled = trial.having({name: factor * trial.values[name] for name, factor in pairs})
                call = as_call(subject, scaled, dtypes)
                if Reference(self.overloads, call).fits_its_dtypes:
                    yield call
                    break

    def _masking(
        self, batches: Sequence[Batch], made: Iterable[SampleCall]
    ) -> Iterator[SampleCall]:
        """Calls that drop a part of an input that no other call drops."""
        seen = {name for call in made for name in _partly_dropped(call)}
        for batch in batches:
            ordinary = _ordinary(self.subject, batch)
            plainest = tamed(self.subject, batch.trials[ordinary[:1]])
            floats = {name: plainest.values[name] for name in self.floats}
            hits = (np.flatnonzero(mask)[:1].tolist() for mask in batch.reaches.values())
            for at in dict.fromkeys([*ordinary, *(at for hit in hits for at in hit)]):
                for trial in _striped(self.subject, batch.trials[[at]].having(floats)):
                    call = self._marked(as_call(self.subject, trial, self.usual))
                    if not (names := _partly_dropped(call)) <= seen:
                        seen |= names
                        yield call


def _batches(subject: Subject, longest: int = _ELEMENTS) -> list[Batch]:
    signature = subject.signature
    dims = [dim for dim in subject.spec.dims if dim not in signature.lists]
    size = max(round(_ELEMENTS ** (1 / max(len(dims) + len(signature.ranks), 1))), 3)
    size = min(size, longest)
    batches = sample(subject, _EFFORT, sizes=(size - size // 3, size)).batches
    return [batch for batch in batches if batch.trials.call][:_MOST_CALLS] or batches[:1]


def _ordinary(subject: Subject, batch: Batch) -> list[int]:
    """The trials with the plainest values, on each side of the static conditions."""
    trials = batch.trials
    oddness = np.zeros(len(trials))
    for tensor in subject.signature.inputs:
        if subject.kind(tensor) in INEXACT:
            # Standard normal values are best: they have both signs, and little cancels.
            x = flat(np.nan_to_num(trials.values[tensor.name], posinf=0, neginf=0))
            oddness += np.abs(np.log(x.std(1) + 1e-9)) + np.log1p(np.abs(x.mean(1)))
    # A trial shows little if a mask drops everything, or if its results are NaN.
    for goal, mask in batch.reaches.items():
        oddness += ~mask * (goal.is_written and bool(goal.condition.dims)) / 4
    for output in TrialEvaluator(trials).named(subject.forward).values():
        oddness += np.isnan(flat(output)).mean(1)
    order = np.lexsort((oddness, trials.is_edge))
    chosen = order[:1].tolist()
    sides = [
        build.all_of(term for term in build.terms("and", goal.condition) if term.is_static)
        for goal in batch.reaches
    ]
    values = TrialEvaluator(trials).trace(sides)
    for mask in (flat(values[side])[:, 0] for side in sides):
        if mask.any() and not mask[chosen].any():
            chosen.append(order[mask[order]][0].item())
    return [int(at) for at in chosen[:_MOST_CALLS]]


def usual_dtypes(subject: Subject) -> dict[str, str]:
    return _dtypes(subject, _USUAL)


def _dtypes(subject: Subject, preferred: Sequence[str]) -> dict[str, str]:
    choice = {}
    for variable, kind in subject.overload.kinds.items():
        own = [dtype for dtype in subject.signature.dtypes[variable] if kind_of(dtype) == kind]
        choice[variable] = next((dtype for dtype in preferred if dtype in own), own[-1])
    return subject.signature.nearest_allowed(choice)


def _realness(subject: Subject) -> tuple[bool, bool]:
    kinds = subject.overload.kinds.values()
    return "complex" not in kinds, "float" in kinds


def _partly_dropped(call: SampleCall) -> set[str]:
    return {name for name, places in call.dropped.items() if not places.all()}


def _striped(subject: Subject, trial: Trials) -> Iterator[Trials]:
    """The trial, and then with a value that may mask in the last slices of each bool or integer.

    Random values hardly ever drop a whole row or column, or equal an id that is ignored.
    """

    def stripe(array: Array, value: int) -> Array:
        array = array.copy()
        for axis in range(1, array.ndim):
            np.moveaxis(array, axis, 0)[1:][-1:] = value
        return array

    yield trial
    signature = subject.signature
    numbers = [int(trial.values[p.name][0]) for p in signature.params if p.kind == "int"]
    tests = (node for node in walk(subject.overload.outputs) if node.op in ("equal", "not_equal"))
    parts = walk(arg for test in tests for arg in test.args if arg.is_host)
    numbers += [part.value for part in parts if (part.op, part.type.kind) == ("const", "int")]
    for kind, values in (("bool", (0, 1)), ("int", dict.fromkeys([*numbers, 0, -1]))):
        names = [tensor.name for tensor in signature.inputs if subject.kind(tensor) == kind]
        free = [name for name in names if name not in subject.spec.domain]
        for value in values if free else ():
            striped = trial.having({name: stripe(trial.values[name], value) for name in free})
            if subject.admits(striped)[0]:
                yield striped
