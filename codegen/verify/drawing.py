"""Seeded values for inputs, params and seeds: of many magnitudes, and within `domain`."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nuvecgen.codegen.graph.dtypes import integer_range, kind_of
from nuvecgen.codegen.graph.function import Param, Tensor
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.layouts import shaping_names
from nuvecgen.codegen.verify.settings import Interval, Setting
from nuvecgen.codegen.verify.subject import MODES, Subject
from nuvecgen.codegen.verify.trials import INEXACT, Trials, flat, spread

_DECADES = 9
_EDGES = (0.0, 0.0, 0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)
_SPECIALS = (math.nan, math.inf, -math.inf)
_WHOLE_LINE = (-math.inf, math.inf)

Shape = tuple[int, ...]


class Drawer:
    def __init__(
        self, subject: Subject, landmarks: Sequence[float], *, with_specials: bool = False
    ) -> None:
        """`landmarks` are numbers at which something may change, such as a formula's constants."""
        self.subject, self.random = subject, np.random.default_rng(0)
        self.landmarks = np.array([1.0, *landmarks])
        self.edges = np.array([*_EDGES, *landmarks, *(_SPECIALS if with_specials else ())])
        signature = subject.signature
        self.fixed = shaping_names(signature)
        """The params that set a shape, and so are the same in all trials of a batch."""
        self.params = {p.name: p for p in signature.params if p.is_value and p.kind != "ints"}
        self.tensors = {tensor.name: tensor for tensor in signature.inputs}
        self.dtypes = {"real": "float64"}
        for variable, kind in subject.overload.kinds.items():
            own = [dtype for dtype in signature.dtypes[variable] if kind_of(dtype) == kind]
            self.dtypes[variable] = max(own, key=lambda d: (d.startswith("int"), own.index(d)))
        self.dtypes |= signature.nearest_allowed({v: self.dtypes[v] for v in signature.dtypes})

    def draw(
        self, setting: Setting, count: int, *, on_edges: bool = False, is_plain: bool = False
    ) -> Trials:
        """Plain floats are normal in every other trial, and uniform in the rest."""
        random, subject = self.random, self.subject
        style, scale = np.arange(count) % (2 if is_plain else 8), self._magnitudes((count,))
        values = {name: self._param(p, setting, count) for name, p in self.params.items()}
        # Every tensor of a trial draws from the same few numbers, so that they tie.
        numbers = [values[name] for name, p in self.params.items() if p.kind == "float"]
        pool = np.column_stack([*(np.full(count, edge) for edge in self.edges), *numbers])
        ties = np.take_along_axis(pool, random.integers(pool.shape[1], size=(count, 3)), 1)

        lists = subject.signature.lists
        smallest = min((size for dim, size in setting.sizes.items() if dim not in lists), default=2)
        dims, given = {}, {}
        for name, tensor in self.tensors.items():
            shape, dims[name] = (count, *(setting.sizes[dim] for dim in tensor.dims)), tensor.dims
            if subject.kind(tensor) not in INEXACT:
                values[name] = self._discrete(tensor, shape, smallest)
            else:
                parts = [
                    self._tied(ties, shape) if on_edges else self._floats(style, scale, shape)
                    for _ in range(1 + (subject.kind(tensor) == "complex"))
                ]
                parts = [self._inside(part, name) for part in parts]
                values[name] = parts[0] if len(parts) == 1 else _complex(*parts)
            if tensor.default is not None:
                given[name] = given["tangent_" + name] = random.random(count) < 0.75
        for mode in MODES:
            for tensor in subject.sources(mode):
                name = seed_prefix(mode) + tensor.name
                shape, dims[name] = (count, *(setting.sizes[d] for d in tensor.dims)), tensor.dims
                values[name] = self._seed(shape, subject.kind(tensor))
        given = {name: mask for name, mask in given.items() if name in values}
        is_edge = np.full(count, on_edges)
        return Trials(setting.sizes, self.dtypes, dims, values, given, is_edge, setting.call)

    def corners(self, setting: Setting, most: int) -> Trials:
        """Every way to put each float tensor on an edge of its own, or `most` of them at random.

        A threshold counts with either sign, since it may be one of `abs(x)`.
        A complex tensor stays on the real axis.
        """
        edges, options = np.unique([*self.edges, *-self.edges]) + 0.0, {}
        for name, tensor in self.tensors.items():
            low, high = self.subject.spec.domain.get(name, _WHOLE_LINE)
            inside = edges[~(edges < low) & ~(edges > high)]
            if self.subject.kind(tensor) in INEXACT and len(inside):
                options[name] = inside
        counts = [len(own) for own in options.values()]
        if math.prod(counts) <= most:
            picks = np.array([*np.ndindex(*counts)], int)
        else:
            picks = self.random.integers(counts, size=(most, len(counts)))
        trials, values = self.draw(setting, len(picks), on_edges=True), {}
        for (name, own), pick in zip(options.items(), picks.T, strict=True):
            drawn = trials.values[name]
            values[name] = np.full_like(drawn, spread(own[pick], drawn))
        return trials.having(values)

    def enlarged(self, trials: Trials, reaches: Mapping[str, int]) -> Trials:
        """In half of the trials, a param or integer input goes up to its reach, or as far down."""
        random, values = self.random, {}
        for name in sorted(reaches.keys() & trials.values.keys() - self.fixed):
            old = trials.values[name]
            share = np.where(random.random(old.shape) < 0.5, 1, random.random(old.shape))
            # A param keeps its sign, since a rule may assume it.
            signs = (
                np.where(old < 0, -1, 1)
                if name in self.params
                else random.choice([-1, 1], old.shape)
            )
            new = self._inside(signs * reaches[name] ** share, name)
            new = self._whole(np.rint(new), name) if old.dtype.kind in "iu" else new
            values[name] = np.where(spread(random.random(len(old)) < 0.5, old), new, old)
        return trials.having(values)

    def vary(self, parents: Trials, names: Collection[str]) -> Trials:
        """Moves the inputs and params named, by steps of every size. An edge stays an edge."""
        random, count = self.random, len(parents)
        values, given = {}, dict(parents.given)
        for name in sorted({*names} - self.fixed):
            old = parents.values[name]
            is_moved = spread(random.random(count) < max(0.5, 1 / len(names)), old)
            is_moved = is_moved & (random.random(old.shape) < spread(2 * random.random(count), old))
            with np.errstate(all="ignore"):
                values[name] = np.where(is_moved, self._moved(name, parents), old)
            if name in given:
                given[name] = given[name] ^ (random.random(count) < 0.1)
                given |= {seed: given[name] for seed in ["tangent_" + name] if seed in given}
        return replace(parents.having(values), given=given)

    def _moved(self, name: str, parents: Trials) -> Array:
        random, old, param = self.random, parents.values[name], self.params.get(name)
        if param and param.kind == "choice":
            return random.choice(param.options, old.shape)
        if old.dtype == bool:
            return np.asarray(~old)
        count = len(old)
        step = spread(10 ** random.uniform(-7, 1, count), old) * random.standard_normal(old.shape)
        step = np.where(spread(random.random(count) < 0.5, old), np.abs(step), step)
        step = step * spread(random.choice([-1, 1], count), old)
        is_whole = old.dtype.kind in "iu"
        jump = random.choice(self.edges, old.shape)
        others = [
            parents.values[p.name] for p in self.params.values() if p.kind in ("int", "float")
        ]
        if others and random.random() < 0.5:
            jump = np.where(
                random.random(old.shape) < 0.5, spread(random.choice(others), old), jump
            )
        if not (param or is_whole):
            jump = jump + np.where(spread(parents.is_edge, old), 0, step * np.abs(jump) + step**3)
        move = spread(random.integers(3, size=count), old)
        move = np.where(spread(parents.is_edge, old), 2, move)
        new = np.choose(move, [old * 10**step, old + 10 * step, jump])
        if is_whole:
            return self._whole(np.rint(np.nan_to_num(new)), name)
        low, high = self.subject.spec.domain.get(name, _WHOLE_LINE)
        is_allowed = np.isfinite(new) | (spread(parents.is_edge, old) & (param is None))
        return np.where(is_allowed & ~(new.real < low) & ~(new.real > high), new, old)

    def _magnitudes(self, shape: Shape) -> Array:
        """Half lie where most functions change, and half far out."""
        reach = np.where(self.random.random(shape) < 0.5, 2.3, _DECADES)
        return np.asarray(10 ** (reach * self.random.uniform(-1, 1, shape)))

    def _floats(self, style: Array, scale: Array, shape: Shape) -> Array:
        random = self.random
        normal = random.standard_normal(shape)
        sign = spread(random.choice([-1, 1], len(style)), normal)
        nearly_one = 1 + normal * spread(10 ** random.uniform(-5, -1, len(style)), normal)
        scale = spread(scale, normal)
        styles = [
            normal,
            random.uniform(0, 1, shape),  # for roots, logarithms and probabilities
            normal * scale,
            normal * self._magnitudes(shape),
            normal * 3,
            np.abs(normal) * self._magnitudes(shape)
            + spread(random.random(len(style)) < 0.3, normal),
            sign * scale * nearly_one,
            sign * random.choice(self.landmarks[self.landmarks != 0], shape) * nearly_one,
        ]
        return np.asarray(np.choose(spread(style, normal), styles))

    def _tied(self, ties: Array, shape: Shape) -> Array:
        picks = self.random.choice([0, 0, 0, 1, 2], (shape[0], math.prod(shape[1:])))
        tied = np.take_along_axis(ties, picks, 1).reshape(shape)
        return np.where(self.random.random(shape) < 0.85, tied, self.random.standard_normal(shape))

    def _inside(self, values: Array, name: str) -> Array:
        """Redraws what lies outside the domain: evenly, or close to one of its ends."""
        if name not in self.subject.spec.domain:
            return values
        (low, high), random = self.subject.spec.domain[name], self.random
        close = 10 ** random.uniform(-6, 0, values.shape)
        if math.isinf(high - low):
            redrawn = (
                close if low == -high else low + 1e3 * close if low > -high else high - 1e3 * close
            )
        else:
            choice = spread(random.choice([0, 0, 1, 2], len(values)), values)
            redrawn = low + (high - low) * np.choose(
                choice, [random.random(values.shape), close, 1 - close]
            )
        return np.where((values >= low) & (values <= high), values, redrawn)

    def _discrete(self, tensor: Tensor, shape: Shape, smallest_size: int) -> Array:
        random = self.random
        if self.subject.kind(tensor) == "bool":
            return random.random(shape) < 0.5
        # Most integers are positions, and a position out of range often makes the result NaN.
        positions, others = (
            random.integers(smallest_size, size=shape),
            random.integers(-4, 9, shape),
        )
        drawn = np.where(spread(random.random(shape[0]) < 0.7, positions), positions, others)
        if self.subject.collisions:
            drawn = np.where(
                spread(random.random(shape[0]) < 0.6, drawn), self._apart(shape), drawn
            )
        return self._whole(np.rint(self._inside(drawn, tensor.name)), tensor.name)

    def _apart(self, shape: Shape) -> Array:
        """Positions that all differ, along one dimension or in the whole tensor."""
        noise = self.random.random(shape)
        options = [noise.argsort(axis) for axis in range(1, len(shape))]
        options.append(flat(noise).argsort(1).reshape(shape))
        choice = self.random.integers(len(options), size=shape[0])
        return np.asarray(np.choose(spread(choice, noise), options))

    def _whole(self, values: Array, name: str) -> Array:
        dtype = self.tensors[name].dtype if name in self.tensors else "int64"
        held = integer_range(self.dtypes.get(dtype, dtype))
        low, high = self.subject.spec.domain.get(name, _WHOLE_LINE)
        low, high = math.ceil(max(low, held[0], -(2**53))), math.floor(min(high, held[-1], 2**53))
        return np.asarray(np.clip(values, low, high), np.int64)

    def _param(self, param: Param, setting: Setting, count: int) -> Array:
        """Without a domain a number stays near its default, since a rule may assume its sign."""
        random, usual = self.random, setting.params[param.name]
        domain: Interval | None = self.subject.spec.domain.get(param.name)
        if param.kind == "choice":
            other = random.choice(param.options, count)
        elif param.kind == "bool":
            other = random.random(count) < 0.5
        elif param.kind == "int":
            other = usual + random.integers(-4 if domain else 0, 4, count)
            other = self._whole(np.rint(self._inside(other, param.name)), param.name)
        elif domain:
            other = self._inside(
                random.standard_normal(count) * self._magnitudes((count,)), param.name
            )
        else:
            # A default of 0 or 1 would hide a missing term or factor.
            other = (usual or 1) * random.uniform(0.25, 0.95, count)
        return np.where((random.random(count) < 0.4) | (param.name in self.fixed), usual, other)

    def _seed(self, shape: Shape, kind: str) -> Array:
        """Never near zero, which would hide the element's error."""
        size = self.random.uniform(0.5, 2, shape)
        if kind == "complex":
            return np.asarray(size * np.exp(2j * np.pi * self.random.random(shape)))
        return np.asarray(size * self.random.choice([-1, 1], shape))


def _complex(real: Array, imaginary: Array) -> Array:
    """`real + 1j * imaginary` would make NaN of an infinite part."""
    return np.stack([real, imaginary], -1).view(np.complex128)[..., 0]
