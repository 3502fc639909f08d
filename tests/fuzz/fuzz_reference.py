"""Evaluates a spec's formulas in PyTorch, with none of the compiler's code.

Python itself runs the text. Every value has one axis for each of `DIMS`, of size 1 where it does
not vary.
"""

import math
from functools import partial, reduce

import numpy as np
import pytest
import torch
from torch.nn import functional

DIMS = ("...", "A", "P", "M", "N", "U", "R")
RANK = DIMS.index("R")

_SAME_NAME = "abs atan2 cos erf exp expm1 floor log log1p rsqrt sigmoid sin sqrt tanh logaddexp"
_ELEMENTWISE = {name: getattr(torch, name) for name in _SAME_NAME.split()} | {
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "add": torch.add,
    "multiply": torch.mul,
    "softplus": partial(functional.softplus, threshold=50),
    "silu": functional.silu,
    "gelu": functional.gelu,
    "relu": functional.relu,
    "stop_gradient": torch.Tensor.detach,
    "complex": torch.complex,
    "real": torch.real,
    "imag": torch.imag,
    "conjugate": torch.conj,
}


class Dim(int):
    """A dimension, which is its size where it is used as a number."""

    axis: int


def lifted(x):
    x = torch.as_tensor(x)
    return x if x.ndim else x.reshape([1] * len(DIMS))


def _promoted(*operands):
    tensors = list(map(lifted, operands))
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors))
    return torch.broadcast_tensors(*(x.to(dtype) for x in tensors))


def _elementwise(function, *operands):
    return function(*_promoted(*operands))


