"""Random arguments for a spec, in random layouts, and what PyTorch makes of them."""

import re
import sys
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np
import torch
import yaml
from fuzz_reference import DIMS, RANK, Language
from fuzz_tensors import Declared

FLOATS = ("float64", "float32", "float16", "bfloat16")
_DTYPES = {"bfloat16": ml_dtypes.bfloat16}
_POISONS = ([np.nan], [np.nan], [np.inf, -np.inf], [np.nan, np.inf, -np.inf, 0])
_LAYOUTS = (
    *[np.ascontiguousarray] * 5,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: np.concatenate([x[..., :1], x], -1)[..., 1:],
    lambda x: np.broadcast_to(x[:1], x.shape),
    lambda x: x[::-1],
)


class Arguments(NamedTuple):
    inputs: dict
    cotangents: list
    tangents: dict
    """Of the inputs whose gradients are wanted, too."""


class UnsoundCase(Exception):
    """The spec does not drop what it says that it drops, so the fault is the test's."""


@contextmanager
def computing_in(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _tensor(array, precision):
    if array.dtype.name in FLOATS:
        return torch.tensor(array.astype(np.float64).copy(), dtype=precision)
    return torch.tensor(array.astype(bool if array.dtype == bool else np.int64).copy())


class Call:
    def __init__(self, text, sizes, seed):
        spec, self.random = yaml.safe_load(text), np.random.default_rng(seed)
        self.formula, self.seed, pick = spec["forward"], seed, self.random.choice
        self.overwrites, kinds = spec.get("overwrites", {}), spec.get("params", {})
        self.ins, self.outs = (
            {name: Declared(text) for name, text in spec[key].items()}
            for key in ("inputs", "outputs")
        )
        self.sizes = sizes | {"P": 2, "R": 2, "U": sizes["A"] + sizes["M"]}
        self.parts = {dim: [size] for dim, size in self.sizes.items()}
        for dim in ["...", *"A" * ("ranks" in spec), *"N" * (kinds.get("axis") == "axes[N]")]:
            first = 2 if sizes[dim] % 2 == 0 else 1
            self.parts[dim] = [first, sizes[dim] // first]
        self.dtype = str(pick(["float32"] * 4 + ["float64"] * 2 + ["bfloat16", "float16"]))
        self.integers = str(pick(["int32", "int64"]))
        drawn = {
            "scale": float(pick([0, 1.5, -0.7])),
            "count": int(pick(4)),
            "flag": bool(pick(2)),
            "kind": str(pick(["a", "b"])),
            "shift": (1, int(pick(3))),
        }
        self.params = {name: drawn[name] for name in kinds if name in drawn}
        self.own_parts = {name: self._stretched(name) for name in self.ins}
        self.is_absent = {n: own.default and pick(2) for n, own in self.ins.items()}
        if "window" in kinds:
            self.params["window"] = int(pick([0, 1, 3, 20, 2**31, sys.maxsize, sys.maxsize]))
        if "place" in kinds:
            self.params["place"] = int(pick([0, 1, 2, -1, -2, -3]))
            for own in (*self.ins.values(), *self.outs.values()):
                if own.is_placed:
                    own.place(self.parts, [self.params["place"]])
        if "axis" in kinds:
            self.params |= self._axis()

    def _stretched(self, name):
        parts, declared = dict(self.parts), self.ins[name]
        parts |= {dim: [1] for dim in declared.stretchable if self.random.random() < 0.5}
        # No input is stretched to match an integer one.
        is_bound = any("..." in own.dims for own in self.ins.values() if own.dtype in ("I", "bool"))
        is_bound |= name in self.overwrites.values()
        if name in ("u", "w") and not is_bound and self.random.random() < 0.3:
            parts["..."] = [1, parts["..."][1]]
        return parts

    def _axis(self):
        random, count = self.random, len(self.parts["N"])
        offsets = sorted(random.choice(2 + count, count, replace=False).tolist())
        is_dropped = all("N" not in own.dims and "..." in own.dims for own in self.outs.values())
        may_keep = is_dropped and not self.overwrites
        params = {"keepdims": True} if may_keep and random.random() < 0.5 else {}
        for own in self.outs.values():
            if "..." in own.dims:
                own.place_in_batch(self.parts, offsets, **params)
        batched = [own for own in self.ins.values() if {"...", "N"} <= {*own.dims}]
        (axes, rank), *_ = [own.place_in_batch(self.parts, offsets) for own in batched]
        axes = [axis - rank * int(random.integers(2)) for axis in axes]
        return params | {"axis": tuple(axes) if count > 1 else axes[0]}

    def draw(self, name, dtype, *, is_seed=False):
        declared = (self.ins | self.outs)[name]
        shape, random = declared.shape(self.own_parts.get(name, self.parts)), self.random
        dtype = {"T": dtype, "I": self.integers}.get(declared.dtype, declared.dtype)
        if name in ("r", "s") and not is_seed:
            values = random.choice([-1, -0.5, 0, 0.5, 1, 1], shape)
        elif name in ("lengths", "ends"):
            values = random.integers(self.sizes[random.choice(["A", "M", "N"])] + 2, size=shape)
        elif dtype in FLOATS:
            values = random.standard_normal(shape, np.float32)
        else:
            values = (
                random.integers(-4, 8, shape) if dtype != "bool" else random.random(shape) < 0.6
            )
        array = np.asarray(values).astype(_DTYPES.get(dtype, dtype))
        array = _LAYOUTS[random.integers(len(_LAYOUTS))](array) if shape else array
        is_written = name in ("p", "q", *self.overwrites.values())
        return array.copy() if is_written and not array.flags.writeable else array

    def arguments(self, dtype):
        self.random = random = np.random.default_rng([self.seed, 1])
        inputs = {n: None if self.is_absent.get(n) else self.draw(n, dtype) for n in self.ins}
        floats = [n for n, x in inputs.items() if x is not None and x.dtype.name in FLOATS]
        active = [name for name in floats if random.random() < 0.85] or floats
        tangents = {name: self.draw(name, dtype, is_seed=True) for name in active}
        cotangents = [self.draw(name, dtype) for name in self.outs]
        if len(cotangents) > 1 and random.random() < 0.3:
            cotangents[random.integers(2)] = None
        return Arguments(inputs, cotangents, tangents)

    def poison(self, arguments, storage):
        """Writes NaN and inf where the steps `_dropped_<input>` hold, in inputs and tangents."""
        inputs, _, tangents = arguments
        if "_dropped_" not in self.formula:
            return
        clean = self._values(inputs, storage)
        poisons = _POISONS[self.random.integers(len(_POISONS))]
        for name, declared in self.ins.items():
            if (dropped := clean.get(f"_dropped_{name}")) is not None:
                dropped = declared.gathered(dropped, self.parts).numpy()
                for array in (inputs[name], *[tangents.get(name)] * (self.seed % 2)):
                    if array is not None:
                        array[dropped] = self.random.choice(poisons, dropped.sum())
        poisoned = self._values(inputs, storage)
        for name in self.outs:
            if not torch.equal(torch.as_tensor(clean[name]), torch.as_tensor(poisoned[name])):
                raise UnsoundCase(f"{name} reads a poisoned place")

    def _values(self, inputs, storage):
        tensors = {n: _tensor(x, torch.float64) for n, x in inputs.items() if x is not None}
        with computing_in(torch.float64):
            return self._run(tensors, storage)

    def _run(self, tensors, storage):
        """Every name of the formula, with its value."""
        language = Language(self.sizes, self.parts["A"], getattr(torch, storage))
        scope = language.scope() | self.params | {"given": lambda _: "w" in tensors}
        if "shift" in scope:
            scope["shift"] = torch.tensor(scope["shift"]).reshape([1] * RANK + [-1])
        for name, declared in self.ins.items():
            if name in tensors:
                scope[name] = declared.spread(tensors[name], self.own_parts[name], self.parts)
            else:
                scope[name] = torch.full([1] * len(DIMS), declared.default)
        # Each round gets a cycle right for one more step.
        carried = re.findall(r"previous\((\w+), (\w+)", self.formula)
        scope |= {name: torch.zeros([1] * len(DIMS)) for name, _ in carried}
        for _ in range(max((self.sizes[dim] + 1 for _, dim in carried), default=1)):
            exec(self.formula, scope)
        return scope

    def function(self, inputs, varied, storage, precision):
        """The spec in PyTorch, as a function of the inputs named in `varied`."""
        tensors = {name: _tensor(x, precision) for name, x in inputs.items() if x is not None}

        def outputs(*values):
            scope = self._run(tensors | dict(zip(varied, values, strict=True)), storage)
            return tuple(
                own.gathered(torch.as_tensor(scope[name]) * torch.ones([1] * len(DIMS)), self.parts)
                for name, own in self.outs.items()
            )

        return outputs

    def expected(self, arguments, storage, precision):
        inputs, cotangents, tangents = arguments
        function = self.function(inputs, tangents, storage, precision)
        tensor = partial(_tensor, precision=precision)
        with computing_in(precision):
            point = tuple(tensor(inputs[name]) for name in tangents)
            outputs, pull_back = torch.func.vjp(function, *point)
            pairs = zip(outputs, cotangents, strict=True)
            seeds = tuple(torch.zeros_like(y) if g is None else tensor(g) for y, g in pairs)
            pushed = torch.func.jvp(function, point, tuple(map(tensor, tangents.values())))[1]
            results = (x.double().numpy().copy() for x in (*outputs, *pull_back(seeds), *pushed))
        return dict(zip(self._labels(tangents), results, strict=True))

    def results(self, op, arguments):
        inputs, cotangents, tangents = arguments
        given = tuple(inputs.values())
        gradients = op.vjp(given, cotangents, wrt=list(tangents), **self.params)
        pushed = op.jvp(given, tuple(map(tangents.get, inputs)), **self.params)
        # This comes last, since it may overwrite an input.
        values = op(**inputs, **self.params)
        results = [
            *(values if isinstance(values, tuple) else [values]),
            *(gradients[list(inputs).index(name)] for name in tangents),
            *pushed,
        ]
        found = dict(zip(self._labels(tangents), results, strict=True))
        return found | {output: inputs[name] for output, name in self.overwrites.items()}

    def _labels(self, active):
        return [*self.outs, *(f"grad_{n}" for n in active), *(f"tangent_{n}" for n in self.outs)]
