"""Counterexamples in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.claims import Counterexample
from nuvecgen.codegen.verify.subject import MODES, Subject
from nuvecgen.codegen.verify.trials import Trials

_MOST_SHOWN = 32


def number(value: object) -> str:
    return f"{value:.9g}" if isinstance(value, float | complex) else str(value)


def call(subject: Subject, trial: Trials, modes: Iterable[str] = ()) -> str:
    """The inputs and params of one trial, and the seeds of `modes`."""
    names = [tensor.name for tensor in subject.signature.inputs]
    names += [param.name for param in subject.signature.params if param.is_value]
    names += [seed_prefix(mode) + tensor.name for mode in modes for tensor in subject.sources(mode)]
    return ", ".join(f"{name} = {_argument(trial, name)}" for name in names)


def element(trial: Trials, name: str, at: Sequence[int]) -> str:
    """A position along the dimensions of a tensor or its derivative, as one along its axes."""
    if trial.call and (like := trial.call.like(name)):
        sizes = [trial.sizes[dim] for axis in trial.call.declared[like] for dim in axis.split("*")]
        is_meant = np.zeros(sizes, bool)
        is_meant[tuple(at)] = True
        at = np.argwhere(trial.call.as_tensor(like, is_meant))[0].tolist()
    return str(list(map(int, at))) if len(at) else ""


def _argument(trial: Trials, name: str) -> str:
    layout = trial.call
    if layout and name not in trial.values:
        return str(list(layout.params[name]))
    if not trial.is_given(name)[0]:
        return "None"
    array = trial.values[name][0]
    return _array(
        layout.as_tensor(layout.like(name), array) if layout and name in trial.dims else array
    )


def disagreement(
    subject: Subject, example: Counterexample, other: str, modes: Iterable[str]
) -> str:
    """`other` says what the expected value is, as in "the derivative is"."""
    # An inner product involves the seeds of both modes.
    modes = MODES if example.name.startswith("<") else modes
    name, comma, note = example.name.partition(", from")
    is_many = example.at and any(size > 1 for size in example.trial.sizes.values())
    at = element(example.trial, name, example.at) if is_many else ""
    return (
        f"{name}{at} = {number(example.found)} where {other} "
        f"{number(example.expected)}{comma}{note}, at {call(subject, example.trial, modes)}"
    )


def _array(array: Array) -> str:
    if array.size == 1:
        return number(array.item())
    if array.size > _MOST_SHOWN:
        first = ", ".join(map(number, array.ravel()[:4].tolist()))
        return f"[{first}, ...] of shape {list(array.shape)}"
    return _nested(np.asarray(array).tolist())


def _nested(value: object) -> str:
    return f"[{', '.join(map(_nested, value))}]" if isinstance(value, list) else number(value)
