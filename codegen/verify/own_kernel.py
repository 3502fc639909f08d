"""More calls for a hand-written kernel, which can be wrong where no generated one is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nuvecgen.codegen.verify import describe
from nuvecgen.codegen.verify.calls import SampleCall, as_call
from nuvecgen.codegen.verify.hazards import usual_dtypes
from nuvecgen.codegen.verify.large import long_trials
from nuvecgen.codegen.verify.sampling import Effort, sample
from nuvecgen.codegen.verify.subject import Subject

_EFFORT = Effort(trials=24, size_settings=1, generations=10)
_TINY_SIZES = ((1, 1), (2, 3), (4, 6))
_CALLS_PER_SIZE = 8
_MOST_DECADES = 2.5
_LEAST_BLOCK = 128
_SHOWN = 40


def further_calls(subject: Subject) -> Iterator[SampleCall]:
    """Tiny ones, with ties and zeros too, and one that is several blocks long in each dimension."""
    dtypes, kernels = usual_dtypes(subject), subject.signature.kernels.values()
    if not kernels or not subject.signature.allows(dtypes):
        return
    floats = [own.name for own in subject.signature.inputs if subject.kind(own) == "float"]
    trials = []
    for sizes in _TINY_SIZES:
        for batch in sample(subject, _EFFORT, sizes=sizes).batches[:1]:
            is_mild = batch.trials.extremity(floats) < _MOST_DECADES
            sides = (np.flatnonzero(is_mild & (batch.trials.is_edge == own)) for own in (0, 1))
            trials += [batch.trials[[at]] for own in sides for at in own[: _CALLS_PER_SIZE // 2]]
    numbers = [own.value for k in kernels for own in k.constants.values() if own.op == "const"]
    numbers += [math.prod(kernel.threadgroup) for kernel in kernels]
    block = max(_LEAST_BLOCK, *(own for own in numbers if isinstance(own, int)))
    trials += [long for last in trials[-1:] for long in long_trials(subject, last, dtypes, block)]
    yield from (replace(as_call(subject, trial, dtypes), cotangents=()) for trial in trials)


def elements(call: SampleCall) -> int:
    return sum(np.size(array) for array in call.inputs if array is not None)


def inputs_in_words(call: SampleCall) -> str:
    def spelled(own: object) -> str:
        return (
            f"[{', '.join(map(spelled, own))}]" if isinstance(own, list) else describe.number(own)
        )

    def shown(array: np.ndarray) -> str:
        values = array if array.dtype.kind in "biu" else array.astype(float)
        if values.size <= _SHOWN:
            return f"= {spelled(values.tolist())}"
        return f"starts {spelled(values.flat[: _SHOWN // 5].tolist())}"

    pairs = zip(call.names, call.inputs, strict=True)
    return "; ".join(f"{name} {shown(array)}" for name, array in pairs if array is not None)
