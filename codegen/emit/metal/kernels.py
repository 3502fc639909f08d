"""One function template, and one thin entry point, per stage."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.emit import text
from nuvecgen.codegen.emit.arguments import Arguments, flag_hint
from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.emit.description import kernel_summary
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.emit.metal.constants import worth_fixing
from nuvecgen.codegen.emit.metal.statements import MetalPrinter
from nuvecgen.codegen.emit.metal.syntax import Reduction, Struct
from nuvecgen.codegen.emit.metal.words import MACROS, RESERVED
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, LIST
from nuvecgen.codegen.graph.function import Param
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.host.tile_sizes import TILE_COLUMNS
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.thread_shapes import SHARED_WORDS

_SIMD_GROUPS = 8


def launch_value(name: str) -> Node:
    """A number that the manifest defines for one launch."""
    return make("value", (), INDEX, name=name)


@dataclass(frozen=True)
class KernelText:
    name: str
    kernel: Kernel
    body: str
    entry: str
    arguments: Arguments
    ints: list[Node]
    constants: list[Node]
    """What a host may add to the template's arguments."""
    reductions: dict[str, Reduction]
    structs: dict[str, Struct]
    helpers: frozenset[str]
    shared: int
    """How many `long`s of threadgroup memory its entry point declares."""
    content: tuple[object, ...]
    """All of its text but the name."""


@dataclass(frozen=True)
class Slot:
    name: str
    type: str
    parameter: str
    """The body deduces its inputs' pointer types: MLX passes small arrays as `constant`."""


@dataclass(frozen=True)
class _Int:
    """An entry of the packed integers: its name in the kernel, and what the host puts there."""

    name: str
    value: Node
    type: str = "long"
    is_list: bool = False

    def declaration(self, at: int, fixed: Sequence[Node]) -> str:
        if self.value in fixed:
            known = f"fixed_or<{fixed.index(self.value)}, FIXED...>(ints[{at}])"
            return f"const {self.type} {self.name} = {known};"
        if self.is_list:
            return f"const Ints {self.name} = ints + ints[{at}];"
        return f"const {self.type} {self.name} = ints[{at}];"


def print_kernel(
    name: str,
    kernel: Kernel,
    variables: Sequence[str],
    primitives: Primitives,
    helpers: Collection[str],
    params: Sequence[Param],
) -> KernelText:
    identifiers = Identifiers([*RESERVED, *helpers], MACROS)
    types = [identifiers.get(("dtype", variable), variable) for variable in variables]
    arguments = Arguments(kernel, identifiers)
    printer = MetalPrinter(kernel, arguments, primitives)
    ints, lines = _packed_ints(printer), printer.body()
    values = [packed.value for packed in ints]
    constants = worth_fixing(kernel, [own.value for own in ints if not own.is_list], params)
    unpacking = [own.declaration(at, [*constants]) for at, own in enumerate(ints)]
    floats = (arguments.bound[param] for param in arguments.floats)
    unpacking += [f"const float {own} = floats[{at}];" for at, own in enumerate(floats)]

    slots, shared = _slots(printer), _shared_words(printer)
    head = {"name": name, "types": types, "slots": slots, "shared": shared}
    unit = "threadgroup" if kernel.stage.contraction else "team"
    summary = kernel_summary(kernel, unit, "`{}`".format)
    code = text.render(
        "metal/kernel.metal.jinja",
        summary=summary,
        deduced=[slot.parameter for slot in slots if "*" not in slot.parameter],
        unpacking=unpacking,
        has_constants=bool(constants),
        body=lines,
        **head,
    )
    entry = text.render("metal/entry.metal.jinja", **head)
    content = (*summary, *slots, *unpacking, *lines)
    return KernelText(
        name,
        kernel,
        code,
        entry,
        arguments,
        values,
        [*constants.values()],
        printer.reductions,
        printer.structs,
        frozenset((*printer.helpers, *printer.free, *["fixed_or"] * bool(constants))),
        shared,
        content,
    )


def _shared_words(printer: MetalPrinter) -> int:
    """The 64-bit words of threadgroup memory that it needs."""
    if tiles := printer.kernel.stage.contraction:
        return 0 if tiles.is_by_vectors else SHARED_WORDS
    if printer.kernel.stage.family == "sort":
        return TILE_COLUMNS + TILE_COLUMNS // 4
    values = (len(node.args) for node in printer.kernel.nodes if node.op == "tuple")
    return _SIMD_GROUPS * max(values, default=bool(printer.reductions))


def _slots(printer: MetalPrinter) -> list[Slot]:
    arguments, slots = printer.arguments, []
    for buffer in arguments.inputs:
        deduced = printer.identifiers.get(buffer, buffer.name.title().replace("_", "") + "Ptr")
        type = f"device const {printer.type(buffer.dtype)}"
        slots.append(Slot(arguments.pointer(buffer.name), type, deduced))
    slots += [Slot("ints", "constant long", "Ints"), Slot("floats", "constant float", "Floats")]
    for buffer in arguments.outputs:
        type = f"device {printer.type(buffer.dtype)}"
        parameter = "Target" if sets_per_item(printer.kernel) else f"{type}*"
        slots.append(Slot(arguments.pointer(buffer.name), type, parameter))
    return slots


def sets_per_item(kernel: Kernel) -> int:
    """Of a kernel that only sets elements of one buffer, whose pointer a host may then replace."""
    writes = kernel.stage.writes
    kinds = {(write.buffer, write.kind) for write in writes}
    is_only_setting = kinds == {(writes[0].buffer, "set")} and kernel.stage.family == "pointwise"
    return len(writes) * (is_only_setting and writes[0].buffer not in kernel.plan.stretchable)


def _packed_ints(printer: MetalPrinter) -> list[_Int]:
    arguments, kernel = printer.arguments, printer.kernel
    values = ["lanes"] * (not kernel.stage.contraction) + ["tiles"] * kernel.stage.is_tiled
    ints = [_Int(name, launch_value(name)) for name in values]
    ints += [_Int(name, node) for name, node in arguments.extents.items()]
    for node in (*arguments.sizes, *arguments.ints):
        ints.append(_Int(arguments.bound[node], node, is_list=node.type == LIST))
    for flag in arguments.flags:
        printer.scope[flag] = Code(arguments.identifiers.get(flag, flag_hint(flag)))
        ints.append(_Int(printer.scope[flag].text, flag, "bool"))
    for buffer in arguments.outputs:
        if buffer in kernel.plan.stretchable:
            stretched = make("stretched", (), BOOL, name=buffer.like)
            ints.append(_Int(printer.stretched(buffer.like), stretched, "bool"))
    for group in arguments.groups:
        ints.append(_Int(arguments.axes(group), make("axes", (), INDEX, name=group), is_list=True))
    for node in kernel.nodes:
        if node.op in ("stride", "offset"):
            axis = node.value if node.op == "stride" else node.value[0]
            stride = make("stride", (), INDEX, name=node.name, value=axis)
            ints.append(_Int(printer.stride(node.name, axis), stride, is_list=node.op == "offset"))
    return list(dict.fromkeys(ints))
