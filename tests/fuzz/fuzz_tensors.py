"""A declared tensor: its shape in a call, and the way to and from the axes of `fuzz_reference`."""

import math
import re

import torch
from fuzz_reference import DIMS


class Declared:
    """`parts` always gives the sizes of each dimension's axes."""

    def __init__(self, text):
        self.is_list = text.startswith("list[")
        text = text[len("list[") : -1] if self.is_list else text
        self.dtype, axes, default = re.fullmatch(r"(\w+)\[(.*)\](?: = (.*))?", text).groups()
        self.is_placed = "@" in axes
        self.axes = [axis.split("*") for axis in re.sub(r"\?| @ \w+", "", axes).split(", ") if axis]
        self.dims = [dim for axis in self.axes for dim in axis]
        self.stretchable = re.findall(r"(\w)\?", axes)
        self.default = default and float(default)
        self._sources, self._targets, self._kept = (), (), ()

    def place(self, parts, targets):
        """Puts the axes of `N` at these axes."""
        self._sources = tuple(at for at, dim in enumerate(self._labels(parts)) if dim == "N")
        self._targets = tuple(targets)

    def place_in_batch(self, parts, offsets, *, keepdims=False):
        """Puts the axes of `N` among those of `...`. Returns where they are, and the rank."""
        labels = self._labels(parts)
        start = [dim for dim in labels if dim != "N"].index("...")
        targets = [start + offset for offset in offsets]
        if "N" in labels:
            self.place(parts, targets)
        elif keepdims:
            self._kept = targets
        return targets, len(labels)

    def axis_of(self, dim, parts):
        """Where the tensor has a dimension that is one whole axis."""
        sizes = [2 if own == dim else 3 for own in self._labels(parts)]
        return self._placed(torch.empty(sizes, device="meta")).shape.index(2)

    def shape(self, parts):
        return list(self._placed(torch.empty(self._declared_shape(parts), device="meta")).shape)

    def spread(self, tensor, own, parts):
        """With an axis for each of `DIMS`. `own` are its sizes, and `parts` those of the call."""
        tensor = tensor.movedim(self._targets, self._sources)
        tensor = tensor.reshape([size for dim in self.dims for size in own[dim]])
        tensor = tensor.expand([size for dim in self.dims for size in parts[dim]])
        sizes = [math.prod(parts[dim]) for dim in self.dims]
        tensor = tensor.reshape(sizes + [1] * (len(DIMS) - len(sizes)))
        return tensor.movedim(list(range(len(sizes))), list(map(DIMS.index, self.dims)))

    def gathered(self, tensor, parts):
        sizes = [math.prod(parts[dim]) if dim in self.dims else 1 for dim in DIMS]
        order = list(map(DIMS.index, self.dims))
        tensor = tensor.expand(sizes).movedim(order, list(range(len(order))))
        return self._placed(tensor.reshape(self._declared_shape(parts)))

    def _labels(self, parts):
        return ["*".join(axis) for axis in self.axes for _ in (parts[axis[0]], [1])[len(axis) > 1]]

    def _declared_shape(self, parts):
        shapes = ([size for dim in axis for size in parts[dim]] for axis in self.axes)
        pairs = zip(self.axes, shapes, strict=True)
        return [
            n for axis, shape in pairs for n in (shape if len(axis) == 1 else [math.prod(shape)])
        ]

    def _placed(self, tensor):
        for axis in self._kept:
            tensor = tensor.unsqueeze(axis)
        return tensor.movedim(self._sources, self._targets)
