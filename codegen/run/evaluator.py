"""Evaluates a graph in NumPy. An array has one axis per dimension, of size 1 where it lacks it."""

from __future__ import annotations

import copy
import importlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import EIGHT_BIT_FLOATS, LIST, PARTS
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.host.groups import _pitch
from nuvecgen.codegen.run.native import by_mpmath, formula_at
from nuvecgen.codegen.spec.library import PRIMITIVES, registry_helpers

Array = NDArray[Any]


def numpy_dtype(name: str) -> np.dtype[Any]:
    # It takes half a second to import, and most builds need only NumPy's own dtypes.
    owner = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
    return np.dtype(getattr(owner, name, name))


def stored_as(value: Array, dtype: np.dtype[Any]) -> Array:
    """Rounds to a dtype. float8_e4m3fn has no infinity, and saturates."""
    value = np.asarray(value)
    if dtype.name == "float8_e4m3fn" and value.dtype != dtype:
        value = np.clip(value, -448, 448)
    if value.dtype == np.float64 and dtype.name in ("bfloat16", *EIGHT_BIT_FLOATS):
        # ml_dtypes goes through float32, where an odd last bit keeps it from rounding twice.
        single = _toward_zero(value, np.dtype(np.float32))
        value = np.asarray(single.view(np.uint32) | (single != value)).view(np.float32)
    return value.astype(dtype, order="C")


