"""Writes round a hand-written body what `mx.fast.metal_kernel` would, and describes its launch."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterator
from functools import reduce

from nuvecgen.codegen.emit import snippets, text
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.emit.manifest import Json, expression
from nuvecgen.codegen.emit.metal.kernels import Slot
from nuvecgen.codegen.emit.metal.syntax import TYPES
from nuvecgen.codegen.emit.metal.threadgroup import hoisted
from nuvecgen.codegen.emit.metal.words import MACROS, RESERVED
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, REAL, itemsize
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import BATCH, Node, make
from nuvecgen.codegen.graph.own_kernel import Taken
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.plan import INNER, OUTER, OwnLaunch

NAME = "forward_own"
# The body is the author's, so it joins the file only once the long lines have been broken.
_PLACE = "    OWN_BODY;"

_MAX_BUFFERS = 31
_KINDS = {"int": ("long", INDEX), "bool": ("bool", BOOL), "float": ("float", REAL)}
_ATTRIBUTES = {
    "uint3 grid_size": "threads_per_grid",
    "uint3 threads_per_threadgroup": "min(launch_threads, threads_per_grid - launch_corner)",
    "uint3 dispatch_threads_per_threadgroup": "launch_threads",
    "uint thread_index_in_threadgroup": "thread_index",
    "uint thread_index_in_simdgroup": "thread_index % 32",
    "uint simdgroup_index_in_threadgroup": "thread_index / 32",
    "uint simdgroups_per_threadgroup": "{simdgroups}",
    "uint threads_per_simdgroup": "32",
    "uint thread_execution_width": "32",
}


class OwnText:
    def __init__(self, signature: Signature, launch: OwnLaunch) -> None:
        self._signature, self._launch, kernel = signature, launch, launch.kernel
        self._grid = (*kernel.grid, build.integer(1), build.integer(1))[:3]
        self._threads = (*kernel.threadgroup, 1, 1)[:3]
        self._ints, self._floats = [*self._grid], list[Node]()
        self._words = snippets.words(kernel.source)
        self._identifiers = Identifiers([*RESERVED, *self._words], MACROS)
        if (count := len(launch.inputs) + len(launch.outputs) + 2) > _MAX_BUFFERS:
            message = f"This kernel would bind {count} buffers, and Metal allows {_MAX_BUFFERS}."
            raise SpecError(kernel.locate(0), message)

        fixed = {name: own.value for name, own in kernel.constants.items() if own.op == "const"}
        widths = {name: max(map(itemsize, own)) for name, own in signature.dtypes.items()}
        self._body, self._shared = hoisted(kernel, {**signature.fixed_sizes, **fixed}, widths)
        slots = [*map(self._input, launch.inputs)]
        slots += [Slot("launch_ints", "constant long", "LaunchInts")]
        slots += [Slot("launch_floats", "constant float", "LaunchFloats")]
        slots += map(self._output, launch.outputs)
        types = [*map(self._type, signature.dtypes)]
        head = {"name": NAME, "types": types, "slots": slots, "shared": self._shared}
        self.entry = text.render("metal/entry.metal.jinja", **head)
        self.function = text.render(
            "metal/own_kernel.metal.jinja",
            deduced=[slot.parameter for slot in slots if "*" not in slot.parameter],
            threads=self._threads,
            declarations=[*self._declarations()],
            body=_PLACE,
            **head,
        )
        self.helpers = {*self._words, *snippets.words(" ".join(own.type for own in slots))}
        self.helpers.add("launch_position")

    def with_body(self, source: str) -> str:
        # Generated kernels follow in the same file.
        macros = re.findall(r"(?m)^\s*#\s*define\s+(\w+)", self._body)
        body = "\n".join([self._body.strip("\n").rstrip(), *(f"#undef {own}" for own in macros)])
        return source.replace(_PLACE, textwrap.indent(body, "    "), 1)

    @property
    def slots(self) -> list[str]:
        inputs, outputs = self._launch.inputs, self._launch.outputs
        return [*(own.dtype for own in inputs), "int64", "float32", *(own.dtype for own in outputs)]

    def launch(self, namespace: str) -> Json:
        variables = self._signature.dtypes
        counts = (
            make("ceil_divide", (size, build.integer(threads)), INDEX) if threads > 1 else size
            for size, threads in zip(self._grid, self._threads, strict=True)
        )
        least = (build.apply("maximum", count, build.integer(0)) for count in counts)
        template = ", ".join(f"{{{name}}}" for name in ("items", *variables))
        return {
            "entry": f"{self._signature.name}_{NAME}_{{items}}"
            + "".join(f"_{{{variable}}}" for variable in variables),
            "when": True,
            "values": [
                {"name": "items", "value": 1},
                {"name": "groups", "value": expression(reduce(build.multiply, least))},
            ],
            "threads": math.prod(self._threads),
            "inputs": [own.name for own in self._launch.inputs],
            "ints": [*map(expression, self._ints)],
            "floats": [*map(expression, self._floats)],
            "outputs": [own.name for own in self._launch.outputs],
            "inline": {
                "function": f"{namespace}::{NAME}<{template}>",
                "slots": self.slots,
                "shared": self._shared,
                "device": True,
            },
        }

    def _type(self, dtype: str) -> str:
        return TYPES.get(dtype, dtype)

    def _pointer(self, buffer: Buffer) -> str:
        return self._identifiers.get(buffer, f"{buffer.name}_slot")

    def _input(self, buffer: Buffer) -> Slot:
        deduced = self._identifiers.get(("type", buffer), f"{buffer.name.title()}Ptr")
        return Slot(self._pointer(buffer), f"device const {self._type(buffer.dtype)}", deduced)

    def _output(self, buffer: Buffer) -> Slot:
        type = f"device {self._type(buffer.dtype)}"
        return Slot(self._pointer(buffer), type, f"{type}*")

    def _declarations(self) -> Iterator[str]:
        simdgroups = -(-math.prod(self._threads) // 32)
        for declared, value in _ATTRIBUTES.items():
            if declared.split()[1] in self._words:
                yield f"const {declared} = {value.format(simdgroups=simdgroups)};"
        for name, taken in self._launch.kernel.takes.items():
            if taken.role != "dtype":
                yield self._declaration(name, taken)

    def _declaration(self, name: str, taken: Taken) -> str:
        kernel, buffer = self._launch.kernel, self._launch.buffers.get(taken.of)
        if buffer and taken.role == "pointer":
            if taken.of not in kernel.atomic:
                return f"auto {name} = {self._pointer(buffer)};"
            type = f"device atomic<{self._type(buffer.dtype)}>*"
            return f"{type} {name} = reinterpret_cast<{type}>({self._pointer(buffer)});"
        if buffer and taken.role == "shape":
            sizes = (f"int({self._passed(size)})" for size in self._shape(buffer))
            return f"const int {name}[] = {{{', '.join(sizes) or 1}}};"
        if buffer and taken.role == "strides":
            axes = range(len(buffer.dims))
            strides = (make("stride", (), INDEX, name=buffer.name, value=axis) for axis in axes)
            return f"const long {name}[] = {{{', '.join(map(self._passed, strides)) or 0}}};"
        value = self._value(taken)
        type = _KINDS[value.type.kind][0]
        if value.op != "const" or value.type == REAL:
            return f"const {type} {name} = {self._passed(value)};"
        type = "int" if type == "long" and abs(value.value) < 2**31 else type
        return f"constexpr {type} {name} = {str(value.value).lower()};"

    def _value(self, taken: Taken) -> Node:
        kinds = {param.name: param.kind for param in self._signature.params}
        if taken.role == "param":
            return build.param(taken.of, _KINDS[kinds[taken.of]][1])
        if taken.role == "constant":
            return self._launch.kernel.constants[taken.of]
        fixed = self._signature.fixed_sizes.get(taken.of)
        size = build.size(taken.of) if fixed is None else build.integer(fixed)
        return build.given(taken.of) if taken.role == "given" else size

    def _shape(self, buffer: Buffer) -> list[Node]:
        """By declared axis, with `...` as one."""
        tensors = (*self._signature.inputs, *self._signature.outputs)
        whole = [BATCH if dim == OUTER else dim for dim in buffer.dims if dim != INNER]
        axes = next((own.axes for own in tensors if own.name == buffer.like), whole)
        return [build.count(axis.split("*")) for axis in axes]

    def _passed(self, value: Node) -> str:
        slot, values = ("floats", self._floats) if value.type == REAL else ("ints", self._ints)
        values.append(value)
        return f"launch_{slot}[{len(values) - 1}]"
