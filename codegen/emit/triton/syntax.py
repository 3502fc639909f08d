"""Triton's spelling of each node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nuvecgen.codegen.emit import code as syntax
from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.combiners import Spelled
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.emit.identifiers import ascii_name
from nuvecgen.codegen.emit.printer import Printer
from nuvecgen.codegen.emit.text import WIDTH
from nuvecgen.codegen.emit.triton.choices import Step, choice_steps, is_choice, sum_steps
from nuvecgen.codegen.emit.triton.products import byte_dots, has_short_blocks, paddable
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.conditions import Need
from nuvecgen.codegen.graph.dtypes import BOOL, DTYPES, EIGHT_BIT_FLOATS, INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.graph.primitive import Primitives, primitive_at
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, IS_FULL, ROW, TILE_AXES, sure_axes
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.pairing import PAIR

COMPUTE = "COMPUTE"

_DTYPES = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_TILE_SIZES = {COL: "COLS", DEPTH: "DEPTH", DEPTH_T: "DEPTH"}
_TAKES_LITERALS = ("tl.maximum(", "tl.minimum(")


@dataclass(frozen=True)
class Floats:
    compute: str
    eight_bit: tuple[str, ...]
    """The type variables that may be 8-bit floats, which convert through helpers."""


class TritonSyntax(Printer):
    """Literals, sizes and Python conditionals are weak: they have no dtype of their own. They are
    given one only where no tensor stands beside them."""

    margin, indent = len("     = "), "    "

    def __init__(
        self, kernel: Kernel, arguments: Arguments, primitives: Primitives, floats: Floats
    ) -> None:
        super().__init__(kernel, arguments, primitives)
        self.floats = floats
        self.precise = "PRECISE"
        self.dtypes: dict[str, str] = {}
        """How to spell the type variables that no parameter holds."""
        self.dtype_parameters: dict[str, str] = {}
        """The constexprs that hold the others, and the type variable of each."""
        self.combiners: dict[str, Spelled] = {}
        self._holders: dict[str, list[Need]] = {}
        """When each of the values with a name is needed."""
        self.left_operands = {node.args[0] for node in kernel.nodes if node.op == "dot"}
        self.paddable = paddable(kernel)
        self.padded: dict[str, Node] = {}
        """The constexpr that says along which axis an operand is padded, and that operand."""
        self.whole_sums = {dot.args[2] for dot in byte_dots(kernel, "int")}
        """The sums that are integers, where their tiles are multiplied as int8."""
        for node, name in arguments.bound.items():
            self.scope[node] = Code(name, is_weak=node.type == INDEX)

    @property
    def compute(self) -> str:
        if self.floats.compute == COMPUTE:
            self.dtype_parameters[COMPUTE] = REAL.name
        return self.floats.compute

    def dtype(self, name: str) -> str:
        if name == REAL.name:
            return self.compute
        if name in DTYPES:
            return f"tl.{_DTYPES.get(name, name)}"
        if name not in self.dtypes:
            self.dtype_parameters[self.identifiers.get(("dtype", name), name)] = name
        return self.dtypes.get(name) or self.identifiers.get(("dtype", name), name)

    def strong(self, node: Node, code: Code) -> Code:
        if node.op == "const":
            value = syntax.long_power(node.value, "2**{}") or literal(node.value)
            return Code(f"tl.full((), {value}, {self.dtype(node.type.name)})")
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
                return Code(self.use(node.name))
            case "spread":
                width = "COLS" if COL in node.into else "1"
                return Code(f"_tile({texts[0]}, {self.dtype(node.type.name)}, ROWS, {width})")
            case "covered":
                return Code(self.use("covered"))
            case "inside":
                return Code(self.use(f"{node.name}_inside"))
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
            case "strided":
                return Code(f"_at({self.arguments.strides(node.name)}, ({', '.join(texts)}))")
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
                start, count = (
                    self.use(f"first_{node.name.removesuffix('_t')}"),
                    _TILE_SIZES[node.name],
                )
                firsts = f"_thinned({count}, {texts[0]}, {int(node.name != DEPTH_T)})"
                return Code(f"{start} + {firsts}", Binding.SUM)
            case "repeated":
                return Code(f"_repeated({', '.join(texts)}, {int(node.name != DEPTH_T)})")
            case "run_sum":
                value = self.strong(node.args[0], operands[0]).text
                return Code(f"_run_sums({value}, {texts[1]}, {self.use('DEPTH')})")
            case "settled" if node.args[0] in self.whole_sums:
                return Code(f"{texts[0]}.to({self.compute})")
            case "settled":
                return operands[0]
            case "dot":
                return self._dot(node, operands)
            case "before":
                return Code(self.filled(f"_before($first_depth, {texts[0]}, $DEPTH)"))
            case "distance":
                return Code(
                    self.filled(f"_distance($first_depth, {texts[0]}, $DEPTH, {self.compute})")
                )
            case "rows_again":
                return Code(f"_rows_again({texts[0]}, ROWS)")
            case "rough":
                return Code(f"tl.{node.name}({texts[0]}, 1, keep_dims=True)")
            case "reduce":
                return self._reduce(node, texts[0])
            case "equal" if node.args[0] is build.index(COL) and node.args[1].dims == {ROW}:
                return Code(f"_is_column({texts[0]}, {texts[1]}, {self.arguments.cols})")
        return self._primitive(node, operands)

    def declare(self, name: str, node: Node, code: Code) -> Code:
        lines, widening = [f"{name} = {code.text}"], f".to({self.floats.compute})"
        if node.op == "load" and len(code.text) > self.room(node, len(name)) + 2:
            load = code.text.removesuffix(widening)
            lines = [f"{name} = {load}", f"{name} = {name}{widening}"][: 1 + (load != code.text)]
        self.add(*lines, when=self.kernel.need.get(node, ()))
        return Code(name, is_weak=code.is_weak)

    def local(self, node: Node) -> str:
        """Values on opposite sides of a static condition never meet, so they can share a name."""
        need, taken = self.kernel.need.get(node, ()), {*self.identifiers.locals.taken}
        opposites = {*map(build.negation, need)}

        def is_idle(name: str) -> bool:
            holders = [()] if self.identifiers.is_lasting(name) else self._holders.get(name, [()])
            return all(not opposites.isdisjoint(other) for other in holders)

        name = self.identifiers.local(self.hints.of(node, self.scope), is_idle)
        self._holders[name] = [*(self._holders[name] if name in taken else ()), need]
        return name

    def variable(self, state: Node) -> str:
        self._holders.pop(name := super().variable(state), None)
        return name

    def operands(self, node: Node) -> Sequence[Node]:
        return [step.value for step in sum_steps(node, self.scope)] or super().operands(node)

    def bring_into_scope(self, node: Node, taken: int) -> None:
        if steps := sum_steps(node, self.scope):
            self._assign(self.local(node), node, steps)
            return
        code = self.spell(node, [self.scope[arg] for arg in node.args]) if is_choice(node) else None
        if code is None or len(code.text) <= self.room(node, taken):
            super().bring_into_scope(node, taken)
            return
        name, indent = self.local(node), self.indent * self.is_nested(node)
        # A linter wants the expression wherever it would fit without its spare brackets.
        if self.margin + len(indent + name + code.text) <= WIDTH + 2 * code.text.count(" ("):
            self.scope[node] = self.declare(name, node, code)
        else:
            self._assign(name, node, choice_steps(node))

    def _assign(self, name: str, node: Node, steps: Sequence[Step]) -> None:
        codes = [self._side(step.value, self.scope[step.value]) for step in steps]
        need = self.kernel.need.get(node, ())
        with self.nested(settled=build.all_of(need), is_indented=False) as lines:
            for (condition, operator, _), code in zip(steps, codes, strict=True):
                self.add(f"{name} {operator} {code.text}", when=[condition])
        self.add(*lines, when=need)
        self.scope[node] = Code(name, is_weak=any(code.is_weak for code in codes))

    def _dot(self, node: Node, operands: list[Code]) -> Code:
        left, right = (code.text for code in map(self.strong, node.args, operands[:2]))
        right = f"tl.trans({right})" if node.name else right
        options = self.filled("$OPERAND, $PRECISION") + ", bounded=False" * (not node.value)
        options += ", promotes=False" * has_short_blocks(self.kernel)
        return Code(f"_dot({left}, {right}, {operands[2].text}, {options})")

    def _load(self, node: Node, offset: Code, mask: Code) -> Code:
        axes = node.args[1].dims.intersection(TILE_AXES)
        address = self.address(node.name, node.args[0], offset).text
        if axes and axes.isdisjoint(sure_axes(node.args[0])):
            # Triton refuses a tile of masks for a single address.
            offset = Code(f"tl.where({mask.text}, {self.strong(node.args[0], offset).text}, 0)")
            address = f"{self.arguments.pointer(node.name)} + {offset.text}"
        mask = self.strong(node.args[1], mask) if node.args[1] is build.FALSE else mask
        if node in self.paddable:
            key = "padded", node.name, self.paddable[node].axes
            self.padded[name := self.identifiers.get(key, f"{node.name.upper()}_PADDED")] = node
            mask = Code(f"_by_vectors({mask.text}, {name})")
        masked = "" if node.args[1] is build.TRUE else f", {mask.text}"
        if node.type == PAIR:
            return Code(f"_load_pair({self.arguments.pointer(node.name)}, {offset.text}{masked})")
        buffer = self.kernel.plan.buffers[node.name]
        is_narrow = node.type == REAL and (buffer.dtype != REAL.name or buffer.multiplies)
        # An operand that is multiplied as it was stored shows `_dot` so by its dtype.
        is_narrow = is_narrow and not node.value
        load = f"tl.load({address}{masked}{', other=0.0' * bool(node.value)})"
        if self.kernel.is_bulk(node.name, node.args[0]):
            pointer = self.arguments.pointer(node.name)
            load = f"_load({pointer}, {offset.text}{masked}, {self.use('span')})"
        return self._widened(load, buffer.dtype) if is_narrow else Code(load)

    def may_be_eight_bit(self, dtype: str) -> bool:
        return dtype in (*EIGHT_BIT_FLOATS, *self.floats.eight_bit)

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
        if any(is_scalar) and node.dims and not node.dims <= IS_FULL.dims:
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
        if node.args[0].is_static and chosen.text == other.text:
            return replace(chosen, is_weak=chosen.is_weak or other.is_weak)
        if node.args[0].is_static:
            choice = syntax.python_choice(condition, chosen, other)
            return replace(choice, is_weak=chosen.is_weak or other.is_weak)
        if node in self.left_operands and build.is_const(node.args[2], 0) and not chosen.is_weak:
            return Code(f"_masked({chosen.text}, {condition.text})")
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
        if "{precise}" in spelling:
            holes["precise"] = Code(self.use(self.precise))
        return syntax.fill(spelling, holes)

    def _is_exact(self, const: Node) -> bool:
        if const.type != REAL:
            return const.type == INDEX and abs(const.value) < 2**31
        if self.floats.compute == "tl.float32" and 1e-37 < abs(const.value) < 1e38:
            return True
        with np.errstate(over="ignore"):
            return math.isnan(const.value) or float(np.float32(const.value)) == const.value
