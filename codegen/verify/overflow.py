"""Random inputs make many a recurrence grow at every step, until float32 cannot hold it.

A right kernel then gives infinities and NaN of its own, and a wrong one hides behind them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nuvecgen.codegen.graph.node import CYCLES, SCANS, Node, walk
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.subject import MODES, Subject
from nuvecgen.codegen.verify.trials import INEXACT, TrialEvaluator, Trials

_LARGEST = 2.0**60
"""The product of two such values is still a float32."""
_FACTORS = (1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 256)


def tamed(subject: Subject, trial: Trials) -> Trials:
    """The trial, with its floats scaled down just enough to keep states and results in range."""
    if not any(map(_compounds, walk(subject.formulas))):
        return trial
    groups = (subject.forward, *map(subject.derivative, MODES))
    results = [node for own in groups for node, _ in own.values() if node.type.kind in INEXACT]
    watched = [*results, *filter(_compounds, walk(results))]
    if not _overflows(watched, trial):
        return trial
    floats = [own.name for own in subject.signature.inputs if subject.kind(own) in INEXACT]
    for factor in _FACTORS:
        smaller = trial.having({n: _scaled(subject, n, trial.values[n], factor) for n in floats})
        if subject.admits(smaller)[0] and not _overflows(watched, smaller):
            return smaller
    return trial


def _compounds(node: Node) -> bool:
    is_product = (node.op, node.name) == ("reduce", "prod")
    return node.type.kind in INEXACT and (is_product or node.op in (*CYCLES, *SCANS))


def _overflows(watched: Sequence[Node], trial: Trials) -> bool:
    """An infinity that the formula gives, as for a mask, is no overflow."""
    values = TrialEvaluator(trial).trace(watched)
    sizes = (np.abs(values[node]) for node in watched)
    return any(((size > _LARGEST) & np.isfinite(size)).any() for size in sizes)


def _scaled(subject: Subject, name: str, values: Array, factor: float) -> Array:
    """Towards the point of its domain that is nearest to zero."""
    low, high = subject.spec.domain.get(name, (-math.inf, math.inf))
    center = min(max(0, low), high)
    return np.asarray(center + (values - center) * factor)
