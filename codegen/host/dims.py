"""From the shapes and strides of a call's tensors to sizes and strides per dimension.

Generated files embed this module, so it imports only the standard library.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

Shape = tuple[int, ...]
Pattern = tuple[str, ...]


def _labels(pattern: Pattern, rank: int) -> Pattern:
    """The dimension that each axis belongs to. The first `...` takes the spare axes."""
    if "..." not in pattern:
        return pattern
    at = pattern.index("...")
    return pattern[:at] + ("...",) * (rank - len(pattern) + 1) + pattern[at + 1 :]


def _stretched(shape: Shape, other: Shape) -> Shape:
    """`shape`, broadcast against `other`. A tracer's symbols are compared only where need be."""
    found = [*other[: max(len(other) - len(shape), 0)], *shape]
    for at in range(-min(len(shape), len(other)), 0):
        a, b = shape[at], other[at]
        is_one = [type(size) is int and size == 1 for size in (a, b)]
        if is_one[0] or (not is_one[1] and a != b and a == 1):
            found[at] = b
    return tuple(found)


def _coalesce(sizes: Shape, strides: list[list[int]], rank: int) -> list[Shape]:
    """Merges the axes that every tensor steps through evenly. Returns the sizes, then strides."""
    axes: list[list[int]] = []
    for axis in range(-len(sizes), 0) if all(sizes) else ():
        size, steps = sizes[axis], [own[axis] if len(own) >= -axis else 0 for own in strides]
        if axes and axes[-1][1:] == [step * size for step in steps]:
            axes[-1] = [axes[-1][0] * size, *steps]
        elif size != 1:
            axes.append([size, *steps])
    padding = [[int(all(sizes))] + [0] * len(strides)] * (rank - len(axes))
    return list(zip(*padding, *axes, strict=True))


def _number(name: str, value: Any, kind: Any, limits: Any = None) -> Any:
    # A tracer's symbol stays one.
    if type(value).__name__ in ("SymInt", f"Sym{kind.__name__.title()}"):
        return value
    if not isinstance(value, numbers.Real if kind is float else numbers.Integral):
        raise TypeError(f"`{name}` must be a Python {kind.__name__}, not {type(value).__name__}")
    low, high = (limits.min, limits.max) if limits else (-(2**63), 2**63 - 1)
    number = kind(value)
    if isinstance(number, int) and not low <= number <= high:
        dtype = limits.dtype if limits else "int64"
        raise ValueError(f"`{name}` is {value}, which does not fit {dtype}")
    return number


def _scalar(name: str, value: Any, limits: Any, is_complex: bool) -> Any:
    """A Python number that stands for a tensor. An integer dtype has `limits`."""
    if not is_complex:
        _number(name, value, int if limits else float, limits)
    return value


def _choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}, not {value!r}")
    return value


def _itemsize(dtype: Any) -> int:
    """In bytes, from the name that any framework gives a dtype."""
    bits = str(dtype).rpartition(".")[2].partition("_")[0].lstrip("abcefgilmnoptux")
    return int(bits or 8) // 8


def _dtype_named(name: str, value: Any, allowed: Sequence[Any]) -> Any:
    """Takes a dtype of any framework, or its name."""
    names = [str(dtype).rpartition(".")[2] for dtype in allowed]
    given = getattr(value, "__name__", str(value)).rpartition(".")[2].rstrip("_")
    if given not in names:
        raise TypeError(f"`{name}` must be {' or '.join(names)}, not {value!r}")
    return allowed[names.index(given)]


def _dtype_sized(name: str, value: Any, allowed: Sequence[Any]) -> Any:
    sizes = [_itemsize(dtype) for dtype in allowed]
    return allowed[sizes.index(_choice(name, _number(name, value, int), sizes))]


def _check_same_width(source: Any, target: Any) -> None:
    if _itemsize(source) != _itemsize(target):
        raise TypeError(f"The bits of {source} cannot be read as {target}: their widths differ")


def _selection(wrt: Any, names: Sequence[str]) -> set[str]:
    chosen = names if wrt is None else [wrt] if isinstance(wrt, str) else wrt
    return {_choice("wrt", name, names) for name in chosen}


