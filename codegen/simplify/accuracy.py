"""Whether a rewrite is as accurate in float32 as what it replaces, at seeded inputs.

Every step is computed in float64 and rounded to float32. That is IEEE arithmetic with correctly
rounded functions, so the verdict does not depend on the machine's math library.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nuvecgen.codegen.graph.dtypes import DTYPES, REAL, kind_of
from nuvecgen.codegen.graph.function import Overload, Param, Signature
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.run.evaluator import Array, Evaluator


@dataclass(frozen=True)
class _Scale:
    lowest: int
    highest: int
    """Binary exponents."""
    is_signed: bool = True
    free_bits: int = 23
    """With few, all values nearly agree, and their differences cancel."""

    def draw(self, generator: random.Random) -> float:
        exponent = self.lowest + int(generator.random() * (self.highest - self.lowest + 1))
        fraction = (_SOME_BITS + int(generator.random() * 2**self.free_bits)) % 2**23 / 2**23
        size = math.ldexp(1 + fraction, exponent)
        return -size if self.is_signed and generator.random() < 0.5 else size


_SOME_BITS = 0x2A5F31
_ORDINARY = _Scale(-2, 1)
_SCALES = (
    _ORDINARY,
    *(_Scale(-reach, reach) for reach in (6, 20, 60, 120)),
    *(_Scale(*ends) for ends in ((-120, -60), (20, 60))),
    *(_Scale(*ends, is_signed=False) for ends in ((-4, -1), (0, 6), (-40, -20))),
    _Scale(0, 0, is_signed=False, free_bits=10),
)
_ELEMENTS = 256
_FEWEST_SAMPLES = 32

_LOST = 2**12
"""An error of this many ULP is an overflow, an underflow or a cancellation."""
_NOISE = 0.1
"""In bits of mean error. Two orders of the same roundings differ by about this much."""

_SINGLE = np.finfo(np.float32)


class _Single(Evaluator):
    def _typed(self, node: Node, value: Any) -> Array:
        typed = super()._typed(node, value)
        return typed.astype(np.float32).astype(np.float64) if node.type == REAL else typed


class Float32Trials:
    def __init__(self, signature: Signature, overload: Overload, nodes: Sequence[Node]) -> None:
        self.signature, self.overload, self.nodes = signature, overload, nodes

    def is_no_worse(self, new: Node, old: Node, leaves: Sequence[Node]) -> bool:
        """Both are given the values that `leaves` have in float32."""
        pairs = [self._errors(*trial, new, old, leaves) for trial in self._trials]
        ours, theirs = (np.concatenate(errors) for errors in zip(*pairs, strict=True))
        if len(ours) < _FEWEST_SAMPLES or np.sum(ours >= _LOST) > np.sum(theirs >= _LOST):
            return False
        bits = [np.frexp(1 + errors)[1].mean() for errors in (ours, theirs)]
        return bool(bits[0] <= bits[1] + _NOISE)

    def _errors(
        self,
        single: _Single,
        known: dict[Node, Array],
        new: Node,
        old: Node,
        leaves: Sequence[Node],
    ) -> tuple[Array, Array]:
        known |= single.values(leaves, known)
        given = {leaf: known[leaf] for leaf in leaves}
        double = Evaluator(single.sizes, single.params, single.dtypes)
        double.axes = single.axes
        exact = double.values([old], given)[old]
        # A rewrite may reach inside a leaf, as `a - x` does for `a + (-x)`.
        found = single.values([new, old], known)
        fits = (np.abs(exact) >= _SINGLE.tiny) & (np.abs(exact) <= _SINGLE.max)
        with np.errstate(all="ignore"):
            ulps = [np.abs(found[node] / exact - 1)[fits] / _SINGLE.eps for node in (new, old)]
        return np.fmin(ulps[0], _LOST), np.fmin(ulps[1], _LOST)

    @cached_property
    def _trials(self) -> list[tuple[_Single, dict[Node, Array]]]:
        # Unlike NumPy's, the standard library's stream is the same in every version.
        generator = random.Random(0)
        dtypes = {name: "float64" for name in DTYPES if kind_of(name) == "float"}
        dtypes |= {"real": "float64"}
        dtypes |= {v: "int64" if k == "int" else "float64" for v, k in self.overload.kinds.items()}
        params = {param.name: _usual(param) for param in self.signature.params}
        trials = []
        for scale in _SCALES:
            evaluator = _Single(self._sizes(), params, dtypes)
            evaluator.axes = {dim: (size,) for dim, size in evaluator.sizes.items()}
            known = {}
            for node in self.nodes:
                if node.op in ("input", "seed"):
                    shape = [evaluator.sizes[dim] for dim in node.into]
                    own = _ORDINARY if node.op == "seed" else scale
                    values = np.array([own.draw(generator) for _ in range(math.prod(shape))])
                    values = values if node.type.is_inexact else np.frexp(values)[0] > 0.75
                    evaluator.bind(node.name, values.reshape(shape), node.into)
                if node.op == "seed":
                    known[node] = evaluator.tensors[node.name]
            trials.append((evaluator, known))
        return trials

    def _sizes(self) -> dict[str, int]:
        """Each group has one axis, and so each list one entry."""
        lists = self.signature.lists
        dims = sorted({dim for n in self.nodes for dim in n.dims.union(n.over)}.difference(lists))
        side = max(n for n in (2, 3, 4, 6, 16, _ELEMENTS) if n == 2 or n ** len(dims) <= _ELEMENTS)
        named = (node.name for node in self.nodes if node.op in ("size", "shape", "pitch"))
        sizes = dict.fromkeys([*dims, *named], side) | dict.fromkeys(lists, 1)
        return sizes | {node.name: len(node.args) for node in self.nodes if node.op == "stack"}


def _usual(param: Param) -> object:
    """A default of 0 switches its term off, which would leave nothing to judge."""
    if param.kind == "ints":
        return (1,)
    others = {"float": 0.75, "int": 2, "choice": param.options[:1] and param.options[0]}
    return param.default or others.get(param.kind, True)
