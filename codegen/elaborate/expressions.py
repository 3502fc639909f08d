"""Names, literals and operators. Calls go on to `forms` and `calls`."""

from __future__ import annotations

import ast
import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from nuvecgen.codegen.elaborate import hints, slips, unsigned
from nuvecgen.codegen.elaborate.arithmetic import SHIFTS, as_count, leaves_integers, raised
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.promotion import common_type, kinds_of
from nuvecgen.codegen.elaborate.scope import Scope, Value, combined, describe, pushed
from nuvecgen.codegen.errors import SpecError, suggestion
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import (
    BOOL,
    COMPLEX,
    INDEX,
    KINDS,
    REAL,
    TEXT,
    Type,
    canonical_dtype,
    integer_range,
    itemsize,
    narrowed_to,
)
from nuvecgen.codegen.graph.node import BATCH, Node
from nuvecgen.codegen.spec import declaration_hints
from nuvecgen.codegen.spec.declarations import CONSTANTS
from nuvecgen.codegen.spec.formula import Expression
from nuvecgen.codegen.spec.library import builtin

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
    ast.USub: "negative",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_PRODUCTS = ("multiply", "square", "pow")
_AROUND_PRODUCTS = ("add", "subtract", "negative", "divide", "abs")
"""A product stays under a sum through these. Shifts and masks are for hashes, which must wrap."""


