"""One `@triton.jit` function per stage."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from dataclasses import dataclass

from nuvecgen.codegen.emit import text
from nuvecgen.codegen.emit.arguments import Arguments, flag_hint
from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.emit.combiners import Spelled
from nuvecgen.codegen.emit.description import kernel_summary
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.emit.triton.statements import TritonPrinter
from nuvecgen.codegen.emit.triton.syntax import Floats
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.function import Kernel

_OPTIONS = ("PRECISE", "RAGGED", "OPERAND", "PRECISION", "DEPTH", "FEATURES")
"""The constexprs that a kernel takes only if its code names them."""

_RESERVED = (
    *keyword.kwlist,
    *("tl", "triton", "libdevice", "float", "l", "O", "I"),
    *("program", "blocks", "strip", "strips", "tile", "kept", "kept_rows", "piece", "pieces"),
    "width",
    *("row", "rows", "row_inside", "first_row", "last_row", "matrix", "lap", "turn"),
    *("step", "part", "parts", "is_full", "tile_inside", "last_col", "channel", "HOLDS"),
    *("col", "cols", "col_inside", "first_col", "span", "covered", "done", "range"),
    *("depth", "depth_t", "first_depth", "feature", "first_feature"),
    *("ROWS", "COLS", "COMPUTE", "SPLITS", "JOINS", *_OPTIONS),
    *("grid", "warmup", "num_warps", "num_stages", "num_ctas", "debug", "enable_fp_fusion"),
    # Triton binds a launch's arguments in a function that it writes, and that has these names.
    *("params", "specialization", "options", "specialize_impl", "backend"),
)


@dataclass(frozen=True)
class KernelText:
    name: str
    text: str
    arguments: Arguments
    flags: dict[str, Node]
    dtypes: dict[str, str]
    """The constexpr parameters that hold dtypes, and the type variable of each."""
    padded: dict[str, Node]
    combiners: dict[str, Spelled]
    by_name: tuple[str, ...]
    """Its scalar parameters, which a launch fills by name."""
    kernel: Kernel
    content: tuple[str, ...]
    """All of its text but the name."""


def print_kernel(name: str, kernel: Kernel, primitives: Primitives, floats: Floats) -> KernelText:
    arguments = Arguments(kernel, Identifiers(_RESERVED))
    printer = TritonPrinter(kernel, arguments, primitives, floats)
    flags = _name_flags(printer)
    scalars = (arguments.bound[param] for param in arguments.floats)
    body = [f"{scalar} = tl.full((), {scalar}, {printer.compute})" for scalar in scalars]
    body += printer.body()

    dtypes, options = printer.dtype_parameters, [own for own in _OPTIONS if own in printer.free]
    ints = [arguments.bound[p] for p in arguments.ints if p.name not in kernel.plan.constants]
    varying = [*ints, *(count for count in ("strips", "pieces") if count in arguments.extents)]
    listed = ", ".join(f'"{own}"' for own in varying)
    decorator = f"@triton.jit(do_not_specialize=[{listed}])" if varying else "@triton.jit"
    constexprs = (*flags, *dtypes, *printer.padded, *options, "ROWS", "COLS")
    parameters = _parameters(printer, constexprs)
    body[:0] = _docstring(kernel_summary(kernel, "program", str.upper))
    definition = text.render(
        "triton/kernel.py.jinja", decorator=decorator, name=name, parameters=parameters, body=body
    )
    return KernelText(
        name,
        definition,
        arguments,
        flags,
        dtypes,
        printer.padded,
        printer.combiners,
        by_name=(*arguments.extents, *arguments.bound.values(), *constexprs),
        kernel=kernel,
        content=(decorator, *parameters, *body),
    )


def _docstring(summary: Sequence[str]) -> list[str]:
    first, *rest = summary
    return [f'"""{first}', "", *rest, '"""'] if rest else [f'"""{first}"""']


def _name_flags(printer: TritonPrinter) -> dict[str, Node]:
    """A constexpr for each static condition, unless a pointer of None says the same."""
    arguments, flags = printer.arguments, {}
    buffers = {buffer.name for buffer in (*arguments.inputs, *arguments.outputs)}
    for flag in arguments.flags:
        if flag.op != "given" or flag.name not in buffers:
            constant, is_reserved = flag_hint(flag).upper(), flag.op == "flag" and not flag.args
            constant = constant if is_reserved else arguments.identifiers.get(flag, constant)
            flags[constant], printer.scope[flag] = flag, Code(constant)
    return flags


def _parameters(printer: TritonPrinter, constexprs: Sequence[str]) -> list[str]:
    """In the order that the launcher passes them."""
    arguments, constants = printer.arguments, printer.kernel.plan.constants

    def annotated(node: Node, usual: str) -> str:
        return arguments.bound[node] + (": tl.constexpr" if node.name in constants else usual)

    def is_constant(extent: Node) -> bool:
        sizes = {node.name for node in walk([extent]) if node.op == "size"}
        return bool(sizes) and sizes <= constants and extent.op in ("size", "maximum")

    return [
        *(arguments.pointer(buffer.name) for buffer in (*arguments.inputs, *arguments.outputs)),
        *(arguments.strides(buffer.name) for buffer in arguments.strided),
        *map(arguments.axes, arguments.groups),
        *(name + ": tl.constexpr" * is_constant(node) for name, node in arguments.extents.items()),
        *(annotated(size, "") for size in arguments.sizes),
        *(annotated(param, ": tl.int64") for param in arguments.ints),
        *(f"{arguments.bound[param]}: tl.float64" for param in arguments.floats),
        *(f"{name}: tl.constexpr" for name in constexprs),
    ]
