"""The reference target: the graphs themselves, evaluated in NumPy."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from nuvecgen.codegen.emit.manifest import interface
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.program import Program, Programs
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.interpreter import Named
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.run.call import Call, NumpyLibrary
from nuvecgen.codegen.run.evaluator import Array, Evaluator, stored_as
from nuvecgen.codegen.run.op import PlannedOp


class NumpyOp(PlannedOp):
    def __init__(self, signature: Signature, overloads: Sequence[Programs]) -> None:
        super().__init__(interface(signature), 2 if overloads[0].second else 1)
        self.overloads = overloads

    def _library(self) -> NumpyLibrary:
        return NumpyLibrary()

    def _run(self, call: CheckedCall, mode: str, arrays: Named, wanted: Sequence[str]) -> Named:
        assert isinstance(call, Call)
        own = next(programs for programs in self.overloads if programs.overload.kinds == call.kinds)
        (program,) = (p for p in (own.forward, own.vjp, own.jvp, *own.second) if p.mode == mode)
        return _run(call, self._evaluator(call), program, arrays, wanted)

    def _evaluator(self, call: Call) -> Evaluator:
        return Evaluator(call.dimensions, call.params, call.dtype)


def _run(
    call: Call, evaluator: Evaluator, program: Program, arrays: Named, wanted: Collection[str]
) -> dict[str, Array]:
    own = (b.name for b in program.inputs if b.name.startswith(seed_prefix(program.mode)))
    if program.mode != "forward" and arrays.keys().isdisjoint(own):
        return {}
    sizes = call.dimensions
    evaluator.axes = call.axes
    for buffer in program.inputs:
        if buffer.name in arrays:
            array = call.by_dimension(buffer.like, arrays[buffer.name])
            evaluator.bind(buffer.name, array.reshape([sizes[d] for d in buffer.dims]), buffer.dims)

    results = [result for result in program.results if result.buffer.name in wanted]
    exists = evaluator.results([(result.buffer.when, ()) for result in results])
    results = [result for result, holds in zip(results, exists, strict=True) if holds]
    values = evaluator.results([(result.value, result.buffer.dims) for result in results])
    found = {}
    for result, value in zip(results, values, strict=True):
        name = result.buffer.like
        array = call.as_tensor(name, value)
        with np.errstate(over="ignore"):
            is_input = name in call.inputs
            found[result.buffer.name] = (
                call.unstretch(name, array)
                if is_input
                else stored_as(array, call.numpy_dtype(name))
            )
    return found
