"""Puts a hand-written kernel into a Triton file, as it was written but for its functions' names."""

from __future__ import annotations

import builtins
import re

from nuvecgen.codegen.emit.host_python import dict_of, literal, tuple_of
from nuvecgen.codegen.emit.python_source import Source, joined, python_snippets, renamed
from nuvecgen.codegen.emit.snippets import Snippet
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.errors import SpecError, suggestion
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.own_kernel import OwnKernel, Taken
from nuvecgen.codegen.schedule.plan import OwnLaunch

_MODULES = ("triton", "tl", "libdevice", "math")


def _kernel_name(op: str) -> str:
    return f"_{op}_forward_own"


def own_definitions(op: str, kernel: OwnKernel) -> list[Snippet]:
    source, helpers = Source(kernel.source), [own.name for own in python_snippets(kernel.helpers)]
    known = [*_MODULES, *source.names, *helpers]
    for name in sorted(source.mentions - {*known, *vars(builtins)}):
        is_given = name in (*kernel.constants, *kernel.scratch)
        hint = (
            suggestion(name, known) * (not is_given) or " The kernel must take it as a parameter."
        )
        word = re.search(rf"\b{name}\b", kernel.source)
        raise SpecError(kernel.locate(word.start() if word else 0), f"Unknown name `{name}`.{hint}")
    names = {name: f"_{op}_own_{name.lstrip('_')}_{at}" for at, name in enumerate(source.names)}
    names[source.names[-1]] = _kernel_name(op)
    return python_snippets(renamed(joined(source.definitions), names))


def launch_own(function: HostFunction, op: str, launch: OwnLaunch) -> None:
    kernel, variable, pointers = launch.kernel, function.variable, {}
    for name in launch.row_major:
        pointers[name] = function.identifiers.get(("row major", name), f"{name}_rows")
        function.lines.append(
            f"{pointers[name]} = _row_major(call, {literal(name)}, {variable(name)})"
        )

    def argument(taken: Taken) -> str:
        role, name = taken
        match role:
            case "pointer":
                return pointers.get(name) or variable(launch.buffers[name].name)
            case "strides":
                return f"call.stride[{literal(name)}]" if launch.buffers[name].dims else "()"
            case "given":
                return function.code(build.given(name)).text
            case "size":
                return function.code(build.size(name)).text
            case "param":
                return f"call.params[{literal(name)}]"
            case "constant":
                return function.code(kernel.constants[name]).text
            case "dtype":
                return f"call.tl_dtype[{literal(name)}]"
        return name

    grid = tuple_of(function.code(size).text for size in kernel.grid)
    options = {key: function.code(value).text for key, value in kernel.options.items()}
    arguments = tuple_of(map(argument, kernel.takes.values()))
    function.lines += [
        f"tiling = {dict_of({'grid': grid, **options})}",
        f"call.launch({_kernel_name(op)}, tiling, {arguments})",
        *(
            f"_write_back(call, {variable(own.name)}, {pointers[own.name]})"
            for own in launch.outputs
            if own.name in pointers
        ),
    ]
