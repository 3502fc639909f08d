"""Random inputs make many a recurrence grow at every step, until float32 cannot hold it.

A right kernel then gives infinities and NaN of its own, and a wrong one hides behind them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nuvecgen.codegen.graph.node import CYCLES, SCANS, Node, walk
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.subject import MODES, Subject
from nuvecgen.codegen.verify.trials import INEXACT, TrialEvaluator, Trials

_LARGEST = 2.0**60
"""The product of two such values is still a float32."""
_MODEST = 2.0**14
"""What scaling aims for, since a few huge values would set the tolerance for all."""
_FACTORS = (1 / 2, 1 / 4, 1 / 16, 1 / 256)
_FEWER_STEPS = (35, 11, 4)


def tamed(subject: Subject, trial: Trials) -> Trials:
    return in_range(subject, trial) or trial


def in_range(subject: Subject, trial: Trials) -> Trials | None:
    """The trial, with its floats scaled down if its states or results need it. None if in vain."""
    if not any(map(_compounds, walk(subject.formulas))):
        return trial
    groups = (subject.forward, *map(subject.derivative, MODES))
    results = [node for own in groups for node, _ in own.values() if node.type.kind in INEXACT]
    watched = [*results, *filter(_compounds, walk(results))]
    if _peak(watched, trial) <= _LARGEST:
        return trial
    floats = [own.name for own in subject.signature.inputs if subject.kind(own) in INEXACT]
    found = None
    for factor in _FACTORS:
        smaller = trial.having({n: _scaled(subject, n, trial.values[n], factor) for n in floats})
        peak = _peak(watched, smaller) if subject.admits(smaller)[0] else math.inf
        if peak <= _MODEST:
            return smaller
        found = found or (smaller if peak <= _LARGEST else None)
    return found


def kept_in_range(subject: Subject, draw: Callable[[int | None], Iterable[Trials]]) -> list[Trials]:
    """Where no scale helps, as for a decay above 1, trials of fewer steps stand in.

    `draw` takes the most steps. If those do not help either, the size is the formula's own.
    """
    drawn = [*draw(None)]
    found = [in_range(subject, trial) for trial in drawn]
    for most in () if all(found) else _FEWER_STEPS:
        shorter = [in_range(subject, trial) for trial in draw(most)]
        if shorter and all(shorter):
            return [*filter(None, (*found, *shorter))]
    return [own or trial for own, trial in zip(found, drawn, strict=True)]


def step_dims(subject: Subject) -> set[str]:
    nodes = filter(_compounds, walk(subject.formulas))
    return {dim for n in nodes for dim in ([n.name] if n.op in CYCLES else [*n.over, *n.into])}


def _compounds(node: Node) -> bool:
    is_product = (node.op, node.name) == ("reduce", "prod")
    return node.type.kind in INEXACT and (is_product or node.op in (*CYCLES, *SCANS))


def _peak(watched: Sequence[Node], trial: Trials) -> float:
    """An infinity that the formula gives, as for a mask, is no overflow."""
    values = TrialEvaluator(trial).trace(watched)
    sizes = (np.abs(values[node]) for node in watched)
    return max((float(size[np.isfinite(size)].max(initial=0)) for size in sizes), default=0)


def _scaled(subject: Subject, name: str, values: Array, factor: float) -> Array:
    """Towards the point of its domain that is nearest to zero."""
    low, high = subject.spec.domain.get(name, (-math.inf, math.inf))
    center = min(max(0, low), high)
    return np.asarray(center + (values - center) * factor)
