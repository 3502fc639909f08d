"""Works out what one plan of a manifest allocates and launches for a call. It touches no array."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from nuvecgen.codegen.host.backend import Launch, row_major
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.expressions import Json, Leaves, evaluate
from nuvecgen.codegen.host.symbols import as_float, as_int, smaller

Strided = Mapping[str, tuple[str, Shape, Shape]]
Strides = dict[str, tuple[Any, ...]]


def packed_ints(entries: Sequence[Any]) -> list[Any]:
    """A list goes to the end, after its length, and leaves its position behind."""
    ints = [*entries]
    for position, entry in enumerate(entries):
        if isinstance(entry, tuple):
            ints[position] = len(ints)
            ints += [len(entry), *entry]
    return ints


class Work:
    def __init__(
        self,
        call: CheckedCall,
        plan: Json,
        layouts: Mapping[str, tuple[Shape, Shape]],
        wanted: Collection[str],
        shares: bool = False,
    ) -> None:
        """`layouts` has the shape and strides of each buffer that is given. If it `shares`, equal
        gradients are one buffer."""
        self.buffers: dict[str, tuple[Shape, str, bool]] = {}
        """The shape and dtype of each buffer to allocate, and whether it starts as zeros."""
        self.launches: list[Launch] = []
        self.stretched: dict[str, str] = {}
        """The gradients to sum afterwards, and the input that each belongs to."""
        self.twins: dict[str, str] = {}
        """The gradients that need no store, and the one that each equals."""
        self.renamed: dict[str, str] = {}
        """The scratch buffers that have changed places, as each is now called."""

        # Some sizes follow from strides, which differ between the calls that share `call`.
        self._call = copy.copy(call)
        self._call.size, self._call.merged = dict(call.size), {}
        self._layouts, self._wanted, self._shares = dict(layouts), wanted, shares
        self._strides: Strides = {}
        self._dense = plan.get("row_major", ())

        results = [*filter(self._exists, plan["results"])]
        for buffer in results:
            if buffer["name"] not in layouts:
                self._add_result(buffer)
        self.handed = [buffer["name"] for buffer in results if buffer["name"] in layouts]
        """The results that go where the caller says."""
        if not results:
            return
        strided = {
            buffer["name"]: (buffer["like"], *self._layouts[buffer["name"]])
            for buffer in plan["strided"]
            if buffer["name"] in self._layouts
        }
        self._strides = self._find_strides(strided, plan["peel"])
        for step in plan["sizes"]:
            self._call.size[step["size"]] = self._value(step["value"])
        for buffer in filter(self._exists, plan["scratch"]):
            dtype = call.dtype.get(buffer["dtype"], buffer["dtype"])
            self._add_buffer(buffer, (self._value(buffer["count"]),), dtype)
        self._add_launches(plan["launches"], 0)

    def _find_strides(self, strided: Strided, peel: bool) -> Strides:
        return self._call.strides(strided, peel)

    def _add_launches(self, launches: Iterable[Json], depth: int) -> None:
        """All lie within the same `depth` loops over chunks."""
        for loops, group in groupby(launches, lambda own: own.get("chunks", [])[depth : depth + 1]):
            if loops:
                self._add_chunks(loops[0], [*group], depth)
                continue
            for launch in group:
                if self._value(launch["when"]) and not (
                    self.handed and "unless_in_place" in launch
                ):
                    (self._add_doubling if "doubling" in launch else self._add_launch)(launch)

    def _add_chunks(self, loop: Json, launches: Sequence[Json], depth: int) -> None:
        first, length, step = map(self._value, (*loop["over"], loop["step"]))
        starts = [first + at * step for at in range(-(-length // step))]
        for start in reversed(starts) if self._value(loop["reverse"]) else starts:
            self._call.size[loop["start"]] = start
            self._call.size[loop["length"]] = smaller(step, first + length - start)
            self._add_launches(launches, depth + 1)

    def _value(self, expression: Json, values: Mapping[str, int] | None = None) -> Any:
        call, strides = self._call, self._strides
        leaves: Leaves = {
            **call.leaves,
            "given": lambda name: name in self._layouts or name in call.given,
            "stretched": lambda name: name in call.given and bool(call.stretched_axes(name)),
            "crossed": lambda: call.is_crossed,
            "axes": call.merged.__getitem__,
            "stride": lambda name, axis: strides[name][axis] if name in strides else 0,
            "value": (values or {}).__getitem__,
        }
        return evaluate(expression, leaves)

    def _exists(self, buffer: Json) -> bool:
        is_wanted = buffer["name"] in self._wanted or not buffer.get("optional")
        return is_wanted and bool(self._value(buffer.get("when", True)))

    def _add_result(self, buffer: Json) -> None:
        call, like, twin = self._call, buffer["like"], buffer.get("same_as", "")
        is_twin = self._shares and twin in self.buffers
        if is_twin and call.own_shape(call.like(twin)) == call.own_shape(like):
            self.twins[buffer["name"]] = twin
        elif buffer.get("stretchable") and call.stretched_axes(like):
            self.stretched[buffer["name"]] = like
            wide = "complex64" if call.kind(like) == "complex" else "float32"
            self._add_buffer(buffer, call.shape(like), wide)
        else:
            self._add_buffer(buffer, call.own_shape(like), call.dtype_of(like))

    def _add_buffer(self, buffer: Json, shape: Shape, dtype: str) -> None:
        self.buffers[buffer["name"]] = shape, dtype, buffer.get("zeroed", False)
        self._layouts[buffer["name"]] = shape, row_major(shape)

    def _add_doubling(self, launch: Json) -> None:
        doubling, sizes = launch["doubling"], self._call.size
        sizes[doubling["size"]] = doubling["from"]
        while sizes[doubling["size"]] < self._value(doubling["below"]):
            self._add_launch(launch)
            for a, b in doubling["swap"]:
                self.renamed |= {a: self.renamed.get(b, b), b: self.renamed.get(a, a)}
            sizes[doubling["size"]] *= 2

    def _add_launch(self, launch: Json) -> None:
        values: dict[str, int] = {}
        for value in launch["values"]:
            values[value["name"]] = self._value(value["value"], values)
        if values["groups"] != 0:
            entries = [self._value(expression, values) for expression in launch["ints"]]
            self.launches.append(self._launch(launch, values, entries))

    def _launch(self, launch: Json, values: Mapping[str, int], entries: Sequence[Any]) -> Launch:
        dtypes, inline = self._call.dtype, launch["inline"]
        spelled = self._call.interface["metal_types"]
        types = {name: spelled[dtype] for name, dtype in dtypes.items() if dtype in spelled}
        constants = tuple(int(self._value(own, values)) for own in inline.get("constants", ()))
        function = inline["function"].format_map({**types, **values}).removesuffix(">")
        return Launch(
            entry=launch["entry"].format_map({**dtypes, **values}),
            groups=values["groups"],
            threads=launch["threads"],
            inputs=tuple(self.renamed.get(name, name) for name in launch["inputs"]),
            ints=tuple(map(as_int, packed_ints(entries))),
            floats=tuple(as_float(self._value(entry, values)) for entry in launch["floats"]),
            outputs=tuple(self.renamed.get(name, name) for name in launch["outputs"]),
            function=", ".join([function, *map(str, constants)]) + ">",
            constants=constants,
            slot_types=tuple(spelled[dtypes.get(slot, slot)] for slot in inline["slots"]),
            shared=inline["shared"],
            needs_device="device" in inline,
        )
