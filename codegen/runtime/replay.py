"""Repeats what a launcher did, without its checks and choices."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from nuvecgen.codegen.runtime.tensors import _Results, _Tensors

# A function, its arguments and its result.
_Action = tuple[Callable[..., Any], Sequence[Any], Any]
_Replay = Callable[[_Tensors], _Results]


def _remember(table: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(table) >= 256:
        table.clear()
    table[key] = value
    return value


def _replay(tensors: _Tensors, steps: Sequence[_Action], results: _Results) -> _Replay | None:
    """A function that takes the same steps from other tensors, unless one went unrecorded."""
    used = [value for _, arguments, _ in steps for value in arguments] + [*results]
    constants = [value for value in used if not isinstance(value, torch.Tensor)]
    known = [*constants, *tensors, *(result for _, _, result in steps)]
    place = {id(value): at for at, value in reversed([*enumerate(known)])}
    if not all(id(value) in place for value in used):
        return None
    actions = [(function, [place[id(a)] for a in arguments]) for function, arguments, _ in steps]
    wanted = [place[id(result)] for result in results]

    def replay(others: _Tensors) -> _Results:
        values = [*constants, *others]
        get = values.__getitem__
        for function, places in actions:
            values.append(function(*map(get, places)))
        return tuple(map(get, wanted))

    return replay
