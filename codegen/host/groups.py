"""Finds which axes of a tensor belong to each group, and reads the lists that describe them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from nuvecgen.codegen.host.dims import Shape, _Dims, _number


def _integers(name: str, values: Any) -> Shape:
    """One integer stands for a list of one."""
    values = [values] if isinstance(values, numbers.Integral) else values
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise TypeError(f"`{name}` must be a tuple of Python ints, not {type(values).__name__}")
    return tuple(_number(name, value, int) for value in values)


def _pick(entries: Shape, position: int) -> int:
    return entries[position] if 0 <= position < len(entries) else 1


def _pitch(shape: Sequence[int]) -> Shape:
    """How far a flat index moves for one step along each axis."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _count(dims: _Dims, rank: str, name: str, entries: Sequence[int]) -> None:
    """`name` has an entry, or an axis, for each position along `rank`."""
    if dims.size.setdefault(rank, len(entries)) != len(entries):
        source = f", as `{dims.origin[rank]}` does" if rank in dims.origin else ""
        raise ValueError(f"`{name}` must cover {dims.size[rank]} axes{source}, not {list(entries)}")
    dims.origin.setdefault(rank, name)


def _define_group(dims: _Dims, group: str, rank: str, shape: Shape) -> None:
    _count(dims, rank, group, shape)
    dims.stretch(group, shape)
    if any(size < 0 for size in shape) or dims.axes.setdefault(group, shape) != shape:
        raise ValueError(f"{group} cannot have the shape {list(shape)}, with shapes {dims.shapes}")
    dims.size[group] = math.prod(shape)


def _arrange(
    dims: _Dims,
    name: str,
    ranks: Mapping[str, str],
    places: Mapping[str, Any],
    flexible: Sequence[str] = (),
    shape: Shape | None = None,
) -> None:
    """Places some dimensions, and lays the others in order along the axes that are left."""
    shape = dims.shapes.get(name, shape)
    if flexible and shape is not None and not (ranks or places):
        _read_broadcast(dims, name, shape, flexible)
        return
    counts = _axis_counts(dims, name, ranks, places, shape)
    rank, taken = sum(counts.values()), {}
    for dim, place in places.items():
        for axis in map(int, place if dim in ranks else [place]):
            if not -rank <= axis < rank or axis % rank in taken:
                raise ValueError(f"`{name}` has {rank} axes, so its {dim} cannot be at {place}")
            taken[axis % rank] = dim
    free = iter(axis for axis in range(rank) if axis not in taken)
    taken |= {next(free): dim for dim in counts if dim not in places for _ in range(counts[dim])}
    dims.patterns[name], dims.orders[name] = tuple(taken[axis] for axis in range(rank)), (*taken,)
    dims.is_permuted |= bool(places)
    dims.groups += [group for group in ranks if group not in dims.groups]
    for group, counted in ranks.items():
        _count(dims, counted, name, range(counts[group]))
    if shape is None:
        return
    if any(size < 0 for size in shape):
        raise ValueError(f"`{name}` cannot have the shape {list(shape)}")
    dims.read(name, shape, flexible)
    if name not in dims.shapes and dims.shape(name) != shape:
        raise ValueError(f"`{name}` cannot have the shape {list(shape)}, with shapes {dims.shapes}")


def _read_broadcast(dims: _Dims, name: str, shape: Shape, flexible: Sequence[str]) -> None:
    """It may add axes to `...`, unless those of another tensor have been placed already."""
    before = len(dims.axes.get("...", ()))
    dims.read(name, shape, flexible)
    for other in dims.orders:
        if "..." in dims.declared[other] and len(dims.axes.get("...", ())) > before:
            raise ValueError(f"`{name}` has shape {list(shape)}, with more in ... than `{other}`")


def _axis_counts(
    dims: _Dims, name: str, ranks: Mapping[str, str], places: Mapping[str, Any], shape: Shape | None
) -> dict[str, int]:
    """At most one dimension's count is unknown, and it takes the spare axes."""
    known = {dim: dims.size.get(rank) for dim, rank in ranks.items()}
    known |= {dim: len(place) for dim, place in places.items() if dim in ranks}
    known["..."] = len(dims.axes["..."]) if "..." in dims.axes else None
    found = {dim: known.get(dim, 1) for dim in dims.declared[name]}
    spare = 0 if shape is None else len(shape) - sum(filter(None, found.values()))
    if spare < 0 or (spare and None not in found.values()):
        rank = sum(filter(None, found.values()))
        least = "at least " if None in found.values() else ""
        raise ValueError(
            f"`{name}` must have {least}{rank} axes, not the shape {list(shape or ())}"
        )
    return {dim: spare if count is None else count for dim, count in found.items()}
