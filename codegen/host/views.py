"""The strides with which an output can share the memory of an input."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from nuvecgen.codegen.host.dims import Shape, _coalesce, _Dims
from nuvecgen.codegen.host.groups import _pitch


def _view_layout(
    dims: _Dims, name: str, source: str, strides: Shape, moves: Mapping[str, Any]
) -> tuple[Shape, Shape, int] | None:
    """The shape, strides and offset, unless a step is negative or leaves the input."""
    shape, own = dims.shape(name), dims.shapes[source]
    if 0 in (*shape, *own):
        return None
    moving = [0 if size == 1 else stride for size, stride in zip(own, strides, strict=True)]
    found = {dim: [0] * len(dims.axes.get(dim, ())) for dim in dims.patterns[name]}
    offset = 0
    for dim, steps in dims.parts(source, moving, absent=0).items():
        sizes = dims.axes.get(dim, ())
        steps = (0,) * (len(sizes) - len(steps)) + steps
        start, step, along = moves.get(dim, ((0,) * len(sizes), (1,) * len(sizes), dim))
        lengths = dims.axes.get(along, (1,) * len(sizes))
        is_flat = not isinstance(start, tuple)
        if is_flat:
            sizes, steps = _coalesce(sizes, [list(steps)], 1)
            start, step, lengths = (start,), (step,), (math.prod(lengths),)
        if len(sizes) != len(start):
            return None
        for at, size in enumerate(sizes):
            last = start[at] + step[at] * (lengths[at] - 1)
            if not 0 <= start[at] <= last < size:
                return None
            offset += start[at] * steps[at]
        spans = [max(a, 0) * b for a, b in zip(step, steps, strict=True)]
        spans = (
            [spans[0] * pitch for pitch in _pitch(dims.axes.get(along, ()))] if is_flat else spans
        )
        if along in found:
            found[along] = [a + b for a, b in zip(found[along], spans, strict=True)]
    rest = {dim: iter(spans) for dim, spans in found.items()}
    placed = {axis: next(rest[dim], 0) for axis, dim in dims.labelled(name, len(shape))}
    return shape, tuple(placed[axis] for axis in range(len(shape))), offset


def _viewed(dims: _Dims, name: str, source: str, tensor: Any, moves: Mapping[str, Any]) -> Any:
    """The same layout by PyTorch's own views, through which every transform follows a write."""
    own, labels = dims.parts(source, range(tensor.ndim), absent=-1), []
    tensor = tensor.permute([axis for axes in own.values() for axis in axes if axis >= 0])
    # Each dimension in turn leaves the front, and what is picked from it goes to the back.
    for dim, axes in own.items():
        sizes, count = dims.axes.get(dim, ()), sum(axis >= 0 for axis in axes)
        rest = tensor.shape[count:]
        if tensor.shape[:count] != sizes:
            tensor = tensor.expand(*sizes, *rest)
        start, step, along = moves.get(dim, ((0,) * len(sizes), (1,) * len(sizes), dim))
        lengths = dims.axes.get(along, (1,) * len(sizes))
        runs: Any = ([at] for at in range(len(sizes)))
        if not isinstance(start, tuple):
            tensor = tensor.reshape(math.prod(sizes), *rest)
            start, step, runs = (start,), (step,), [range(len(lengths))]
        for first, stride, run in zip(start, step, runs, strict=True):
            shape = [lengths[at] for at in run]
            if stride > 0 and shape:
                tensor = tensor.narrow(0, first, stride * (math.prod(shape) - 1) + 1)[::stride]
                tensor = tensor.movedim(0, -1).unflatten(-1, shape)
                labels += [(along, at) for at in run]
            else:
                tensor = tensor[first]
    axes_of = dims.parts(name, range(len(dims.shape(name))))
    places = [axes_of[dim][at] for dim, at in labels]
    for axis in range(len(dims.shape(name))):
        if axis not in places:
            tensor, places = tensor.unsqueeze(-1), [*places, axis]
        while len(twice := [at for at, place in enumerate(places) if place == axis]) > 1:
            tensor = tensor.diagonal(0, *twice[:2])
            places = [*(place for at, place in enumerate(places) if at not in twice[:2]), axis]
    tensor = tensor.permute([places.index(axis) for axis in range(len(places))])
    return tensor if tensor.shape == dims.shape(name) else tensor.expand(dims.shape(name))