def _toward_zero(value: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        nearest = stored_as(value.astype(np.float64), dtype)
    # Python compares a float with an integer exactly.
    exact = value.astype(object if value.dtype.kind in "iu" else np.float64)
    is_past = abs(nearest.astype(np.float64).astype(exact.dtype)) > abs(exact)
    return np.asarray(nearest.view(f"u{dtype.itemsize}") - np.asarray(is_past, bool)).view(dtype)


def _same_bits(value: Array, source: np.dtype[Any], target: np.dtype[Any]) -> Array:
    """Hosts refuse unequal widths, but a check's trials may have them."""
    stored = stored_as(value.astype(np.float64) if value.dtype == object else value, source)
    return stored.view(f"u{source.itemsize}").astype(f"u{target.itemsize}").view(target)


@cache
def _helpers() -> dict[str, Any]:
    namespace: dict[str, Any] = {"np": np, "math": math}
    # The text is the registry's own, and never a user's.
    exec(registry_helpers("numpy"), namespace)
    return namespace


@cache
def _native(name: str, kind: str) -> Callable[..., Any]:
    primitive = PRIMITIVES[name]
    code = primitive.spelling("numpy", kind).format_map({arg: arg for arg in primitive.operands})
    code = code if primitive.combine else f"lambda {', '.join(primitive.operands)}: {code}"
    function: Callable[..., Any] = eval(code, _helpers())
    return function


class Evaluator:
    def __init__(
        self,
        sizes: Mapping[str, int],
        params: Mapping[str, Any],
        dtypes: Mapping[str, str],
    ) -> None:
        """`dtypes` has each type variable's dtype, and the compute float under `real`."""
        self.axes: Mapping[str, Sequence[int]] = {}
        """The shape of each group of axes, for the formulas that ask."""
        self.sizes, self.params = sizes, params
        is_double = dtypes["real"] == "float64"
        self.dtypes = {"complex": "complex128" if is_double else "complex64", **dtypes}
        self.order = list(sizes)
        self.tensors: dict[str, Array] = {}

    def bind(self, name: str, array: Array, dims: Sequence[str]) -> None:
        """`array` has one axis for each of `dims`."""
        array = array.transpose(np.argsort([self.order.index(dim) for dim in dims]))
        self.tensors[name] = array.reshape(self._shape(dims))

    def results(self, roots: Sequence[tuple[Node, Sequence[str]]]) -> list[Array]:
        """Each root's value, with an axis for each of the dimensions given."""
        values = self.values([root for root, _ in roots], {})
        return [self._arranged(values[root], dims) for root, dims in roots]

    def values(self, roots: Iterable[Node], known: Mapping[Node, Array]) -> dict[Node, Array]:
        """The value of every node on the way from the `known` ones to the roots."""
        values = dict(known)
        with np.errstate(all="ignore"):
            for node in walk(roots, lambda node: () if node in known else node.args):
                if node not in known:
                    value = self._step(node, [values[arg] for arg in node.args])
                    values[node] = self._typed(node, value)
        return values

    def _arranged(self, value: Array, dims: Sequence[str]) -> Array:
        own = sorted(dims, key=self.order.index)
        full = np.broadcast_to(value, self._shape(dims)).reshape([self.sizes[dim] for dim in own])
        return full.transpose([own.index(dim) for dim in dims])

    def _shape(self, dims: Iterable[str]) -> list[int]:
        present = set(dims)
        return [self.sizes[dim] if dim in present else 1 for dim in self.order]

    def _dtype(self, name: str) -> np.dtype[Any]:
        return numpy_dtype(self.dtypes.get(name, name))

    def _typed(self, node: Node, value: Any) -> Array:
        if node.type == LIST:
            return np.array(value, np.int64)
        dtype = None if node.type.kind == "text" else self._dtype(node.type.name)
        array = np.asarray(value).astype(dtype, copy=False) if dtype else np.asarray(value)
        return np.broadcast_to(array, self._shape(node.dims))

    def _index(self, dim: str) -> Array:
        return np.arange(self.sizes[dim]).reshape(self._shape([dim]))

    def _step(self, node: Node, args: list[Array]) -> Any:
        match node.op:
            case "const":
                return node.value
            case "param":
                return self.params[node.name]
            case "size":
                return self.sizes[node.name]
            case "given":
                return node.name in self.tensors
            case "input":
                return self.tensors.get(node.name, 0)
            case "index" | "entry":
                return self._index(node.name)
            case "shape":
                return self.axes[node.name]
            case "pitch":
                return _pitch(self.axes[node.name])
            case "pick":
                is_inside = (args[1] >= 0) & (args[1] < len(args[0]))
                return np.append(args[0], 1)[np.where(is_inside, args[1], -1)]
            case "coordinate":
                return args[0] // np.maximum(args[1], 1) % np.maximum(args[2], 1)
            case "flatten":
                axis = self.order.index(node.over[0])
                all_inside = ((args[0] >= 0) & (args[0] < args[2])).all(axis, keepdims=True)
                return np.where(all_inside, (args[0] * args[1]).sum(axis, keepdims=True), -1)
            case "fold" if node.name == "all":
                terms = np.broadcast_to(args[0], self._shape(node.dims.union(node.over)))
                return terms.all(self.order.index(node.over[0]), keepdims=True)
            case "limit":
                limits = np.iinfo(self._dtype(node.type.name))
                return np.array(limits.min if node.name == "lowest" else limits.max, limits.dtype)
            case "flag":
                return args[0]
            case "and" | "or" | "not":
                return getattr(np, f"logical_{node.op}")(*args)
            case "where":
                return np.where(*args)
            case "convert":
                return _convert(args[0], self._dtype(node.type.name))
            case "round":
                stored = self.dtypes.get(node.name, node.name)
                rounding = _toward_zero if node.value else stored_as
                return rounding(args[0], self._dtype(PARTS.get(stored, stored)))
            case "bitcast":
                return _same_bits(args[0], self._dtype(node.value), self._dtype(node.name))
            case "complex":
                return np.stack(np.broadcast_arrays(*args), -1).view(self._dtype("complex"))[..., 0]
            case "real" | "imag" | "conjugate":
                return getattr(np, node.op)(args[0])
            case "reduce" | "fold":
                return self._reduce(node, args[0])
            case "take":
                return self._take(node, args)
            case "argsort":
                keys = np.broadcast_to(args[0], self._shape(node.dims))
                return np.argsort(keys, self.order.index(node.name), kind="stable")
            case "scatter" | "put":
                return self._scatter(node, args)
            case "stack":
                parts = [
                    np.broadcast_to(part, self._shape(node.dims - {node.name})) for part in args
                ]
                return np.concatenate(parts, self.order.index(node.name))
            case "recurrence" | "scan":
                return self._either_way(node, args[:-1], args[-1])
            case "previous":
                return self._carried(node, args)
            case "native" if formula := formula_at(node):
                return self.values([formula], dict(zip(node.args, args, strict=True)))[formula]
            case "native":
                return by_mpmath(node, args)
        if node.args[0].type.kind == "text":
            return build.COMPARISONS[node.op](*args)
        return _native(node.op, node.args[0].type.kind)(*np.broadcast_arrays(*args))

    def _reduce(self, node: Node, operand: Array) -> Any:
        identity = PRIMITIVES[node.name].identity
        limits = np.iinfo(operand.dtype) if node.type.kind == "int" else None
        lowest, highest = (limits.min, limits.max) if limits else (-math.inf, math.inf)
        initial = {"lowest": lowest, "highest": highest}.get(identity)
        operand = np.broadcast_to(operand, self._shape(node.dims.union(node.over)))
        ufunc: Any = _native(node.name, node.type.kind)
        # NumPy sums a strided axis term by term, which float32 cannot afford.
        wide = {"float": np.float64, "complex": np.complex128}.get(node.type.kind)
        axes = tuple(map(self.order.index, node.over))
        return ufunc.reduce(
            operand,
            axes,
            wide,
            keepdims=True,
            initial=int(identity) if initial is None else initial,
        )

    def _positions(self, at: Mapping[str, Array], dims: frozenset[str]) -> tuple[Array, ...]:
        nowhere = np.zeros(self._shape(()), np.int64)
        return tuple(
            at.get(dim, self._index(dim) if dim in dims else nowhere) for dim in self.order
        )

    def _take(self, node: Node, args: list[Array]) -> Any:
        if args[0].size == 0:
            return 0
        at = {
            dim: np.clip(i, 0, self.sizes[dim] - 1)
            for dim, i in zip(node.over, args[1:], strict=True)
        }
        return args[0][self._positions(at, node.args[0].dims)]

    def _scatter(self, node: Node, args: list[Array]) -> Array:
        at = dict(zip(node.into, args[-len(node.into) :], strict=True))
        domain = self._shape(node.dims.difference(node.into).union(node.over))
        inside = np.ones(domain, bool)
        for dim, position in at.items():
            inside &= (position >= 0) & (position < self.sizes[dim])
        positions = tuple(
            np.broadcast_to(p, domain)[inside] for p in self._positions(at, node.dims)
        )
        updates = np.broadcast_to(args[-len(at) - 1], domain)[inside]
        base = args[0] if node.op == "put" else np.zeros((), updates.dtype)
        total = np.array(np.broadcast_to(base, self._shape(node.dims)))
        if node.name == "set":
            total[positions] = updates
        else:
            getattr(np, node.name or "add").at(total, positions, updates)
        return total

    def _either_way(self, node: Node, operands: list[Array], reverse: Array) -> Array:
        shape, axis = self._shape(node.dims), self.order.index(node.name)
        run = self._recurrence if node.op == "recurrence" else self._scan

        def scanned(step: int) -> Array:
            order = (*[slice(None)] * axis, slice(None, None, step))
            return run(node, [np.broadcast_to(x, shape)[order] for x in operands], axis)[order]

        if reverse.all() or not reverse.any():
            return scanned(-1 if reverse.any() else 1)
        return np.where(reverse, scanned(-1), scanned(1))

    def _carried(self, node: Node, args: list[Array]) -> Array:
        reverse, steps = args[-1], range(self.sizes[node.name])
        if reverse.all() or not reverse.any():
            return self._stepped(node, args, steps[::-1] if reverse.any() else steps)
        return np.where(reverse, *(self._stepped(node, args, own) for own in (steps[::-1], steps)))

    def _stepped(self, node: Node, args: list[Array], steps: range) -> Array:
        (step, slot), axis = node.value, self.order.index(node.name)
        one = self._at_one(node.name)
        given = [
            np.broadcast_to(x, self._shape(n.dims))
            for n, x in zip(step.operands, args, strict=False)
        ]
        states, found = args[len(given) : -1], {}
        for at in steps:
            known = {
                leaf: x.take([at], axis) if node.name in leaf.dims else x
                for leaf, x in zip(step.operands, given, strict=True)
            }
            for leaf, x in zip(step.states, states, strict=True):
                known[leaf] = np.broadcast_to(x, one._shape(leaf.dims))
            found[at], values = known[step.states[slot]], one.values(step.updates, known)
            states = [values[update] for update in step.updates]
        return np.concatenate([found[at] for at in sorted(found)], axis) if steps else np.zeros(())

    def _at_one(self, dim: str) -> Evaluator:
        """The same, for one position along a dimension."""
        one = copy.copy(self)
        one.sizes = {**self.sizes, dim: 1}
        return one

    def _recurrence(self, node: Node, operands: list[Array], axis: int) -> Array:
        h = np.array(operands[1])
        states, factors = (np.moveaxis(x, axis, 0) for x in (h, operands[0]))
        for position in range(1, len(states)):
            states[position] += factors[position] * states[position - 1]
        return h

    def _scan(self, node: Node, values: list[Array], axis: int) -> Array:
        """Each step joins every element with the one twice as far back as before."""
        combiner, slot = node.value
        earlier, later = (
            [
                build.tensor(f"{side} {at}", node.dims, type)
                for at, type in enumerate(combiner.types)
            ]
            for side in ("earlier", "later")
        )
        bodies, distance = combiner.join(earlier, later), 1
        while distance < self.sizes[node.name]:
            known = dict(zip(later, values, strict=True))
            known |= {
                leaf: np.roll(known[own], distance, axis)
                for leaf, own in zip(earlier, later, strict=True)
            }
            joined, has_earlier = self.values(bodies, known), self._index(node.name) >= distance
            values = [
                np.where(has_earlier, joined[a], b) for a, b in zip(bodies, values, strict=True)
            ]
            distance *= 2
        found: Array = values[slot]
        return found


def _convert(value: Array, dtype: np.dtype[Any]) -> Array:
    """A float truncates and saturates on its way to an integer, and NaN gives 0."""
    if value.dtype.kind != "f" or dtype.kind not in "iu":
        return value.astype(dtype)
    limits = np.iinfo(dtype)
    is_high, is_low = value >= float(limits.max), value <= float(limits.min)
    whole = np.where(is_high | is_low | np.isnan(value), 0, value).astype(dtype)
    return np.where(
        is_high, dtype.type(limits.max), np.where(is_low, dtype.type(limits.min), whole)
    )
