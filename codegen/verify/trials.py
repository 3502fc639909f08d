"""A batch of sample calls that share their sizes, and its evaluation in one pass."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import Array, Evaluator

TRIAL = "the trial"
"""The dimension that numbers the calls. No spec can spell it."""

INEXACT: dict[str, Any] = {"float": np.float64, "complex": np.complex128}
TRANSPARENT = ("stop_gradient", "ruled", "steadied", "round")
"""The ops whose exact value is their first operand."""

Root = tuple[Node, Sequence[str]]
Roots = Mapping[str, Root]
Disturbance = Callable[[Node, Array], Array]


@dataclass(frozen=True)
class Trials:
    sizes: Mapping[str, int]
    dtypes: Mapping[str, str]
    dims: Mapping[str, tuple[str, ...]]
    """The dimensions of each tensor and seed. Whatever else is in `values` is a param."""
    values: Mapping[str, Array]
    """The first axis of each numbers the trials."""
    given: Mapping[str, Array]
    """In which trials a tensor is passed. One that is not listed is passed in all."""
    is_edge: Array
    """Whether a trial was put on ties, zeros and thresholds on purpose."""
    call: Call | None = None
    """Has the list params and the shapes of groups, which all trials share."""

    def __len__(self) -> int:
        return len(self.is_edge)

    def __getitem__(self, chosen: Any) -> Trials:
        """The trials that a mask, or a list of positions, picks."""
        return replace(
            self,
            values={name: array[chosen] for name, array in self.values.items()},
            given={name: array[chosen] for name, array in self.given.items()},
            is_edge=self.is_edge[chosen],
        )

    def __add__(self, other: Trials) -> Trials:
        return replace(
            self,
            values={n: np.concatenate([a, other.values[n]]) for n, a in self.values.items()},
            given={n: np.concatenate([a, other.given[n]]) for n, a in self.given.items()},
            is_edge=np.concatenate([self.is_edge, other.is_edge]),
        )

    def having(self, values: Mapping[str, Array]) -> Trials:
        return replace(self, values={**self.values, **values})

    def is_given(self, name: str) -> Array:
        return self.given.get(name, np.full(len(self), name in self.values))

    def extremity(self, names: Iterable[str], *, upward: bool = False) -> Array:
        """How many decades each trial's most unusual number lies from 1, or above it."""
        decades = np.zeros(len(self))
        for name in names:
            size = np.abs(flat(self.values[name]).astype(complex))
            size = np.where(np.isfinite(size), np.where(size == 0, 1, size), 1e300)
            decades = np.maximum(
                decades, (np.log10(size) if upward else np.abs(np.log10(size))).max(1)
            )
        return decades


def flat(array: Array) -> Array:
    """One row for each trial."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def spread(per_trial: Array, like: Array) -> Array:
    """One value for each trial, with the axes that it needs to broadcast against `like`."""
    return per_trial.reshape(-1, *[1] * (like.ndim - 1))


class TrialEvaluator(Evaluator):
    """Every value varies along `TRIAL`, params and static conditions too."""

    _ready: ClassVar[dict[str, Any]] = {"bool": np.bool_, **INEXACT}
    """By kind, the dtype that needs no conversion."""

    def __init__(self, trials: Trials, disturb: Disturbance | None = None) -> None:
        """`disturb` may change each node's value, to model rounding."""
        super().__init__({TRIAL: len(trials), **trials.sizes}, {}, trials.dtypes)
        self.trials, self.disturb = trials, disturb
        self._shapes: dict[frozenset[str], list[int]] = {}
        for name, array in trials.values.items():
            if name in trials.given:
                array = np.where(spread(trials.given[name], array), array, 0).astype(array.dtype)
            self.bind(name, array, (TRIAL, *trials.dims.get(name, ())))
        self.params = {**(trials.call.params if trials.call else {}), **self.tensors}
        self.axes = trials.call.axes if trials.call else {}

    def named(self, roots: Roots) -> dict[str, Array]:
        values = self.results([(node, (TRIAL, *dims)) for node, dims in roots.values()])
        return dict(zip(roots, values, strict=True))

    def trace(self, roots: Iterable[Node]) -> dict[Node, Array]:
        """The value of every node that the roots reach, with an axis for every dimension."""
        found: dict[Node, Array] = {}
        with np.errstate(all="ignore"):
            for node in walk(roots):
                found[node] = self._typed(node, self._step(node, [found[a] for a in node.args]))
        return found

    def _shape(self, dims: Iterable[str]) -> list[int]:
        key = frozenset(dims)
        if key not in self._shapes:
            self._shapes[key] = super()._shape(key | {TRIAL})
        return self._shapes[key]

    def _at_one(self, dim: str) -> Evaluator:
        one = copy.copy(self)
        one.sizes, one._shapes = {**self.sizes, dim: 1}, {}
        return one

    def _index(self, dim: str) -> Array:
        return np.arange(self.sizes[dim]).reshape([-1 if d == dim else 1 for d in self.order])

    def _positions(self, at: Mapping[str, Array], dims: frozenset[str]) -> tuple[Array, ...]:
        return super()._positions(at, dims | {TRIAL})

    def _typed(self, node: Node, value: Any) -> Array:
        array = value if self._is_typed(node, value) else super()._typed(node, value)
        return super()._typed(node, self.disturb(node, array)) if self.disturb else array

    def _is_typed(self, node: Node, value: Any) -> bool:
        """Most values are, and at these sizes a needless broadcast costs more than the step."""
        is_array = isinstance(value, np.ndarray) and [*value.shape] == self._shape(node.dims)
        return is_array and value.dtype == self._ready.get(node.type.kind, "void")

    def _step(self, node: Node, args: list[Array]) -> Any:
        if node.op in TRANSPARENT:
            return args[0]
        if node.op == "kind":
            return kind_of(self.dtypes[node.name])
        if node.op == "given":
            return self.trials.is_given(node.name).reshape(self._shape(()))
        return super()._step(node, args)
