"""One call of an op, and its results: from a target, and from its oracle.

Results go by the names that a written rule gives them: `y`, `grad_x` and `tangent_y`.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.arrays import as_tuple, is_inexact, map_arrays, nested, substituted
from harness.ops import op_of, spec_of
from harness.oracle import Oracle
from harness.standards import BY_LARGEST, Standard


@dataclass(frozen=True)
class Case:
    op: str | Path
    inputs: tuple
    oracle: Oracle | None = None
    params: dict = field(default_factory=dict)
    standard: Standard = BY_LARGEST
    constant: tuple = ()
    """The positions of the float inputs that are held still."""
    cotangents: tuple | None = None
    tangents: tuple | None = None
    """Without these two, a case has only outputs."""

    def __str__(self):
        shown = map_arrays(lambda x: f"{x.dtype}{list(x.shape)}", self.inputs)
        return f"{self.op} with inputs {shown} and params {self.params}"

    @property
    def arrays(self):
        return [v for v in (*self.inputs, *self.cotangents, *self.tangents) if hasattr(v, "shape")]

    def map(self, change):
        """The case with `change` applied to every array."""
        fields = ("inputs", "cotangents", "tangents")
        return replace(self, **{f: map_arrays(change, getattr(self, f)) for f in fields})

    def with_input(self, position, value):
        """Replaces an input. Anything but an array also loses its tangent."""
        tangent = self.tangents[position] if hasattr(value, "shape") else None
        return replace(
            self,
            inputs=substituted(self.inputs, position, value),
            tangents=substituted(self.tangents, position, tangent),
        )

    def seeded(self, outputs):
        """With seeds drawn, if it has none and floats both enter and leave."""
        if self.cotangents is not None:
            return self
        inputs, outputs = self._moving(), [y if is_inexact(y) else None for y in outputs]
        if all(x is None for x in inputs) or all(y is None for y in outputs):
            return self
        cotangents, tangents = self.standard.seeds(outputs, inputs)
        return replace(self, cotangents=cotangents, tangents=nested(tangents, self.inputs))

    def outputs(self, target):
        op = op_of(self.op, target)
        inputs = map_arrays(np.copy, self.inputs) if "overwrites" in op.interface else self.inputs
        return as_tuple(op(**dict(zip(op.inputs, inputs, strict=False)), **self.params))

    def derivatives(self, target):
        """The gradients, and the outputs' tangents."""
        if self.cotangents is None:
            return ()
        op = op_of(self.op, target)
        gradients = op.vjp(self.inputs, self.cotangents, **self.params)
        return gradients, op.jvp(self.inputs, self.tangents, **self.params)

    def run(self, target):
        return self.named(self.outputs(target), *self.derivatives(target))

    def expected(self):
        """What `run` should give."""
        if self.cotangents is None:
            return self.named(self.oracle.outputs(self.inputs))
        active = [at for at, x in enumerate(self._moving()) if x is not None]
        outputs, gradients, tangents = self.oracle.results(
            self.inputs, active, self.cotangents, self.tangents
        )
        return self.named(outputs, self.padded(gradients), tangents)

    def named(self, outputs, gradients=None, tangents=None):
        """The results by name. The gradients of a list are `grad_xs[0]` and so on."""
        spec = spec_of(self.op)
        results = dict(zip((y.name for y in spec.outputs), outputs, strict=True))
        if gradients is None:
            return results
        inputs = zip(spec.inputs, self.padded(self.inputs), gradients, strict=True)
        for at, (tensor, x, gradient) in enumerate(inputs):
            if at in self.constant:
                continue
            if isinstance(x, tuple | list):
                keys = [f"grad_{tensor.name}[{item}]" for item in range(len(x))]
                results |= zip(keys, gradient or [None] * len(x), strict=True)
            else:
                results[f"grad_{tensor.name}"] = gradient
        return results | dict(
            zip((f"tangent_{y.name}" for y in spec.outputs), tangents, strict=True)
        )

    def padded(self, values):
        """With None for each optional input that is left off the end."""
        return (*values, *[None] * (len(spec_of(self.op).inputs) - len(values)))

    def _moving(self):
        """The flattened inputs, with None for those that take no derivative."""
        return [
            x if is_inexact(x) and at not in self.constant else None
            for at, value in enumerate(self.inputs)
            for x in as_tuple(value)
        ]
