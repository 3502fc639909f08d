"""Samples an elementwise op along one input, in high precision and in float32."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from nuvecgen.codegen.derive.programs import derive
from nuvecgen.codegen.elaborate.primitives import primitive_rule
from nuvecgen.codegen.graph.function import Function, Signature, Split, Tensor
from nuvecgen.codegen.graph.node import BARRIERS, walk
from nuvecgen.codegen.graph.program import Program, Programs
from nuvecgen.codegen.review.example import Example
from nuvecgen.codegen.run.evaluator import Array, Evaluator, numpy_dtype
from nuvecgen.codegen.run.op import Op
from nuvecgen.codegen.run.plain import as_function
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.verify.exact import ExactEvaluator
from nuvecgen.codegen.verify.layouts import needs_layout

POINTS = 321
BITS = 200

_SPAN = (-6.0, 6.0)
_SCOUTS = 241
"""Points that find where the op is defined. Over the usual span they include -1, 0 and 1."""
_MOST_CURVES = 4
_POSITIONAL = (*BARRIERS, "take", "stack", "index", "size")
_SINGLE = np.finfo(np.float32)


class NoCurves(Exception):
    """The message says why a plot of this op would make no sense."""


@dataclass(frozen=True)
class Series:
    true: Array
    """Computed in high precision, and then rounded to float64."""
    single: Array

    @property
    def ulps(self) -> Array:
        """NaN where the true value is not a float32, and inf where only the kernel's is not."""
        with np.errstate(all="ignore"):
            size = np.maximum(np.abs(self.true), float(_SINGLE.tiny))
            errors = np.abs(self.single - self.true) / np.exp2(np.frexp(size)[1] - 24.0)
        return np.where(size <= _SINGLE.max, np.where(np.isnan(errors), np.inf, errors), np.nan)


@dataclass(frozen=True)
class Curve:
    input: str
    output: str
    held: Mapping[str, object]
    """The other inputs, and the params."""
    x: Array
    value: Series
    derivative: Series


def sample_curves(spec: Spec, function: Function, example: Example, op: Op) -> list[Curve]:
    """One for each float32 output and input, up to a few. `op` computes the float32 values."""
    signature = function.signature
    overload = next(o for o in function.overloads if o.serves(example.dtypes))
    inputs, outputs = (
        [t for t in side if t.name in overload.differentiable]
        for side in (signature.inputs, signature.outputs)
    )
    if not inputs or not outputs:
        raise NoCurves("This op has no derivative, so it has no plots.")
    if any(node.op in _POSITIONAL for node in walk(overload.outputs)):
        raise NoCurves("Only elementwise ops are plotted, and this one works across elements.")
    if _constrains_shapes(signature):
        raise NoCurves("A plot needs shapes of its own, and this op constrains them.")

    pairs = [
        (x, y, shared[0])
        for y, x in itertools.product(outputs, inputs)
        if example.dtype(x.dtype) == example.dtype(y.dtype) == example.dtype("real") == "float32"
        and (shared := [dim for dim in y.dims if dim in x.dims])
    ]
    if not pairs:
        raise NoCurves("A plot needs a float32 input and output that share a dimension.")
    programs = derive(signature, overload, primitive_rule)
    slices = (_Slice(spec, signature, programs, example, *pair) for pair in pairs[:_MOST_CURVES])
    if curves := [curve for one in slices for curve in one.curve(op)]:
        return curves
    raise NoCurves("No range was found over which this op is finite. `domain` sets one.")


def _constrains_shapes(signature: Signature) -> bool:
    bound = walk([*signature.required, *(step.target for step in signature.derived)])
    return (
        any(node.op == "size" for node in bound)
        or any(isinstance(step, Split) for step in signature.steps)
        or needs_layout(signature)
        or any(param.is_axis for param in signature.params)
    )


