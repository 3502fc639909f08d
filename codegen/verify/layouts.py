"""Calls without values: the shapes and params of a spec's `examples`, or a guess at some.

Where lists or `@` decide which axis is which, sizes alone do not describe a call. So these go
through the host's own checks, and what it takes is valid.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from nuvecgen.codegen.emit.manifest import expression, interface
from nuvecgen.codegen.errors import Location, NoValidCall, SpecError
from nuvecgen.codegen.graph.function import Arrangement, Derived, Param, Signature
from nuvecgen.codegen.graph.node import BATCH, Node, walk
from nuvecgen.codegen.host.dims import Shape, _Dims
from nuvecgen.codegen.host.expressions import evaluate
from nuvecgen.codegen.host.groups import _arrange, _pitch
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import numpy_dtype
from nuvecgen.codegen.spec.model import Spec

REFUSALS = (ArithmeticError, TypeError, ValueError)
"""What the host raises for a call that the op does not take."""

_ATTEMPTS = 600
_PLAIN_ATTEMPTS = 40
"""So many guesses in a row must fail before a list has a zero, or ranks differ."""
_USUAL_RANK = 2


def needs_layout(signature: Signature) -> bool:
    return bool(signature.arranged or signature.lists)


def leaf_names(roots: Iterable[Node]) -> set[str]:
    """The params and dimensions that the roots depend on."""
    return {node.name for node in walk(roots) if node.op in ("param", "size", "index")}


def _placing_names(signature: Signature) -> set[str]:
    """The params and dimensions that follow an `@`."""
    arrangements = (step for step in signature.steps if isinstance(step, Arrangement))
    return leaf_names(place for step in arrangements for place in step.places.values())


def shaping_names(signature: Signature) -> set[str]:
    """The params and dimensions that decide a size, a rank or a place."""
    sizes = [step.value for step in signature.derived if step.target.op == "size"]
    sizes += [s.shape for s in signature.steps if isinstance(s, Arrangement) and s.shape]
    lists = (param.name for param in signature.params if param.kind == "ints")
    return {*leaf_names(sizes), *_placing_names(signature), *lists}


def elements(call: Call) -> int:
    """Those of the largest input or output."""
    return max(math.prod(call.shape(name)) for name in call.declared)


def ask_for_examples(spec: Spec, location: Location, purpose: str) -> NoValidCall:
    arguments = [f"{tensor.name}: [...]" for tensor in spec.inputs if tensor.default is None]
    params = (entry.param for entry in spec.params if not entry.param.is_dtype)
    arguments += [f"{p.name}: ..." for p in params if not p.has_default]
    return NoValidCall(
        location,
        f"{purpose} takes a valid call, and none could be guessed. Give a small one, with each "
        f"input's shape and each param's value: `examples: [{{{', '.join(arguments)}}}]`.",
    )


class Layouts:
    def __init__(self, spec: Spec, signature: Signature, dtypes: Mapping[str, str]) -> None:
        self.spec, self.signature = spec, signature
        self.dtypes = {variable: dtypes[variable] for variable in signature.dtypes}
        self._interface = interface(signature)
        self._placing = _placing_names(signature)
        self._random = random.Random(0)

    def bind(self, shapes: Mapping[str, Shape], params: Mapping[str, Any]) -> Call:
        """Raises one of `REFUSALS`. No memory stands behind the call's arrays."""
        signature = self.signature
        arrays = [
            np.broadcast_to(
                np.zeros((), numpy_dtype(self.dtypes.get(t.dtype, t.dtype))), shapes[t.name]
            )
            if t.name in shapes
            else None
            for t in signature.inputs
        ]
        defaults = {param.name: param.default for param in signature.params}
        call = Call(
            self._interface,
            arrays,
            {**defaults, **params, **signature.dtype_arguments(self.dtypes)},
        )
        for name in call.declared:
            if 0 in call.shape(name):
                raise ValueError(f"`{name}` would have no elements")
        return call

    def examples(self) -> list[Call]:
        """The spec's own, less any that only other dtypes allow."""
        calls = []
        for example in self.spec.examples:
            try:
                calls.append(self.bind(example.shapes, example.params))
            except REFUSALS as fault:
                if not self._suits_other_dtypes(example.shapes, example.params):
                    message = f"The op does not take this example: {fault}."
                    raise SpecError(example.location, message) from None
        return calls

    def changed(self, call: Call, changes: Mapping[str, Any]) -> Call:
        """With other params, sizes, or shapes of groups and inputs. Raises one of `REFUSALS`."""
        late = {step.target.name for step in self.signature.derived}
        params = {name: value for name, value in call.params.items() if name not in late}
        params |= {name: value for name, value in changes.items() if name in call.params}
        shapes = call.shapes
        if not changes.keys().isdisjoint(self.spec.dims):
            sizes, axes = {dim: call.size[dim] for dim in self.signature.lists}, dict(call.axes)
            self._pin(changes, sizes, axes)
            found = self._shapes(sizes, axes, params)
            shapes = {name: shape for name, shape in found.items() if name in call.shapes}
        return self._bind_pinned(shapes, params, changes)

    def guesses(
        self, usual: tuple[int, int], pinned: Mapping[str, Any], *, keeps_defaults: bool = False
    ) -> Iterator[Call]:
        """Seeded, with each axis in the range `usual`. Sizes grow while none is found."""
        failures = 0
        for _ in range(_ATTEMPTS):
            failures += 1
            with suppress(*REFUSALS):
                yield self._guess(usual, pinned, failures, keeps_defaults)
                failures = 0

    def _bind_pinned(
        self, shapes: Mapping[str, Shape], params: Mapping[str, Any], pinned: Mapping[str, Any]
    ) -> Call:
        call = self.bind({**shapes, **pinned}, params)
        for dim in (dim for dim in self.spec.dims if dim in pinned):
            found = call.axes.get(dim, (call.size[dim],))
            if pinned[dim] not in (found, call.size[dim]):
                raise ValueError(f"The spec makes {dim} come to {','.join(map(str, found))}")
        return call

    def _suits_other_dtypes(self, shapes: Mapping[str, Shape], params: Mapping[str, Any]) -> bool:
        for variable, dtypes in self.signature.dtypes.items():
            for dtype in dtypes:
                other = Layouts(self.spec, self.signature, self.dtypes | {variable: dtype})
                with suppress(*REFUSALS):
                    return bool(other.bind(shapes, params))
        return False

    def _guess(
        self, usual: tuple[int, int], pinned: Mapping[str, Any], failures: int, keeps_defaults: bool
    ) -> Call:
        draw, signature, is_wild = self._random, self.signature, failures > _PLAIN_ATTEMPTS
        given: list[Shape] = [pinned[t.name] for t in signature.inputs if t.name in pinned]

        def rank(usual: int) -> int:
            return draw.choice((0, 1, 1, 2, 2, 3)) if is_wild and draw.random() < 0.5 else usual

        def size(dim: str) -> int:
            if is_wild and draw.random() < 0.3:
                return self._within(dim, draw.randint(1, 4))
            if any(given):
                return draw.choice([size for shape in given for size in shape])
            growth = draw.choice((0, failures % _PLAIN_ATTEMPTS // 4))
            return self._within(dim, draw.randint(*usual) + growth)

        common = draw.choice((1, 2, 2, 3, 4)) if is_wild else _USUAL_RANK
        common = len(given[0]) if given and not is_wild else common
        sizes = {dim: rank(common) for dim in signature.lists}
        lists = (param for param in signature.params if param.kind == "ints")
        for param in lists:
            if isinstance(value := pinned.get(param.name, param.default), tuple):
                sizes[param.options[0]] = len(value)
        axes: dict[str, Shape] = {}
        self._pin(pinned, sizes, axes)
        sizes |= {dim: n for dim, n in signature.fixed_sizes.items() if dim in sizes}
        ranks = {group: sizes[dim] for group, dim in signature.ranks.items()} | {
            BATCH: rank(1 if not given else draw.randint(0, len(given[0])))
        }
        for dim in (dim for dim in self.spec.dims if dim not in (*sizes, *axes)):
            axes[dim] = tuple(size(dim) for _ in range(ranks.get(dim, 1)))

        params = {}
        for param in (param for param in signature.params if not param.is_dtype):
            is_kept = param.has_default and (
                ((param.is_axis or keeps_defaults) and not is_wild) or draw.random() < 0.4
            )
            value = param.default if is_kept else self._param(param, sizes, axes, is_wild)
            params[param.name] = pinned.get(param.name, value)
        return self._bind_pinned(self._shapes(sizes, axes, params), params, pinned)

    def _param(
        self, param: Param, sizes: Mapping[str, int], axes: Mapping[str, Shape], is_wild: bool
    ) -> Any:
        """Numbers are small and positive while that will do, since a rule may assume so."""
        draw, is_place = self._random, param.name in self._placing
        if param.kind in ("bool", "choice"):
            return draw.choice(param.options or (False, True))
        if param.kind == "float":
            low, high = self.spec.domain.get(param.name, (0.25, 3 if is_wild else 0.95))
            return draw.uniform(max(low, -1e300), min(high, 1e300))
        if param.kind != "ints":
            number = draw.randint(-2, 2) if is_place or is_wild else draw.randint(1, 3)
            return -1 if param.is_axis and not is_wild else self._within(param.name, number)
        count = sizes[param.options[0]]
        positive = [draw.randint(1, 3) for _ in range(count)]
        shuffled = draw.sample(range(count), count)
        shapes = [shape for shape in axes.values() if len(shape) == count]
        others = [positive, shuffled, range(count), [0] * count, [1] * count, *shapes]
        chosen = draw.choice(others) if is_wild else shuffled if is_place else positive
        return tuple(self._within(param.name, entry) for entry in chosen)

    def _within(self, name: str, number: int) -> int:
        low, high = self.spec.domain.get(name, (number, number))
        return number if low <= number <= high else math.ceil(low) if number < low else int(high)

    def _pin(
        self, pinned: Mapping[str, Any], sizes: dict[str, int], axes: dict[str, Shape]
    ) -> None:
        for dim in (dim for dim in self.spec.dims if dim in pinned):
            if dim in self.signature.lists:
                sizes[dim] = pinned[dim]
                continue
            axes[dim] = pinned[dim] if isinstance(pinned[dim], tuple) else (pinned[dim],)
            if dim in self.signature.ranks:
                sizes[self.signature.ranks[dim]] = len(axes[dim])

    def _shapes(
        self, sizes: Mapping[str, int], axes: Mapping[str, Shape], params: Mapping[str, Any]
    ) -> dict[str, Shape]:
        """The inputs' shapes, from those of their dimensions: the host's steps, run backwards."""
        signature = self.signature
        dims = _Dims({tensor.name: tensor.axes for tensor in signature.inputs})
        dims.axes = dict(axes)
        dims.size = {dim: math.prod(shape) for dim, shape in axes.items()} | dict(sizes)
        values = {param.name: param.default for param in signature.params} | dict(params)
        leaves = {
            "size": dims.size.__getitem__,
            "param": values.__getitem__,
            "given": lambda _: True,
            "shape": dims.axes.__getitem__,
            "pitch": lambda group: _pitch(dims.axes[group]),
        }
        choices = [
            (param.name, param.options[0], values[param.name], param.kind == "axes")
            for param in signature.params
            if param.is_axis and values[param.name] is not None
        ]
        if choices:
            ranks = {
                name: tuple(1 for axis in pattern for _ in axes.get(axis, (1,)))
                for name, pattern in dims.declared.items()
            }
            dims.place(ranks, False, *choices)
        for step in signature.steps:
            if isinstance(step, Derived):
                name, value = step.target.name, evaluate(expression(step.value), leaves)
                if step.target.op == "param":
                    values[name] = value if values[name] is None else values[name]
                    continue
                dims.axes[name] = value if step.rank else (value,)
                dims.size[name] = math.prod(dims.axes[name])
            elif isinstance(step, Arrangement) and step.tensor in dims.declared:
                places = {dim: evaluate(expression(at), leaves) for dim, at in step.places.items()}
                _arrange(dims, step.tensor, step.ranks, places)
        for axis in {axis for tensor in signature.inputs for axis in tensor.axes if "*" in axis}:
            dims.axes[axis] = (math.prod(dims.size[dim] for dim in axis.split("*")),)
        return {name: dims.shape(name) for name in dims.declared}