def _one_each(what: str, values: Any, names: Sequence[str], least: int) -> tuple[Any, ...]:
    if not isinstance(values, tuple | list) or not least <= len(values) <= len(names):
        raise ValueError(f"`{what}` must be a tuple with an entry for each of {list(names)}")
    return (*values, *[None] * (len(names) - len(values)))


def _unify(
    found: Mapping[str, Any],
    types: Mapping[str, str],
    allowed: Mapping[str, Sequence[Any]],
    passed: Mapping[str, Any],
) -> dict[str, Any]:
    """The dtype of each type variable, from its tensors, or else from its Python numbers."""
    chosen: dict[str, Any] = {}
    for name, dtype in found.items():
        if dtype not in allowed[types[name]]:
            expected = " or ".join(map(str, allowed[types[name]]))
            raise TypeError(f"`{name}` must be {expected}, not {dtype}")
        if chosen.setdefault(types[name], dtype) != dtype:
            first = next(other for other in found if types[other] == types[name])
            raise TypeError(f"`{name}` is {dtype} and `{first}` is {found[first]}; they must match")
    for variable, dtypes in allowed.items():
        if variable not in chosen:
            usual = [dtype for dtype in dtypes if str(dtype).endswith(("float32", "int64"))]
            floats = [
                dtype for dtype in found.values() if dtype in dtypes and "float" in str(dtype)
            ]
            own = {type(value) for name, value in passed.items() if types[name] == variable}
            word = "complex" if complex in own else "float" if float in own else ""
            usual += [dtype for dtype in dtypes if str(dtype).endswith("complex64")]
            fitting = (dtype for dtype in (*floats, *usual) if word in str(dtype))
            chosen[variable] = (*fitting, *floats, *usual, dtypes[-1])[0]
    return chosen