class Language:
    """The forms of the language, as methods."""

    def __init__(self, sizes, group, storage):
        self.sizes, self.group, self.storage = [sizes[dim] for dim in DIMS], group, storage

    def scope(self):
        names = {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}
        names |= {name: partial(_elementwise, f) for name, f in _ELEMENTWISE.items()}
        for axis, name in enumerate(DIMS):
            names[name] = dim = Dim(self.sizes[axis])
            dim.axis = axis
        dtypes = {name: getattr(torch, name) for name in ("int32", "float16", "float32")}
        return names | dtypes | {"T": self.storage, "pi": math.pi, "inf": math.inf}

    def _axis(self, dim):
        if isinstance(dim, str):
            return DIMS.index("..." if dim == "_" else dim)
        return 0 if dim is ... else dim.axis

    def _full(self, x, *axes):
        return lifted(x).expand([n if at in axes else -1 for at, n in enumerate(self.sizes)])

    def _along(self, values, axis):
        return torch.as_tensor(values).reshape(
            [len(values) if at == axis else 1 for at in range(len(DIMS))]
        )

    def _reduced(self, function, x, dims):
        axes = list(map(self._axis, dims))
        x = self._full(x, *axes)
        return reduce(lambda x, axis: function(x, axis, keepdim=True), axes, x)

    def sum(self, x, *dims):
        return self._reduced(torch.sum, x, dims)

    def mean(self, x, *dims):
        return self.sum(x, *dims) / math.prod(map(self.size, dims))

    def prod(self, x, *dims):
        return self._reduced(torch.prod, x, dims)

    def any(self, x, *dims):
        return self._reduced(torch.any, x, dims)

    def all(self, x, *dims):
        return self._reduced(torch.all, x, dims)

    def max(self, x, *dims):
        axes = list(map(self._axis, dims))
        return self._full(x, *axes).amax(axes, keepdim=True)

    def min(self, x, *dims):
        return -self.max(-lifted(x), *dims)

    def logsumexp(self, x, dim):
        return self._reduced(torch.logsumexp, x, [dim])

    def softmax(self, x, dim):
        return self._full(x, dim.axis).softmax(dim.axis)

    def log_softmax(self, x, dim):
        return self._full(x, dim.axis).log_softmax(dim.axis)

    def rms_norm(self, x, eps, N):
        return x * torch.rsqrt(self.mean(x**2, N) + eps)

    def layer_norm(self, x, eps, N):
        return self.rms_norm(x - self.mean(x, N), eps, N)

    def size(self, dim):
        return self.sizes[self._axis(dim)]

    def index(self, dim):
        return self._along(torch.arange(self.size(dim)), self._axis(dim))

    def shape(self, _):
        return self._along(self.group, RANK)

    def position(self, dim):
        return torch.cat(torch.unravel_index(self.index(dim), self.group), RANK)

    def where(self, condition, a, b):
        return torch.where(lifted(condition), *_promoted(a, b))

    def cast(self, x, dtype):
        x = lifted(x)
        if not dtype.is_floating_point:
            return x.detach().to(dtype).long()
        x = x.to(torch.get_default_dtype())
        return x + (x.to(dtype).to(x.dtype) - x).detach()

    def bitcast(self, x, _):
        return x.detach().float().view(torch.int32).long()

    def uniform(self, seed, *dims):
        jax = pytest.importorskip("jax")
        axes = list(map(self._axis, dims))
        drawn = jax.random.uniform(jax.random.key(seed), [self.sizes[at] for at in axes], "float32")
        drawn = torch.tensor(np.array(drawn), dtype=torch.get_default_dtype())
        drawn = drawn.reshape(*drawn.shape, *[1] * (len(DIMS) - len(axes)))
        return drawn.movedim(list(range(len(axes))), axes)

    def _settled(self, position, dim):
        """The position that wraps and clamps, and whether it needed neither."""
        position, size = lifted(position), self.size(dim)
        if position.shape[RANK] > 1:
            position = (position * self._along([self.group[1], 1], RANK)).sum(RANK, keepdim=True)
        wrapped = torch.where(position < 0, position + size, position)
        return wrapped.clamp(0, size - 1), (position >= 0) & (position < size)

    def take(self, x, fill=None, **at):
        x, inside = self._full(x, *map(self._axis, at)), lifted(True)
        indices = [self._along(torch.arange(n), axis) for axis, n in enumerate(x.shape)]
        for dim, position in at.items():
            indices[self._axis(dim)], own = self._settled(position, dim)
            inside = inside & own
        return x[tuple(indices)] if fill is None else self.where(inside, x[tuple(indices)], fill)

    def put(self, x, updates, over, combine=None, drop=False, **at):
        ((dim, position),) = at.items()
        (position, inside), into = self._settled(position, dim), self._axis(dim)
        x, updates = self._full(x, into), self._full(updates, over.axis)
        join = {None: "set", "add": "sum", "maximum": "amax", "minimum": "amin"}[
            combine and combine.args[0].__name__
        ]
        # One spare place takes what is dropped.
        position = torch.where(inside | (not drop), position, self.sizes[into])
        updates, position = (
            own.unsqueeze(-1).transpose(over.axis, -1)
            for own in torch.broadcast_tensors(updates, position)
        )
        x = functional.pad(x.unsqueeze(-1).transpose(into, -1), (0, 1))
        rest = torch.broadcast_shapes(x.shape[:-1], updates.shape[:-1])
        x, updates, position = (own.expand(*rest, -1) for own in (x, updates, position))
        if join in ("set", "sum"):
            x = (x.scatter if join == "set" else x.scatter_add)(-1, position, updates)
        else:
            hits = position[..., None, :] == torch.arange(x.shape[-1])[:, None]
            rivals = torch.where(hits, updates[..., None, :], math.inf * (-1) ** (join == "amax"))
            x = getattr(torch.cat([x[..., None], rivals], -1), join)(-1)
        return x[..., :-1].transpose(into, -1).squeeze(-1)

    def scatter_add(self, updates, over, drop=False, **at):
        zero = torch.zeros((), dtype=lifted(updates).dtype)
        return self.put(zero, updates, over, partial(_elementwise, torch.add), drop, **at)

    def stack(self, dim, *parts):
        return torch.cat(_promoted(*parts), dim.axis)

    def concat(self, dim, **parts):
        moved = [
            self._full(x, self._axis(own)).transpose(self._axis(own), -1)
            for own, x in parts.items()
        ]
        rest = torch.broadcast_shapes(*(x.shape[:-1] for x in moved))
        return torch.cat([x.expand(*rest, -1) for x in moved], -1).transpose(-1, dim.axis)

    def argsort(self, x, dim):
        return self._full(x, dim.axis).argsort(dim=dim.axis, stable=True)

    def _prefixes(self, values, axis, combine, reverse):
        """By doubling, so that a long row is a short graph."""
        values = [self._full(x, axis) for x in _promoted(*values)]
        values = [x.flip(axis) for x in values] if reverse else values
        length, step = self.sizes[axis], 1
        while step < length:
            earlier = (x.narrow(axis, 0, length - step) for x in values)
            joined = combine(*earlier, *(x.narrow(axis, step, length - step) for x in values))
            pairs = zip(values, joined, strict=True)
            values, step = (
                [torch.cat([x.narrow(axis, 0, step), y], axis) for x, y in pairs],
                2 * step,
            )
        return [x.flip(axis) for x in values] if reverse else values

    def recurrence(self, a, b, dim, reverse=False, initial=0):
        a, b = self._prefixes((a, b), dim.axis, lambda a, b, c, d: (a * c, b * c + d), reverse)
        return a * initial + b

    def previous(self, x, dim, initial=0, reverse=False):
        before = self.index(dim) + (1 if reverse else -1)
        is_first = (before < 0) | (before >= dim)
        return self.where(is_first, initial, self.take(x, **{DIMS[dim.axis]: before}))

    def scan(self, x, dim, f, identity, reverse=False, inclusive=True):
        (x,) = self._prefixes((x,), dim.axis, lambda a, b: (f(a, b),), reverse)
        before = {DIMS[dim.axis]: self.index(dim) + (1 if reverse else -1)}
        return x if inclusive else self.take(x, identity, **before)

    def reduce(self, x, dim, f, identity):
        return self.scan(x, dim, f, identity).narrow(dim.axis, dim - 1, 1)
