"""Runs a `.metal` file on NumPy arrays: the manifest's interpreter, launching in the emulator."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nuvecgen.codegen.host.backend import Backend, Launch
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.interpreter import Named, check_version, run_alone
from nuvecgen.codegen.run.call import NumpyLibrary
from nuvecgen.codegen.run.emulator import Library, Traffic
from nuvecgen.codegen.run.evaluator import Array, numpy_dtype
from nuvecgen.codegen.run.memory import element_strides, flat_view, forward_strided
from nuvecgen.codegen.run.op import PlannedOp


@dataclass(frozen=True)
class Launched:
    entry: str
    groups: int
    slots: tuple[str, ...]
    traffic: Traffic


class Emulated(NumpyLibrary, Backend):
    def __init__(self, source: str) -> None:
        self._source = source
        self._libraries: dict[tuple[object, ...], Library] = {}
        self.launches: list[Launched] = []

    def _library(self, launch: Launch) -> Library:
        """The file's own entry points serve, where they are what a launcher would write."""
        key = (launch.entry, *launch.constants) if launch.constants else ()
        if key not in self._libraries:
            self._libraries[key] = Library(launch.alone(self._source) if key else self._source)
        return self._libraries[key]

    def bind(self, array: Array) -> tuple[Array, Shape]:
        array = forward_strided(array)
        return array, element_strides(array)

    def row_major(self, array: Array, aligned: Shape, shape: Shape) -> Array:
        if array.flags.c_contiguous and array.shape == shape:
            return array
        return np.array(np.broadcast_to(array.reshape(aligned), shape), order="C")

    def allocate(self, shape: Shape, dtype: str, is_zeroed: bool) -> Array:
        return (np.zeros if is_zeroed else np.empty)(shape, numpy_dtype(dtype))

    def view(self, buffer: Array, shape: Shape, strides: Shape, offset: int = 0) -> Array:
        memory = flat_view(buffer)[offset:]
        steps = [stride * buffer.itemsize for stride in strides]
        return np.lib.stride_tricks.as_strided(memory, shape, steps).view(buffer.dtype)

    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        def bound(array: Array | None, *, is_output: bool) -> Array:
            view = flat_view(np.empty(0, np.uint8) if array is None else array)
            if not is_output:
                view.flags.writeable = False
            return view

        with np.errstate(over="ignore"):
            floats = np.array(launch.floats, np.float32)
        buffers = [
            *(bound(array, is_output=False) for array in inputs),
            np.array(launch.ints, np.int64),
            floats,
            *(bound(array, is_output=True) for array in outputs),
        ]
        traffic = self._library(launch).launch(launch.entry, buffers, launch.groups, launch.threads)
        slots = (*launch.inputs, "ints", "floats", *launch.outputs)
        self.launches.append(Launched(launch.entry, launch.groups, slots, traffic))


class MetalOp(PlannedOp):
    def __init__(self, source: str, manifest: str) -> None:
        interface = json.loads(manifest)
        check_version(interface)
        super().__init__(interface, 2 if "vjp_vjp" in interface["overloads"][0] else 1)
        self.source = source
        self._backend = Emulated(source)

    @property
    def launches(self) -> list[Launched]:
        """What the latest call launched."""
        return self._backend.launches

    def _library(self) -> Emulated:
        self._backend.launches = []
        return self._backend

    def _run(self, call: CheckedCall, mode: str, arrays: Named, wanted: Sequence[str]) -> Named:
        overwrites = self.interface.get("overwrites", {}) if mode == "forward" else {}
        targets = {y: forward_strided(arrays[x]) for y, x in overwrites.items() if x in arrays}
        found: dict[str, Array] = {}
        for name, array in run_alone(
            self._backend, call, mode, {**arrays, **targets}, wanted
        ).items():
            # Equal gradients share a buffer, and NumPy's users expect to own each result.
            found[name] = array.copy() if any(array is other for other in found.values()) else array
        return found