@dataclass(frozen=True)
class Reader:
    """Reads the parts of one expression in one scope."""

    scope: Scope
    expression: Expression

    def error(self, part: ast.expr | ast.keyword, message: str) -> SpecError:
        return SpecError(self.expression.locate(part), message)

    def value(self, tree: ast.expr) -> Value:
        match tree:
            case ast.Constant(value=constant):
                return self._literal(tree, constant)
            case ast.Name():
                return self._name(tree)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.value(tree.operand)
            case ast.UnaryOp(op=ast.Not()):
                return Value(build.negation(self.condition(tree.operand, "~")))
            case ast.UnaryOp():
                return self.apply(tree, _OPERATORS[type(tree.op)], [self.value(tree.operand)])
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                operands = [self.value(tree.left), self.value(tree.right)]
                slips.check_operator(self.expression, tree, *operands)
                return self.apply(tree, _OPERATORS[type(tree.op)], operands)
            case ast.BoolOp():
                join, symbol = (
                    (build.all_of, "&") if isinstance(tree.op, ast.And) else (build.any_of, "|")
                )
                return Value(join([self.condition(part, symbol) for part in tree.values]))
            case ast.Compare() if all(type(op) in _OPERATORS for op in tree.ops):
                return self._comparison(tree)
            case ast.Compare(ops=[ast.In()], comparators=[ast.Tuple(elts=options)]):
                x = self.value(tree.left)
                tests = [self._compare(part, "equal", x, self.value(part)) for part in options]
                return combined(build.any_of(test.node for test in tests), tests)
            case ast.IfExp():
                return self._choice(tree)
            case ast.Subscript(value=ast.Call() as call, slice=ast.Constant(value=int(at))):
                results = self.call(call)
                if len(results) > max(at, 1):
                    return results[at]
            case ast.Call():
                results = self.call(tree)
                if len(results) != 1:
                    raise self.error(tree, f"This gives {len(results)} values. Name each of them.")
                return results[0]
        raise self.error(tree, hints.for_syntax(self.scope, tree))

    def call(self, tree: ast.Call) -> list[Value]:
        return self.scope.context.call(self.scope, self.expression, tree)

    def undefined(self, tree: ast.Name) -> SpecError:
        return self.error(tree, hints.for_name(self.scope, tree.id, self.expression.before(tree)))

    def number(self, tree: ast.expr) -> Value:
        return self.promote(tree, [self.value(tree)])[0]

    def condition(self, tree: ast.expr, instead: str) -> Node:
        """A condition that the host can decide."""
        value = self.value(tree)
        if not value.node.is_host or value.dims:
            message = f"Only params and dimensions can decide this. For tensors, use `{instead}`."
            raise self.error(tree, message)
        if value.kind != "bool":
            raise self.error(tree, "Expected a condition, such as `cap > 0`.")
        check_computable(value.node, self.expression.locate(tree))
        return value.node

    def is_dims(self, tree: ast.expr) -> bool:
        """Whether it is written as dimensions are, though they may be misspelled."""
        if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult):
            return self.is_dims(tree.left) and self.is_dims(tree.right)
        if isinstance(tree, ast.Name):
            return tree.id not in self.scope.values and tree.id not in CONSTANTS
        return isinstance(tree, ast.Constant) and tree.value is Ellipsis

    def dims(self, tree: ast.expr) -> tuple[str, ...]:
        match tree:
            case ast.Constant(value=value) if value is Ellipsis and BATCH in self.scope.dims:
                return self.scope.dims[BATCH]
            case ast.Name(id=name) if name in self.scope.dims:
                return self.scope.dims[name]
            case ast.BinOp(op=ast.Mult()):
                return self.dims(tree.left) + self.dims(tree.right)
        hint = suggestion(getattr(tree, "id", ""), self.scope.dims)
        raise self.error(tree, f"Expected a dimension, one of {describe(self.scope.dims)}.{hint}")

    def dtype(self, tree: ast.expr) -> tuple[Type, str]:
        """The type and storage that a dtype, a type variable or a dtype param names."""
        params = (entry.param for entry in self.scope.spec.params if entry.param.is_dtype)
        name = ast.unparse(tree).strip("'")
        name = next((param.options[0] for param in params if param.name == name), name)
        dtype = name if name in self.scope.types else canonical_dtype(name)
        if dtype is None:
            hint = declaration_hints.for_dtype(name, self.scope.types)
            raise self.error(tree, f"`{name}` is not a dtype or an input's type.{hint}")
        return self.scope.type_of(dtype)

    def promote(
        self, tree: ast.expr, values: Sequence[Value], allowed: Sequence[str] = KINDS
    ) -> list[Value]:
        type = common_type(values, self.scope.context.top, allowed)
        if type is None:
            kinds = dict.fromkeys(value.kind for value in values)
            raise self.error(tree, hints.for_operands(tree, kinds, allowed))
        return [self._converted(value, type) for value in values]

    def _converted(self, value: Value, type: Type) -> Value:
        if value.node.type == type:
            return value
        result = combined(build.convert(value.node, type), [value])
        if type == INDEX:
            result = replace(result, is_huge=unsigned.is_huge(value, self.scope.context))
        return replace(result, unwrapped=value.unwrapped and build.convert(value.unwrapped, type))

    def carry_products(
        self, step: Callable[[Sequence[Value]], Value], operands: Sequence[Value]
    ) -> Value:
        """Takes a step, and again on the operands as they would be under a sum."""
        result = step(operands)
        if result.node.is_seeded or all(operand.unwrapped is None for operand in operands):
            return result
        return replace(result, unwrapped=step([operand.as_term for operand in operands]).node)

    def apply(self, tree: ast.expr, primitive: str, operands: Sequence[Value]) -> Value:
        step = partial(self._apply, tree, primitive)
        if primitive not in (*_PRODUCTS, *_AROUND_PRODUCTS):
            return step(operands)
        result = self.carry_products(step, operands)
        dtypes = self.scope.context.top.choices(result.node.type.name)
        if primitive in _PRODUCTS and result.kind == "int" and min(map(itemsize, dtypes)) < 8:
            wide = [Value(build.convert(x.as_term.node, INDEX)) for x in operands]
            return replace(result, unwrapped=step(wide).node)
        return result

    def _apply(self, tree: ast.expr, primitive: str, operands: Sequence[Value]) -> Value:
        spec = builtin(primitive)
        is_fractional = primitive == "pow" and leaves_integers(*(o.node for o in operands))
        kinds = ["float"] if is_fractional else kinds_of(spec.choices("T"))
        if primitive in SHIFTS:
            operands = [operands[0], as_count(*operands)]
        operands = self.promote(tree, operands, kinds)
        if len(operands) == 2 and (exact := unsigned.by_true_values(primitive, *operands)):
            return exact
        nodes = [operand.node for operand in operands]
        if nodes[0].type == BOOL and primitive in ("bitwise_and", "bitwise_or"):
            node = (build.all_of if primitive == "bitwise_and" else build.any_of)(nodes)
        elif nodes[0].type == BOOL and primitive == "invert":
            node = build.negation(nodes[0])
        elif primitive == "pow":
            node = raised(*nodes)
        else:
            is_test = spec.outputs[0].dtype == "bool"
            type = BOOL if is_test else narrowed_to(spec.outputs[0].dtype, nodes[0].type)
            node = build.apply(primitive, *nodes, type=type)
        if not self.scope.is_rule and not self.scope.spec.is_builtin:
            node = self.scope.context.steady(self.scope.context, node)
        return combined(node, operands)

    def _literal(self, tree: ast.expr, constant: object) -> Value:
        types = {bool: BOOL, int: INDEX, float: REAL, complex: COMPLEX, str: TEXT}
        if type(constant) not in types:
            raise self.error(tree, "Expected a number here.")
        if isinstance(constant, int) and constant not in integer_range("int64"):
            raise self.error(tree, "This integer does not fit 64 bits.")
        if isinstance(constant, float | complex) and cmath.isinf(constant):
            raise self.error(tree, "This number does not fit a float. For infinity, write `inf`.")
        return Value(build.const(constant, types[type(constant)]), is_literal=True)

    def _name(self, tree: ast.Name) -> Value:
        scope = self.scope
        if tree.id in scope.values:
            return scope.values[tree.id]
        if tree.id in scope.dims:
            return Value(scope.size(scope.dims[tree.id]))
        if tree.id in CONSTANTS:
            return Value(build.const(CONSTANTS[tree.id], REAL), is_literal=True)
        raise self.undefined(tree)

    def _comparison(self, tree: ast.Compare) -> Value:
        slips.check_comparison(self.expression, tree)
        operands = [self.value(part) for part in (tree.left, *tree.comparators)]
        tests = [
            self._compare(tree, _OPERATORS[type(op)], *pair)
            for op, pair in zip(tree.ops, pairwise(operands), strict=True)
        ]
        return combined(build.all_of(test.node for test in tests), tests)

    def _compare(self, tree: ast.expr, primitive: str, a: Value, b: Value) -> Value:
        if not (a.kind == b.kind == "text" and primitive in ("equal", "not_equal")):
            return self.apply(tree, primitive, [a, b])
        for choice, word in ((a, b), (b, a)):
            if choice.options and word.is_literal and word.node.value not in choice.options:
                message = (
                    f"`{word.node.value}` is not one of the choices: {', '.join(choice.options)}."
                )
                raise self.error(tree, message + suggestion(word.node.value, choice.options))
        is_equal = build.flag(build.apply("equal", a.node, b.node))
        return Value(is_equal if primitive == "equal" else build.negation(is_equal))

    def _choice(self, tree: ast.IfExp) -> Value:
        condition = build.flag(self.condition(tree.test, "where(c, a, b)"))
        is_by_type = any(getattr(part, "id", "") == "is_float" for part in ast.walk(tree.test))
        if is_by_type and condition.op == "const":
            # The other side need not make sense for this kind of dtype.
            return self.value(tree.body if condition.value else tree.orelse)
        sides = []
        for side, holds in ((tree.body, condition), (tree.orelse, build.negation(condition))):
            with pushed(self.scope.context.branches, holds):
                sides.append(self.value(side))
        return replace(self.select(tree, condition, sides), is_literal=False)

    def select(self, tree: ast.expr, condition: Node, sides: Sequence[Value]) -> Value:
        def step(sides: Sequence[Value]) -> Value:
            a, b = self.promote(tree, sides)
            result = combined(build.where(condition, a.node, b.node), [a, b])
            return replace(result, is_huge=build.where(condition, a.is_huge, b.is_huge))

        return self.carry_products(step, sides)