@dataclass(frozen=True)
class _Slice:
    """A call whose points lie along `dim`. Every other dimension has size 1."""

    spec: Spec
    signature: Signature
    programs: Programs
    example: Example
    x: Tensor
    y: Tensor
    dim: str

    def curve(self, op: Op) -> Iterator[Curve]:
        low, high = _span(*self.spec.domain.get(self.x.name, _SPAN))
        # A logarithm's plot should not be half empty.
        points = np.linspace(low, high, _SCOUTS)
        defined = points[~np.isnan(self._evaluate(Evaluator, points)[0])]
        if len(set(defined.astype(np.float32))) < 2:
            return
        points = np.linspace(defined[0], defined[-1], POINTS).astype(np.float32)
        true = self._evaluate(ExactEvaluator, points)
        if np.isfinite(true[0]).any():
            value, slope = map(Series, true, self._run(op, points))
            held = {name: v for name, v in self._held().items() if name != self.x.name}
            shown = {**held, **self.example.params}
            yield Curve(self.x.name, self.y.name, shown, points.astype(float), value, slope)

    def _held(self) -> dict[str, float]:
        """Rising values, so that a lower bound comes before an upper one."""
        held: dict[str, float] = {}
        for position, tensor in enumerate(self.signature.inputs):
            low, high = self.spec.domain.get(tensor.name, (-np.inf, np.inf))
            dtype = numpy_dtype(self.example.dtype(tensor.dtype))
            usual = position + (2 if dtype.kind in "iu" else 0.5)
            inside = min(max(usual, low), high)
            is_open = np.isinf([low, high]).any()
            value = inside if inside == usual or is_open else (low + high) / 2
            held[tensor.name] = np.array(value).astype(dtype).item()
        return held

    def _filled(self, tensor: Tensor, values: Array | float, count: int, dtype: str = "") -> Array:
        shape = [count if dim == self.dim else 1 for dim in tensor.dims]
        array = np.broadcast_to(values, int(np.prod(shape))).reshape(shape)
        return array.astype(numpy_dtype(dtype or self.example.dtype(tensor.dtype)))

    def _inputs(self, points: Array) -> list[Array]:
        values: dict[str, Array | float] = {**self._held(), self.x.name: points}
        return [self._filled(t, values[t.name], len(points)) for t in self.signature.inputs]

    def _evaluate(self, kind: type[Evaluator], points: Array) -> tuple[Array, Array]:
        """The output and its derivative, by the JVP with a tangent of 1."""
        sizes = dict.fromkeys(self.example.sizes, 1) | {self.dim: len(points)}
        evaluator = kind(sizes, self.example.params, {**self.example.dtypes, "real": "float64"})
        if isinstance(evaluator, ExactEvaluator):
            evaluator.bits = BITS
        for tensor, array in zip(self.signature.inputs, self._inputs(points), strict=True):
            wide = array if array.dtype.kind in "biuc" else array.astype(float)
            evaluator.bind(tensor.name, wide, tensor.dims)
        ones = self._filled(self.x, 1, len(points), "float64")
        evaluator.bind(f"tangent_{self.x.name}", ones, self.x.dims)

        def result(program: Program) -> Array:
            roots = [
                (r.value, r.buffer.dims) for r in program.results if r.buffer.like == self.y.name
            ]
            return evaluator.results(roots)[0].astype(float).ravel() if roots else 0 * ones.ravel()

        return result(self.programs.forward), result(self.programs.jvp)

    def _run(self, op: Op, points: Array) -> tuple[Array, Array]:
        """The output, and its derivative by the VJP, which is what training runs."""
        op, inputs = as_function(op), self._inputs(points)
        params = {**self.example.params, **self.signature.dtype_arguments(self.example.dtypes)}
        values = op(**dict(zip(op.inputs, inputs, strict=True)), **params)
        at = op.outputs.index(self.y.name)
        value = values[at] if isinstance(values, tuple) else values
        seeds = [np.ones_like(value) if name == self.y.name else None for name in op.outputs]
        slope = op.vjp(inputs, seeds, wrt=[self.x.name], **params)[op.inputs.index(self.x.name)]
        slope = np.zeros_like(value) if slope is None else slope
        return value.astype(float).ravel(), slope.astype(float).ravel()


def _span(low: float, high: float) -> tuple[float, float]:
    """An open end of a domain stops at the usual width from the other end."""
    width, largest = _SPAN[1] - _SPAN[0], float(_SINGLE.max)
    if low < -largest:
        return _SPAN if high > largest else (high - width, high)
    return low, low + width if high > largest else high
