"""Metal's spelling of each node."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nuvecgen.codegen.emit import code as syntax
from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.combiners import Spelled
from nuvecgen.codegen.emit.metal import positions
from nuvecgen.codegen.emit.printer import Printer
from nuvecgen.codegen.emit.snippets import words
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, REAL, variable_in
from nuvecgen.codegen.graph.node import Node, dim_name
from nuvecgen.codegen.graph.primitive import Primitives, primitive_at
from nuvecgen.codegen.kernel.axes import COL
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.thread_shapes import shape_of

TYPES = {
    "bool": "bool",
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float8_e4m3fn": "Float8<3>",
    "float8_e5m2": "Float8<2>",
    "float16": "half",
    "bfloat16": "bfloat",
    "float32": "float",
    # Kernels see pairs of floats.
    "complex64": "float",
}


@dataclass(frozen=True)
class Reduction:
    """The struct that tells `team_reduce` how to join two values."""

    name: str
    type: str
    join: str
    simd: str


@dataclass(frozen=True)
class Struct:
    """The values that a scan joins, and how."""

    name: str
    variables: list[str]
    types: list[str]
    join: Spelled


class MetalSyntax(Printer):
    margin, indent = len("  const float  = ;"), "  "

    def __init__(self, kernel: Kernel, arguments: Arguments, primitives: Primitives) -> None:
        super().__init__(kernel, arguments, primitives)
        self.reductions: dict[str, Reduction] = {}
        self.structs: dict[str, Struct] = {}
        self.helpers: set[str] = set()
        self.tuples: dict[str, str] = {}
        """The struct of each type of tuple."""
        self.scope |= {node: Code(name) for node, name in arguments.bound.items()}

    def type(self, name: str) -> str:
        if name == REAL.name:
            return "float"
        if name in self.tuples:
            return self.tuples[name]
        name = variable_in(name)
        self.helpers |= words(TYPES.get(name, ""))
        return TYPES.get(name) or self.identifiers.get(("dtype", name), name)

    def call(self, helper: str, *arguments: str, template: str = "") -> Code:
        """A helper is in the file because some kernel uses it."""
        self.helpers.add(helper)
        return Code(f"{helper}{f'<{template}>' if template else ''}({', '.join(arguments)})")

    def from_spelling(self, spelling: str, holes: Mapping[str, Code]) -> Code:
        self.helpers |= words(spelling)
        return syntax.fill(spelling, holes)

    def stretched(self, name: str) -> str:
        return self.identifiers.get(("stretched", name), f"{name}_is_stretched")

    def stride(self, buffer: str, axis: int) -> str:
        dim = self.kernel.plan.buffers[buffer].dims[axis]
        plural = "s" if dim in self.kernel.plan.groups else ""
        label = dim_name(dim).lower()
        return self.identifiers.get(("stride", buffer, axis), f"{buffer}_{label}_stride{plural}")

    def spell(self, node: Node, operands: list[Code]) -> Code:
        type, texts = self.type(node.type.name), [operand.text for operand in operands]
        match node.op:
            case "const":
                return _literal(node, type)
            case "spread":
                return Code(f"{type}({texts[0]})")
            case "index":
                return Code(self.use(node.name))
            case "builtin" if node.type == BOOL:
                return Code(self.filled("$team.lane == 0"), Binding.COMPARISON)
            case "builtin":
                return Code(self.use(node.name))
            case "element" if operands[1:]:
                return Code(f"{texts[0]}[i & -{operands[1].at(Binding.ATOM)}]")
            case "item" | "element":
                return Code(f"{texts[0]}[{node.name if node.op == 'element' else 'i'}]")
            case "address":
                pointer = Code(self.arguments.pointer(node.name))
                return syntax.binary(
                    pointer, "+", Code(operands[0].at(Binding.PRODUCT), Binding.PRODUCT)
                )
            case "before":
                return Code(
                    self.filled(f"$at < $ahead($first_depth, {texts[0]})"), Binding.COMPARISON
                )
            case "distance":
                return Code(
                    self.filled(
                        f"float($first_depth - {operands[0].at(Binding.PRODUCT)}) + float($at)"
                    ),
                    Binding.SUM,
                )
            case "gcd" | "run_length":
                return self.call("common_run" if node.op == "gcd" else node.op, *texts)
            case "run" if node.value:
                own = positions.place(shape_of(self.kernel.stage), "0")
                first = self.filled(f"$first_{node.value} + {own}")
                place = f"{self.arguments.pointer(node.name)}, {texts[0]}"
                return Code(f"{place}, {first}, {texts[2]}, {texts[1]}")
            case "line":
                return Code(", ".join(operand.text for operand in operands))
            case "run":
                place = f"{self.arguments.pointer(node.name)}, {operands[0].text}"
                return Code(f"{place}, {self.use('span')}, {operands[1].text}")
            case "tuple":
                return Code(f"{type}{{{', '.join(operand.text for operand in operands)}}}")
            case "field":
                return Code(f"{operands[0].text}.v{node.value}")
            case "join":
                return Code(f"{self.reduction(node)}::join({operands[0].text}, {operands[1].text})")
            case "inside":
                return Code(self.use(f"{node.name}_inside"))
            case "stride":
                return Code(self.stride(node.name, node.value))
            case "sole_stride":
                return self.call("sole_stride", self.stride(node.name, node.value))
            case "offset":
                axis, group = node.value
                sizes, strides = self.arguments.axes(group), self.stride(node.name, axis)
                return self.call("strided_offset", *texts, sizes, strides)
            case "quotient" | "remainder":
                return self.call(f"index_{node.op}", *texts)
            case "pick" if lists.is_own_entry(node):
                return Code(f"{operands[0].text}[1 + {operands[1].text}]")
            case "pick":
                return self.call("entry_at", *texts)
            case "search":
                return self.call("count_before", self.arguments.pointer(node.name), *texts)
            case "settled":
                return operands[0]
            case "limit":
                return Code(
                    f"numeric_limits<{type}>::{'min' if node.name == 'lowest' else 'max'}()"
                )
            case "load":
                return self._load(node, type, operands)
            case "and" | "or":
                return syntax.binary(operands[0], "&&" if node.op == "and" else "||", operands[1])
            case "not":
                return syntax.unary("!", operands[0])
            case "where":
                return choice(*operands)
            case "convert" if node.args[0].type == REAL:
                return self.call("to_integer", *texts, template=type)
            case "convert":
                return Code(f"{type}({operands[0].text})")
            case "round" if node.value:
                return self.call("toward_zero", *texts, template=self.type(node.name))
            case "bitcast":
                source, target = self.type(node.value), self.type(node.name)
                is_typed = node.args[0].type != REAL and not _is_plain(node.args[0])
                bits = operands[0].text if is_typed else f"{source}({operands[0].text})"
                value = self.call("same_bits", bits, template=target).text
                return Code(f"float({value})" if node.type == REAL else value)
            case "round":
                return Code(f"float({self.type(node.name)}({operands[0].text}))")
            case "reduce" if self.kernel.stage.contraction:
                lanes, kind = shape_of(self.kernel.stage).lanes, self.reduction(node)
                if lanes == 4:
                    return self.call("row_reduce", *texts, template=kind)
                return Code(f"{kind}::simd({texts[0]})") if lanes > 1 else operands[0]
            case "reduce":
                team = self.filled("$team, shared")
                return self.call("team_reduce", *texts, team, template=self.reduction(node))
        return self._primitive(node, type, operands)

    def declare(self, name: str, node: Node, code: Code) -> Code:
        type = self.type(node.type.name)
        need = self.kernel.need.get(node, ())
        if node.op == "run" and node.value:
            shape = shape_of(self.kernel.stage)
            spacing = "2, 8" if shape.lanes == 4 else "1, 1"
            self.add(f"{type} {name}[{shape.length(node.value)}];")
            self.add(
                f"{self.call('load_line', name, code.text, template=spacing).text};", when=need
            )
            return Code(name)
        if node.op == "run":
            self.add(f"{type} {name}[ITEMS];")
            self.add(f"{self.call('load_items', name, code.text).text};", when=need)
            return Code(name)
        # Arithmetic that a thread does once per row need not ask whether its result is wanted.
        if node.op not in ("load", "reduce", "convert") and COL not in node.dims:
            outputs = [build.given(buffer.name) for buffer in self.arguments.outputs]
            need = tuple(term for term in need if term not in outputs)
        if condition := self.condition(need):
            code = choice(condition, code, _literal(build.const(0, node.type), type))
        self.add(f"const {type} {name} = {code.text};")
        return Code(name)

    def _load(self, node: Node, type: str, operands: list[Code]) -> Code:
        offset, mask = operands
        value = Code(f"{type}({self.arguments.pointer(node.name)}[{offset.text}])")
        zero = _literal(build.const(0, node.type), type)
        return value if node.args[1] is build.TRUE else choice(mask, value, zero)

    def _primitive(self, node: Node, type: str, operands: list[Code]) -> Code:
        primitive = primitive_at(node, self.primitives)
        spelling = primitive.spelling("metal", node.args[0].type.kind)
        if not syntax.is_operator(spelling):
            # A call needs the exact type, where an operator would convert a plain int.
            operands = [
                Code(f"long({code.text})") if arg.type == INDEX and _is_plain(arg) else code
                for arg, code in zip(node.args, operands, strict=True)
            ]
        elif node.type == INDEX and all(map(_is_plain, node.args)):
            operands = [Code(f"long({operands[0].text})"), *operands[1:]]
        code = self.from_spelling(spelling, dict(zip(primitive.operands, operands, strict=False)))
        # C++ widens small integers before it computes, and ours wrap.
        is_widened = node.type.kind == "int" and node.type != INDEX and syntax.is_operator(spelling)
        return Code(f"{type}({code.text})") if is_widened else code

    def reduction(self, node: Node) -> str:
        primitive, kind = self.primitives[node.name], node.type.kind
        name = node.name.title() if kind == "float" else f"Integer{node.name.title()}"
        combine = self.primitives[primitive.combine]
        holes = dict(zip(combine.operands, map(Code, "ab"), strict=True))
        join = self.from_spelling(combine.spelling("metal", kind), holes).text
        simd = primitive.spellings.get("metal", {}).get(kind, f"butterfly<{name}>({{x}}, 32)")
        simd = self.from_spelling(simd, {"x": Code("x")}).text
        self.reductions[name] = Reduction(name, kind, join, simd)
        return name


def choice(condition: Code, chosen: Code, other: Code) -> Code:
    parts = (code.at(Binding.LOGIC) for code in (condition, chosen, other))
    return Code("{} ? {} : {}".format(*parts), Binding.CHOICE)


def _is_plain(node: Node) -> bool:
    """Whether its text has the type `int`."""
    return node.op == "const" or (node.op == "where" and all(map(_is_plain, node.args[1:])))


def _literal(node: Node, type: str) -> Code:
    value = node.value
    if node.type.kind == "bool":
        return Code(str(value).lower())
    if node.type == INDEX and (power := syntax.long_power(value, "1l << {}")):
        return Code(power, Binding.LOGIC)
    if node.type == INDEX:
        return (
            syntax.number(str(value)) if value > -(2**63) else Code("numeric_limits<long>::min()")
        )
    if node.type != REAL:
        return Code(f"{type}({value})")
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isnan(value):
        return Code("NAN")
    if math.isinf(single):
        return syntax.number("-INFINITY" if value < 0 else "INFINITY")
    return syntax.number(f"{float(np.format_float_scientific(single, unique=True))!r}f")
