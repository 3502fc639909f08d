"""More calls for a hand-written kernel, which can be wrong where no generated one is."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.run.memory import element_strides
from nuvecgen.codegen.verify import describe
from nuvecgen.codegen.verify.calls import SampleCall, as_call
from nuvecgen.codegen.verify.hazards import usual_dtypes
from nuvecgen.codegen.verify.large import long_trials
from nuvecgen.codegen.verify.overflow import kept_in_range, tamed
from nuvecgen.codegen.verify.sampling import Effort, sample
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import Trials

_EFFORT = Effort(trials=24, size_settings=1, generations=10)
_TINY_SIZES = ((1, 1), (2, 3), (4, 6))
_CALLS_PER_SIZE = 8
_PLAIN_CALLS = 3
_MOST_DECADES = 2.5
_LEAST_BLOCK = 128
_SHOWN = 40


def further_calls(subject: Subject) -> Iterator[SampleCall]:
    """Tiny ones, with ties and zeros too, in every dtype and with other strides, and one that is
    several blocks long in each dimension."""
    dtypes, kernels = usual_dtypes(subject), subject.signature.kernels.values()
    if not kernels or not subject.signature.allows(dtypes):
        return
    floats = [own.name for own in subject.signature.inputs if subject.kind(own) == "float"]
    trials: list[Trials] = []
    plain: list[Trials] = []
    for sizes in _TINY_SIZES:
        for batch in sample(subject, _EFFORT, sizes=sizes).batches[:1]:
            is_mild = batch.trials.extremity(floats) < _MOST_DECADES
            sides = (np.flatnonzero(is_mild & (batch.trials.is_edge == own)) for own in (0, 1))
            trials += [batch.trials[[at]] for own in sides for at in own[: _CALLS_PER_SIZE // 2]]
            plain = [batch.trials[[at]] for at in np.flatnonzero(is_mild)[:_PLAIN_CALLS]] or plain
    numbers = [own.value for k in kernels for own in k.constants.values() if own.op == "const"]
    numbers += [math.prod(kernel.threadgroup) for kernel in kernels]
    block = max(_LEAST_BLOCK, *(own for own in numbers if isinstance(own, int)))
    trials = [tamed(subject, trial) for trial in trials]
    if trials:
        trials += kept_in_range(subject, partial(long_trials, subject, trials[-1], dtypes, block))
    calls = [as_call(subject, trial, dtypes) for trial in trials]
    if strided := {name for kernel in kernels for name in kernel.taken("strides")}:
        calls += [_with_gaps(call, strided) for call in calls]
    calls += [call for trial in plain for call in _in_other_dtypes(subject, tamed(subject, trial))]
    yield from (replace(call, cotangents=()) for call in calls)


def _with_gaps(call: SampleCall, names: Collection[str]) -> SampleCall:
    """These inputs are column-major, with another value between each two of theirs."""

    def spread(name: str, array: Array | None) -> Array | None:
        if array is None or name not in names:
            return array
        return np.array(np.stack([array, np.flip(array)]), order="F")[0, ...]

    return replace(call, inputs=(*map(spread, call.names, call.inputs),))


def _in_other_dtypes(subject: Subject, trial: Trials) -> Iterator[SampleCall]:
    """Each type variable in turn takes each of its dtypes that holds the trial's integers."""
    signature, kinds = subject.signature, subject.overload.kinds
    usual = as_call(subject, trial, usual_dtypes(subject))
    for variable, dtype in ((name, own) for name in kinds for own in signature.dtypes[name]):
        dtypes = signature.nearest_allowed({**usual.dtypes, variable: dtype})
        is_same_overload = all(kind_of(dtypes[name]) == kind for name, kind in kinds.items())
        if dtypes != usual.dtypes and is_same_overload and signature.allows(dtypes):
            call = as_call(subject, trial, dtypes)
            if _integers(call) == _integers(usual):
                yield call


def _integers(call: SampleCall) -> list[object]:
    return [x.tolist() for x in call.inputs if x is not None and x.dtype.kind in "iu"]


def elements(call: SampleCall) -> int:
    return sum(np.size(array) for array in call.inputs if array is not None)


def inputs_in_words(call: SampleCall) -> str:
    def spelled(own: object) -> str:
        return (
            f"[{', '.join(map(spelled, own))}]" if isinstance(own, list) else describe.number(own)
        )

    def shown(array: np.ndarray) -> str:
        values = array if array.dtype.kind in "biu" else array.astype(float)
        layout = "" if array.flags.c_contiguous else f"with strides {[*element_strides(array)]} "
        if values.size <= _SHOWN:
            return f"{layout}= {spelled(values.tolist())}"
        return f"{layout}starts {spelled(values.flat[: _SHOWN // 5].tolist())}"

    pairs = zip(call.names, call.inputs, strict=True)
    return "; ".join(f"{name} {shown(array)}" for name, array in pairs if array is not None)