class _Dims:
    """The dimensions of one call. `...` stands for any number of axes, which broadcast."""

    def __init__(self, declared: Mapping[str, Pattern]) -> None:
        self.declared = declared
        self.patterns = dict(declared)
        self.groups = ["..."]
        self.size: dict[str, int] = {}
        self.axes: dict[str, Shape] = {}
        self.merged: dict[str, Shape] = {}
        self.shapes: dict[str, Shape] = {}
        self.origin: dict[str, str] = {}
        self.orders: dict[str, Shape] = {}
        self.loose: set[str] = set()
        self.is_permuted = self.is_crossed = False

    def place(self, shapes: Mapping[str, Shape], keepdims: bool, *choices: Any) -> None:
        """Moves each chosen dimension in among the axes of `...`, for every tensor."""
        placed = [dim for _, dim, _, _ in choices]
        spans = [
            (len(shape), [label for label in self.declared[name] if label not in placed])
            for name, shape in shapes.items()
            if {"...", *placed} <= {*self.declared[name]}
        ]
        rank, others = max(spans, key=lambda span: span[0] - len(span[1]))
        before = others.index("...")
        block = ["..."] * (rank - len(others) + 1)
        for name, dim, axes, is_group in choices:
            if is_group:
                self.groups.append(dim)
                axes = range(before, before + len(block)) if axes is None else axes
            for axis in axes if is_group and isinstance(axes, Sequence) else [axes]:
                at = _number(name, axis, int) + (rank if axis < 0 else 0) - before
                if not 0 <= at < len(block) or block[at] != "...":
                    raise ValueError(f"`{name}` is {axes}, which does not fit {rank} axes")
                block[at] = dim
        while block and block[0] == "...":
            del block[0]
        self.is_permuted = len(block) > 1
        for name, pattern in self.declared.items():
            hidden = "1" if keepdims and name not in shapes else ""
            own = [label if label in pattern else hidden for label in block]
            labels: list[str] = []
            for label in pattern:
                if label == "..." and (hidden or {*placed} & {*pattern}):
                    labels += ["...", *filter(None, own)]
                elif label not in placed:
                    labels.append(label)
                elif "..." not in pattern:
                    labels += [label] * block.count(label)
            self.patterns[name] = tuple(labels)

    def read(self, name: str, shape: Shape, flexible: Sequence[str] = ()) -> None:
        """A dimension is `loose` while every tensor so far may be broadcast along it."""
        left_out = self.left_out(name, len(shape))
        rank = len(shape) + len(left_out)
        if len(_labels(self.patterns[name], rank)) != rank or not {*left_out} <= {*flexible}:
            expected = ", ".join(self.declared[name])
            raise ValueError(f"`{name}` must have shape [{expected}], not {list(shape)}")
        for dim, own in self.parts(name, shape).items():
            self.origin.setdefault(dim, name)
            known = self.axes.get(dim, own)
            stays_loose = dim in flexible and (dim in self.loose or dim not in self.axes)
            if dim == "..." or dim in flexible:
                own = _stretched(own, known)
            if dim == "..." or dim in self.loose:
                known = _stretched(known, own)
            self.loose = self.loose | {dim} if stays_loose else self.loose - {dim}
            if own != known:
                other = self.origin[dim]
                found = f"`{other}` has shape {list(self.own_shape(other))}"
                found = found if other != name else f"{dim} must be {list(known)}"
                given = list(self.shapes.get(name, shape))
                raise ValueError(f"`{name}` has shape {given} and {found}, which disagree on {dim}")
            self.axes[dim], self.size[dim] = own, math.prod(own)

    def left_out(self, name: str, rank: int) -> Pattern:
        """The first dimensions, where a tensor has too few axes. They broadcast, as in NumPy."""
        pattern = self.patterns[name]
        named = pattern[1:] if pattern[:1] == ("...",) else pattern
        return () if "..." in named else named[: max(len(named) - rank, 0)]

    def read_shapes(self, *arranged: str) -> None:
        for name, shape in self.shapes.items():
            if name not in arranged:
                self.read(name, shape)
        owners = {name for name, pattern in self.declared.items() if "..." in pattern}
        if owners and owners.isdisjoint(arranged) and "..." not in self.axes:
            self.axes["..."], self.size["..."] = (), 1

    def size_of(self, dim: str) -> int:
        if dim not in self.size:
            owner = next(name for name, pattern in self.declared.items() if dim in pattern)
            raise TypeError(f"`{owner}` sets the size {dim}, so it cannot be a number")
        return self.size[dim]

    def unmet(self, condition: str, params: Mapping[str, Any]) -> ValueError:
        return ValueError(f"{condition} must hold, with shapes {self.shapes} and params {params}")

    def check_seed(self, prefix: str, name: str, seed: Any, array: Any, dtype: Any) -> None:
        """A tangent or cotangent has the shape and dtype of its tensor."""
        if prefix == "tangent_" and name not in self.shapes:
            raise ValueError(f"`{prefix}{name}` was given without `{name}`")
        if not isinstance(seed, array) or seed.dtype != dtype:
            found = getattr(seed, "dtype", type(seed).__name__)
            raise TypeError(f"`{prefix}{name}` must be a tensor of {dtype}, not {found}")
        if seed.shape != (shape := self.own_shape(name)):
            found = list(seed.shape)
            raise ValueError(f"`{prefix}{name}` must have shape {list(shape)}, not {found}")

    def own_shape(self, name: str) -> Shape:
        return self.shapes[name] if name in self.shapes else self.shape(name)

    def labelled(self, name: str, rank: int) -> list[tuple[int, str]]:
        """Each axis with its dimension. The axes of a group come in the group's own order."""
        labels = _labels(self.patterns[name], rank)
        return [(axis, labels[axis]) for axis in self.orders.get(name, range(rank))]

    def parts(self, name: str, values: Sequence[int], absent: int = 1) -> dict[str, Shape]:
        """A tensor's sizes or strides, by dimension. An axis that is left out has `absent`."""
        values = [*[absent] * len(self.left_out(name, len(values))), *values]
        found: dict[str, Shape] = dict.fromkeys(self.declared[name], ())
        for axis, dim in self.labelled(name, len(values)):
            found[dim] = (*found.get(dim, ()), values[axis])
        return found

    def forbid_stretch(self, name: str, by: str) -> None:
        """Stretching rows to match their class ids is always a slip."""
        if name in self.shapes and by in self.shapes:
            own, other = (self.parts(n, self.shapes[n])["..."] for n in (name, by))
            pairs = zip(reversed((1,) * len(other) + own), reversed(other), strict=False)
            if any(mine == 1 and theirs != 1 for mine, theirs in pairs):
                raise ValueError(
                    f"`{by}` has shape {list(self.shapes[by])}, which would stretch "
                    f"`{name}` of shape {list(self.shapes[name])}"
                )

    def stretch(self, dim: str, shape: Shape) -> None:
        """A loose dimension gives way to the shape that a formula has for it."""
        if dim in self.loose:
            self.axes[dim] = _stretched(self.axes[dim], shape)
            self.size[dim], self.loose = math.prod(self.axes[dim]), self.loose - {dim}

    def define(self, dim: str, size: int) -> None:
        if size < 0:
            raise ValueError(f"The size {dim} comes to {size}, with shapes {self.shapes}")
        self.stretch(dim, (size,))
        if self.size.setdefault(dim, size) != size:
            source = f"`{self.origin[dim]}`" if dim in self.origin else "another axis"
            raise ValueError(f"{dim} must be {size}, but {source} makes it {self.size[dim]}")
        self.axes.setdefault(dim, (size,))

    def split(self, axis: str) -> None:
        """Infers the unknown factor of an axis such as `P*D`, and checks the product."""
        factors = axis.split("*")
        known = {dim: self.size[dim] for dim in factors if dim in self.size}
        product = math.prod(known.values())
        for dim in factors:
            if dim not in known:
                self.define(dim, self.size[axis] // product if product else 0)
        product = math.prod(self.size[dim] for dim in factors)
        self.stretch(axis, (product,))
        if self.size.get(axis, product) != product:
            found = f"`{self.origin[axis]}` has size {self.size[axis]} along {axis}"
            raise ValueError(f"{found}, which does not split with {known}")
        self.define(axis, product)

    def shape(self, name: str) -> Shape:
        """The shape of a tensor with `...` at its full size."""
        pattern = self.patterns[name]
        spare = len(self.axes.get("...", ())) - pattern.count("...") if "..." in pattern else 0
        sizes = {dim: iter(self.axes.get(dim, ())) for dim in pattern}
        found = {at: next(sizes[dim], 1) for at, dim in self.labelled(name, len(pattern) + spare)}
        return tuple(found[axis] for axis in range(len(found)))

    def stretched_axes(self, name: str) -> list[int]:
        """The axes of the full shape along which an input was broadcast."""
        own = self.aligned_shape(name, self.shapes[name])
        return [axis for axis, size in enumerate(self.shape(name)) if own[axis] != size]

    def aligned_shape(self, name: str, own: Shape) -> Shape:
        """With a 1 for each axis of the full shape that a tensor lacks."""
        at = self.patterns[name].index("...") if "..." in self.patterns[name] else 0
        return own[:at] + (1,) * (len(self.shape(name)) - len(own)) + own[at:]

    def strides(
        self, layouts: Mapping[str, tuple[str, Shape, Shape]], peel: bool
    ) -> dict[str, tuple[Any, ...]]:
        """Each tensor's stride per dimension, with a tuple for a dimension of several axes.

        With `peel`, the last axis of `...` is set apart as `inner`, and the others are `outer`.
        """
        found: dict[str, dict[str, Any]] = {}
        for name, (like, shape, strides) in layouts.items():
            moving = [0 if size == 1 else step for size, step in zip(shape, strides, strict=True)]
            parts = self.parts(like, moving, absent=0)
            found[name] = {dim: list(parts[dim]) for dim in self.declared[like]}
        for dim in self.groups:
            owners = [own for own in found.values() if dim in own]
            rank = 2 if peel and dim == "..." else 1
            merged = _coalesce(self.axes.get(dim, ()), [own[dim] for own in owners], rank)
            self.merged[dim] = merged[0]
            for own, steps in zip(owners, merged[1:], strict=True):
                own[dim] = [steps[:-1], steps[-1]] if rank == 2 else [steps]
        if peel:
            self.merged["outer"], self.size["inner"] = (
                self.merged["..."][:-1],
                self.merged["..."][-1],
            )
            self.size["outer"] = math.prod(self.merged["outer"])
        for own in found.values():
            for axis, steps in own.items():
                for factor in axis.split("*")[:0:-1]:
                    steps.insert(0, steps[0] * self.size[factor])
        flat = {n: tuple(s for steps in own.values() for s in steps) for n, own in found.items()}
        ends = ([s[-1] if type(s) is tuple else s for s in own[-2:]] for own in flat.values())
        # Kernels take the last dimension for their columns. It is crossed if the rows are closer.
        self.is_crossed = any(len(end) == 2 and end[0] == 1 and end[1] >= 8 for end in ends)
        return flat
