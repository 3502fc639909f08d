"""Makes a repeated forward call under MLX cheap, with a new length or a new param too.

The checks and the plan run once on symbols, which leaves a few lines that only call MLX.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.expressions import Json, evaluate
from nuvecgen.codegen.host.interpreter import run_plan, saved_results
from nuvecgen.codegen.host.mlx_kernels import Blank
from nuvecgen.codegen.host.mlx_transforms import Mlx, choices_of
from nuvecgen.codegen.host.steps import Step
from nuvecgen.codegen.host.symbols import Symbol, Trace, Variable, as_float

_MOST_REPLAYS = 32
_CALLS_PER_TRACE = 16


class Replays:
    def __init__(self, manifest: Json, mlx: Mlx, params: Sequence[str]) -> None:
        self._manifest, self._mlx, self._params = manifest, mlx, params
        self._outputs = [tensor["name"] for tensor in manifest["outputs"]]
        self._known: dict[bool, list[Callable[..., Any]]] = {False: [], True: []}
        """By whether a transform is at work. The latest to be used comes first."""
        self._credit = _MOST_REPLAYS * _CALLS_PER_TRACE
        """A trace costs more than a plain call, so an op whose traces never fit makes few."""

    def forward(self, inputs: Sequence[Any], params: Sequence[Any]) -> tuple[Any, ...] | None:
        """The outputs, if a trace fits the call."""
        is_tracked = self._mlx.tracers.exist()
        known = self._known[is_tracked]
        self._credit += 1
        for replay in known:
            if found := replay(inputs, params):
                break
        else:
            return None
        if replay is not known[0]:
            self._known[is_tracked] = [replay, *(own for own in known if own is not replay)]
        if is_tracked:
            arguments, made, blanks, values, results, choices = found
            step = functools.partial(self._step, blanks, values, (*arguments,), results)
            found = tuple(map(self._mlx.tied(step, arguments, made, choices).get, self._outputs))
        outputs: tuple[Any, ...] = found
        return outputs

    def learn(self, inputs: Sequence[Any], params: Sequence[Any]) -> tuple[Any, ...] | None:
        """The same, by a new trace. The call has passed its checks."""
        if self._credit < _CALLS_PER_TRACE:
            return None
        self._credit -= _CALLS_PER_TRACE
        is_tracked = self._mlx.tracers.exist()
        replay = self._traced(inputs, params, is_tracked)
        self._known[is_tracked] = [replay, *self._known[is_tracked]][:_MOST_REPLAYS]
        return self.forward(inputs, params)

    def _step(self, inputs: Any, params: Any, arguments: Any, results: Any) -> Step:
        blanks = [Blank(*own) if isinstance(own, tuple) else own for own in inputs]
        return Step(self._mlx, self._call(self._mlx, blanks, params), "forward", arguments, results)

    def _call(self, mlx: Mlx, inputs: Sequence[Any], params: Sequence[Any]) -> CheckedCall:
        named = dict(zip(self._params, params, strict=True))
        return CheckedCall(self._manifest, mlx, inputs, named)

    def _traced(self, inputs: Any, params: Any, is_tracked: bool) -> Callable[..., Any]:
        trace, manifest = Trace(), self._manifest
        mlx: Any = copy.copy(self._mlx)
        mlx.do = trace.call
        given = trace.unpack("{}", Variable("inputs"), [None] * len(inputs))
        blanks = [
            _traced_input(trace, mlx, *own)
            for own in zip(manifest["inputs"], given, inputs, strict=True)
        ]
        kinds = {param["name"]: param["kind"] for param in manifest["params"]}
        passed = trace.unpack("{}", Variable("params"), params)
        values = [
            _traced_param(trace, kinds.get(name), *own)
            for name, *own in zip(self._params, passed, params, strict=True)
        ]
        call, arrays = self._call(mlx, blanks, values), dict[str, Any]()
        for tensor, variable, blank in zip(manifest["inputs"], given, blanks, strict=True):
            if (name := tensor["name"]) in call.scalars:
                number = trace.call(call.checked_number, name, name, variable)
                shape, dtype = call.own_shape(name), call.dtype_of(name)
                blank = Blank(shape, mlx.dtype(dtype), mlx.filled(number, shape, dtype))
            arrays |= {name: blank} if name in call.given else {}
        results = (*dict.fromkeys((*self._outputs, *saved_results(call) * is_tracked)),)
        made = run_plan(mlx, call, "forward", arrays, results)
        if not is_tracked:
            return trace.function("inputs, params", tuple(map(made.get, self._outputs)))
        facts = [
            (own.shape, own.dtype) if isinstance(own, Blank) else variable
            for own, variable in zip(blanks, given, strict=True)
        ]
        choices = choices_of(Step(mlx, call, "forward", (*arrays,), results))
        arguments = {name: blank.array for name, blank in arrays.items()}
        made = {name: made[name] for name in results if name in made}
        return trace.function("inputs, params", (arguments, made, facts, values, results, choices))


def _traced_input(trace: Trace, mlx: Mlx, tensor: Json, variable: Variable, value: Any) -> Any:
    """A number stays as it is: the checks ask only for its type, and whether it is a default."""
    trace.check("type({}) is {}", variable, type(value))
    if isinstance(value, mlx.module.array):
        trace.check("{}.dtype == {}", variable, value.dtype)
        return Blank(trace.unpack("{}.shape", variable, value.shape), value.dtype, variable)
    if value is not None and "default" in tensor:
        default = evaluate(tensor["default"], {})
        trace.check("{} == {}" if value == default else "{} != {}", variable, default)
    return value


def _traced_param(trace: Trace, kind: str | None, variable: Variable, value: Any) -> Any:
    trace.check("type({}) is {}", variable, type(value))
    if isinstance(variable, Symbol) and kind in ("int", "ints", "float"):
        if isinstance(value, int):
            trace.check("-2**63 <= {} < 2**63", variable)
        return as_float(variable) if kind == "float" else variable
    if type(value) in (tuple, list):
        items = zip(trace.unpack("{}", variable, value), value, strict=True)
        return tuple(_traced_param(trace, kind, *item) for item in items)
    if type(value) in (int, bool, str):
        trace.check("{} == {}", variable, value)
    elif value is not None:
        trace.check("repr({}) == {}", variable, repr(value))
    return value
