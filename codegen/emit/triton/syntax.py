"""Triton's spelling of each node."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nuvecgen.codegen.emit import code as syntax
from nuvecgen.codegen.emit import combiners
from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.body import Body
from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.combiners import Spelled
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.emit.identifiers import Identifiers, ascii_name
from nuvecgen.codegen.emit.snippets import declaring
from nuvecgen.codegen.emit.text import WIDTH
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.combiner import Combiner
from nuvecgen.codegen.graph.combiner import operands as operands_of
from nuvecgen.codegen.graph.dtypes import BOOL, DTYPES, EIGHT_BIT_FLOATS, INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.graph.primitive import Primitives, primitive_at
from nuvecgen.codegen.schedule.kernel import (
    COL,
    DEPTH,
    DEPTH_T,
    FEATURE,
    FEATURE_T,
    ROW,
    Kernel,
    sure_axes,
)
from nuvecgen.codegen.schedule.pairing import PAIR

_DTYPES = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_TILE_SIZES = {COL: "COLS", DEPTH: "DEPTH", DEPTH_T: "DEPTH"}
_TAKES_LITERALS = ("tl.maximum(", "tl.minimum(")


@dataclass(frozen=True)
class Floats:
    compute: str
    eight_bit: tuple[str, ...]
    """The type variables that may be 8-bit floats, which convert through helpers."""


class TritonBody(Body):
    """Literals, sizes and Python conditionals are weak: they have no dtype of their own. They are
    given one only where no tensor stands beside them."""

    margin, indent, end = len("     = "), 4, ""

    def __init__(
        self, kernel: Kernel, arguments: Arguments, primitives: Primitives, floats: Floats
    ) -> None:
        super().__init__(kernel, arguments, primitives)
        self.compute, self.eight_bit = floats.compute, floats.eight_bit
        self.precise = "PRECISE"
        self.dtypes: dict[str, str] = {}
        """How to spell the type variables that no parameter holds."""
        self.combiners: dict[str, Spelled] = {}
        for node, name in arguments.bound.items():
            self.scope[node] = Code(name, is_weak=node.type == INDEX)

    def dtype(self, name: str) -> str:
        if name == REAL.name:
            return self.compute
        if name in DTYPES:
            return f"tl.{_DTYPES.get(name, name)}"
        return self.dtypes.get(name) or self.identifiers.get(("dtype", name), name)

    def strong(self, node: Node, code: Code) -> Code:
        if node.op == "const":
            return Code(f"tl.full((), {literal(node.value)}, {self.dtype(node.type.name)})")
        if code.is_weak or node.is_static:
            return Code(f"tl.cast({code.text}, {self.dtype(node.type.name)})")
        return code

    def address(self, buffer: str, offset: Node, code: Code) -> Code:
        pointer = Code(self.arguments.pointer(buffer))
        if build.is_const(offset, 0):
            return pointer
        return Code(f"{pointer.text} + {code.at(Binding.SUM)}", Binding.SUM)

    def spell(self, node: Node, operands: list[Code]) -> Code:
        texts = [operand.text for operand in operands]
        match node.op:
            case "const":
                return replace(syntax.number(literal(node.value)), is_weak=True)
            case "index":
                return Code(node.name)
            case "covered":
                return Code("covered")
            case "inside":
                return Code(f"{node.name}_inside")
            case "given":
                return Code(
                    f"{self.arguments.pointer(node.name)} is not None", Binding.COMPARISON, "is not"
                )
            case "stride":
                return Code(f"{self.arguments.strides(node.name)}[{node.value}]", is_weak=True)
            case "offset":
                axis, group = node.value
                position = self.strong(node.args[0], operands[0]).text
                strides = f"{self.arguments.strides(node.name)}[{axis}]"
                return Code(f"_offset({position}, {self.arguments.axes(group)}, {strides})")
            case "quotient" | "remainder":
                symbol = "//" if node.op == "quotient" else "%"
                is_weak = all(operand.is_weak for operand in operands)
                return replace(syntax.binary(operands[0], symbol, operands[1]), is_weak=is_weak)
            case "pick" if lists.is_own_entry(node):
                return Code(f"{texts[0]}[{texts[1]}]", is_weak=True)
            case "pick":
                return Code(f"_entry_at({', '.join(texts)})")
            case "search":
                address = self.address(node.name, node.args[0], operands[0]).text
                return Code(f"_count_before({', '.join([address, *texts[1:]])})")
            case "limit":
                end = "min" if node.name == "lowest" else "max"
                dtype = self.dtype(node.type.name)
                return Code(f"tl.full((), {dtype}.get_int_{end}_value(), {dtype})")
            case "load":
                return self._load(node, *operands)
            case "and" | "or" | "not":
                return self._logic(node, operands)
            case "where":
                return self._where(node, *operands)
            case "convert":
                return self._convert(node.args[0], operands[0], node.type)
            case "round" if node.value:
                value, dtype = self.strong(node.args[0], operands[0]).text, self.dtype(node.name)
                return Code(f"_toward_zero({value}, {dtype}, {self.compute})")
            case "round":
                value = self.narrowed(self.strong(node.args[0], operands[0]), node.name).text
                return self._widened(value, node.name)
            case "bitcast":
                return self._bitcast(node, self.strong(node.args[0], operands[0]))
            case "part":
                return Code(f"{texts[0]}[{node.value}].to({self.compute})")
            case "pair":
                parts = map(self.strong, node.args, operands)
                return Code(f"({', '.join(part.text for part in parts)})")
            case "thinned":
                is_fixed = node.name == COL and self.kernel.stage.contraction
                start, count = "first_col" if is_fixed else "start", _TILE_SIZES[node.name]
                firsts = f"_thinned({count}, {texts[0]}, {int(node.name != DEPTH_T)})"
                return Code(f"{start} + {firsts}", Binding.SUM)
            case "repeated":
                return Code(f"_repeated({', '.join(texts)}, {int(node.name != DEPTH_T)})")
            case "settled":
                return operands[0]
            case "dot":
                return self._dot(node, operands[:2], texts[2])
            case "rough":
                return Code(f"tl.{node.name}({texts[0]}, 1, keep_dims=True)")
            case "reduce":
                return self._reduce(node, texts[0])
            case "equal" if node.args[0] is build.index(COL) and node.args[1].dims == {ROW}:
                return Code(f"_is_column({texts[0]}, {texts[1]}, {self.arguments.cols})")
        return self._primitive(node, operands)

    def declare(self, name: str, node: Node, code: Code) -> Code:
        is_choice = node.op == "where" and node.args[0].is_static
        is_nested = bool(self.unsettled(self.need.get(node, ())))
        if is_choice and self.margin + self.indent * is_nested + len(name + code.text) > WIDTH:
            condition = self.scope[node.args[0]].text
            chosen, other = (self._side(side, self.scope[side]).text for side in node.args[1:])
            lines = (f"if {condition}:", f"    {name} = {chosen}", "else:", f"    {name} = {other}")
            self.add(*lines, when=self.need.get(node, ()))
        else:
            self.add(f"{name} = {code.text}", when=self.need.get(node, ()))
        return Code(name, is_weak=code.is_weak)

    def conditional(self, condition: str, lines: list[str]) -> list[str]:
        return [f"if {condition}:", *(f"    {line}" for line in lines)]

    def loop(self, totals: Mapping[Node, Code], counter: str, lines: list[str]) -> None:
        for fold, total in totals.items():
            start = build.const(lists.FOLDS[fold.name][1], fold.type)
            self.add(
                f"{total.text} = {self.strong(start, total).text}", when=self.need.get(fold, ())
            )
        self.add(
            f"for {counter} in tl.static_range({self.scope[fold.args[1]].text}):",
            *(f"    {line}" for line in lines),
            when=self.need.get(fold, ()),
        )

    def accumulate(self, name: str, node: Node) -> Code:
        need = self.need.get(node, ())
        with self.opened(node.over, need) as lines:
            self.add(f"{name} = {self._dot(node, [*map(self.code, node.args[:2])], name).text}")
        indices = {
            axis: f"{axis} = first_feature + tl.arange(0, FEATURES)[{shape}].to(tl.int64)"
            for axis, shape in ((FEATURE, "None, :"), (FEATURE_T, ":, None"))
        }
        self.add(
            f"{name} = tl.zeros((ROWS, DEPTH), {self.compute})",
            f"for first_feature in range(0, {self.scope[node.args[2]].text}, FEATURES):",
            *(f"    {line}" for line in declaring(lines, indices)),
            when=need,
        )
        return Code(name)

    def _dot(self, node: Node, operands: list[Code], total: str) -> Code:
        left, right = (code.text for code in map(self.strong, node.args, operands))
        options = "" if node.value else ", bounded=False"
        return Code(f"_dot({left}, {right}, {total}, OPERAND, PRECISION{options})")

    def combiner(self, combiner: Combiner) -> str:
        """The name of the function that joins two of a scan's values."""

        def operand(leaf: Node) -> str:
            return leaf.name + str(leaf.value) * (len(combiner.bodies) > 1)

        def printer(kernel: Kernel) -> TritonBody:
            earlier, later = operands_of(combiner.types)
            dtypes = {leaf.type.name: f"{operand(leaf)}.dtype" for leaf in earlier}
            identifiers = Identifiers(["tl", *map(operand, (*earlier, *later))])
            floats = Floats(dtypes.get(REAL.name, "tl.float32"), ())
            body = TritonBody(kernel, Arguments(kernel, identifiers), self.primitives, floats)
            body.precise, body.dtypes = "True", dtypes
            return body

        name = f"_{combiners.function_name(combiner)}"
        spelled = combiners.spell(combiner, self.kernel, printer, operand)
        results = [
            Code(f"tl.cast({code.text}, {own}.dtype)") if code.is_weak else code
            for code, own in zip(spelled.results, spelled.parameters, strict=False)
        ]
        self.combiners[name] = replace(spelled, results=results)
        return name

    def _load(self, node: Node, offset: Code, mask: Code) -> Code:
        axes = node.args[1].dims.intersection((ROW, *_TILE_SIZES, FEATURE, FEATURE_T))
        address = self.address(node.name, node.args[0], offset).text
        if axes and axes.isdisjoint(sure_axes(node.args[0])):
            # Triton refuses a tile of masks for a single address.
            offset = Code(f"tl.where({mask.text}, {self.strong(node.args[0], offset).text}, 0)")
            address = f"{self.arguments.pointer(node.name)} + {offset.text}"
        mask = self.strong(node.args[1], mask) if node.args[1] is build.FALSE else mask
        masked = "" if node.args[1] is build.TRUE else f", {mask.text}"
        if node.type == PAIR:
            return Code(f"_load_pair({self.arguments.pointer(node.name)}, {offset.text}{masked})")
        buffer = self.kernel.plan.buffers[node.name]
        is_narrow = node.type == REAL and (buffer.dtype != REAL.name or buffer.multiplies)
        # An operand that is multiplied as it was stored shows `_dot` so by its dtype.
        is_narrow = is_narrow and (not node.value or self.may_be_eight_bit(buffer.dtype))
        load = f"tl.load({address}{masked}{', other=0.0' * bool(node.value)})"
        if self.kernel.is_bulk(node.name, node.args[0]):
            load = f"_load({self.arguments.pointer(node.name)}, {offset.text}{masked}, span)"
        return self._widened(load, buffer.dtype) if is_narrow else Code(load)

    def may_be_eight_bit(self, dtype: str) -> bool:
        return dtype in (*EIGHT_BIT_FLOATS, *self.eight_bit)

    def narrowed(self, code: Code, dtype: str) -> Code:
        if self.may_be_eight_bit(dtype):
            return Code(f"_narrowed({code.text}, {self.dtype(dtype)})")
        return Code(f"{code.at(Binding.ATOM)}.to({self.dtype(dtype)})")

    def _widened(self, value: str, dtype: str) -> Code:
        if self.may_be_eight_bit(dtype):
            return Code(f"_widened({value}, {self.compute})")
        return Code(f"{value}.to({self.compute})")

    def _bitcast(self, node: Node, code: Code) -> Code:
        code = self.narrowed(code, node.value) if node.args[0].type == REAL else code
        value = f"{code.at(Binding.ATOM)}.to({self.dtype(node.name)}, bitcast=True)"
        return self._widened(value, node.name) if node.type == REAL else Code(value)

    def _logic(self, node: Node, operands: list[Code]) -> Code:
        if node.op == "not" and operands[0].operator == "is not":
            return Code(operands[0].text.replace(" is not ", " is "), Binding.COMPARISON)
        if node.op == "not":
            return syntax.unary("not " if node.is_static else "~", operands[0])
        if node.is_static:
            return syntax.binary(operands[0], node.op, operands[1])
        left, right = map(self.strong, node.args, operands)
        is_scalar = [not arg.dims and not arg.is_static for arg in node.args]
        if any(is_scalar) and node.dims:
            # The stock interpreter broadcasts a scalar comparison in its operands' dtype.
            scalar, tile = (left, right) if is_scalar[0] else (right, left)
            sides = f"{tile.text}, False" if node.op == "and" else f"True, {tile.text}"
            return Code(f"tl.where({scalar.text}, {sides})")
        return syntax.binary(left, "&" if node.op == "and" else "|", right)

    def _side(self, node: Node, code: Code) -> Code:
        """Assigned on its own, a literal becomes float32 or int32."""
        if node.op == "convert" or (node.op == "const" and not self._is_exact(node)):
            return self.strong(node, code)
        return code

    def _where(self, node: Node, condition: Code, chosen: Code, other: Code) -> Code:
        if node.args[0].is_static or (chosen.is_weak and other.is_weak):
            chosen, other = map(self._side, node.args[1:], (chosen, other))
        if node.args[0].is_static:
            choice = syntax.python_choice(condition, chosen, other)
            return replace(choice, is_weak=chosen.is_weak or other.is_weak)
        text = f"tl.where({condition.text}, {chosen.text}, {other.text})"
        return Code(text, is_weak=chosen.is_weak and other.is_weak)

    def _convert(self, operand: Node, code: Code, type: Type) -> Code:
        if operand.type == REAL:
            return Code(f"_to_integer({self.strong(operand, code).text}, {self.dtype(type.name)})")
        if type == REAL and code.is_weak:
            return code
        return Code(f"{self.strong(operand, code).at(Binding.ATOM)}.to({self.dtype(type.name)})")

    def _reduce(self, node: Node, operand: str) -> Code:
        primitive, axis = self.primitives[node.name], "0" if node.over == (ROW,) else "1"
        if self.scope[node.args[0]].is_weak:
            operand = f"{operand}.to({self.dtype(node.type.name)})"
        if "triton" in primitive.spellings:
            holes = {"x": Code(operand), "axis": Code(axis)}
            return syntax.fill(primitive.spelling("triton", node.type.kind), holes)
        combine = self.primitives[primitive.combine]
        name = f"_{ascii_name(node.name)}_of_{node.type.kind}s"
        holes = dict(zip(combine.operands, map(Code, "ab"), strict=True))
        joined = syntax.fill(combine.spelling("triton", node.type.kind), holes)
        self.combiners[name] = Spelled(["a", "b"], [], [joined])
        return Code(f"tl.reduce({operand}, {axis}, {name}, keep_dims=True)")

    def _primitive(self, node: Node, operands: list[Code]) -> Code:
        primitive = primitive_at(node, self.primitives)
        spelling = primitive.spelling("triton", node.args[0].type.kind)
        is_arithmetic = syntax.is_operator(spelling) and node.type != BOOL
        takes_exact = syntax.is_operator(spelling) or spelling.startswith(_TAKES_LITERALS)
        if all(
            code.is_weak or arg.is_static for arg, code in zip(node.args, operands, strict=True)
        ):
            tensor = next((at for at, arg in enumerate(node.args) if arg.op != "const"), 0)
            operands[tensor] = self.strong(node.args[tensor], operands[tensor])
        for at, arg in enumerate(node.args):
            is_fit = is_arithmetic or (takes_exact and (arg.op != "const" or self._is_exact(arg)))
            if (operands[at].is_weak and not is_fit) or arg.is_static:
                operands[at] = self.strong(arg, operands[at])
        holes = dict(zip(primitive.operands, operands, strict=False))
        return syntax.fill(spelling, holes | {"precise": Code(self.precise)})

    def _is_exact(self, const: Node) -> bool:
        if const.type != REAL:
            return const.type == INDEX and abs(const.value) < 2**31
        if self.compute == "tl.float32" and 1e-37 < abs(const.value) < 1e38:
            return True
        with np.errstate(over="ignore"):
            return math.isnan(const.value) or float(np.float32(const.value)) == const.value
