"""The NumPy reference's results for a call, and whether another op's results are the same."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.run.numpy_op import NumpyOp
from nuvecgen.codegen.run.op import Op
from nuvecgen.codegen.run.plain import as_function
from nuvecgen.codegen.verify import describe
from nuvecgen.codegen.verify.calls import SampleCall, float_limits
from nuvecgen.codegen.verify.rounding import RoundingOp
from nuvecgen.codegen.verify.subject import Subject

_ROUNDINGS = 4
"""How many roundings to its own dtype a result may be off by."""
_COMPUTE_ERROR = 1e-4
"""For regrouped sums and approximate instructions."""
_ROUNDED_DRAWS = 4

Results = dict[str, Array | None]


class Reference:
    """It is taken at the call's own values, so no NaN in a dropped place can have reached it."""

    def __init__(self, subjects: Sequence[Subject], call: SampleCall) -> None:
        self.call, self._graphs = call, (subjects[0].signature, [s.programs for s in subjects])
        self.op = as_function(NumpyOp(*self._graphs))

    @cached_property
    def expected(self) -> Results:
        return _results(self.op, self.call)

    @cached_property
    def _nearby(self) -> Results:
        return _results(self.op, self.call.shaken())

    @cached_property
    def _rounded(self) -> Sequence[Results]:
        rounding = as_function(RoundingOp(*self._graphs, self.call.epsilon))
        return [_results(rounding, self.call) for _ in range(_ROUNDED_DRAWS)]

    @property
    def fits_its_dtypes(self) -> bool:
        """Whether every result is well clear of overflow."""
        floats = (x for x in self.expected.values() if x is not None and x.dtype.kind not in "biu")
        return all((np.abs(x) < float_limits(x).max / 2).all() for x in floats)

    def mismatch(self, op: Op, call: SampleCall) -> str:
        """In words, or nothing if there is none. `call` may be the poisoned one."""
        pairs = zip(call.names, call.inputs, strict=True)
        inputs = [(name, x, x.copy()) for name, x in pairs if x is not None]
        try:
            found, epsilon = _results(op, call), self.call.epsilon
        finally:
            changed = [own for own in inputs if own[1].tobytes() != own[2].tobytes()]
            for _, array, before in changed:
                array[...] = before
        for name, _, _ in changed:
            return f"The kernel writes to `{name}`, which is not under `overwrites`, for {call}."
        for name, true in self.expected.items():
            ours = found[name]
            if true is None or ours is None or _form(ours) != _form(true):
                if true is not ours:
                    return f"{name} is {_form(ours)}, and in the reference {_form(true)}."
                continue
            is_wrong = _is_wrong(ours, true, self._nearby[name], epsilon)
            if is_wrong.any() and true.dtype.kind not in "biu":
                for rounded in self._rounded:
                    is_wrong &= _is_wrong(ours, true, rounded[name], epsilon)
            for at in map(tuple, np.argwhere(is_wrong)[:1].tolist()):
                wrong, right = (describe.number(array[at].item()) for array in (ours, true))
                return f"{name}{list(at)} is {wrong} where the reference has {right}, for {call}."
        return ""


def _results(op: Op, call: SampleCall) -> Results:
    values = op(**dict(zip(op.inputs, call.inputs, strict=True)), **call.params)
    results = dict(zip(op.outputs, values if isinstance(values, tuple) else [values], strict=True))
    if call.cotangents:
        gradients = op.vjp(call.inputs, call.cotangents, **call.params)
        tangents = op.jvp(call.inputs, call.tangents, **call.params)
        results |= {f"grad_{name}": g for name, g in zip(op.inputs, gradients, strict=True)}
        results |= {f"tangent_{name}": t for name, t in zip(op.outputs, tangents, strict=True)}
    return results


def _is_wrong(found: Array, expected: Array, nearby: Array | None, epsilon: float) -> Array:
    if expected.dtype.kind in "biu":
        return np.asarray((found != expected) & (found != nearby))
    smallest = float(float_limits(expected).tiny)
    ours, true, near = (np.asarray(array).astype(complex) for array in (found, expected, nearby))
    with np.errstate(all="ignore"):
        size, shift = (np.nan_to_num(np.abs(x), posinf=0) for x in (true, near - true))
        allowed = (_ROUNDINGS * epsilon + _COMPUTE_ERROR) * (size + size.mean()) + smallest
        # Where the inputs' last bit moves the result this much, so may any rounding.
        allowed += _ROUNDINGS * (shift + np.median(shift))
        is_same = (ours == true) | (np.isnan(ours) & np.isnan(true))
        return np.asarray(~is_same & ~(np.isfinite(true) & (np.abs(ours - true) <= allowed)))


def _form(array: Array | None) -> str:
    return "None" if array is None else f"{array.dtype}{list(array.shape)}"
