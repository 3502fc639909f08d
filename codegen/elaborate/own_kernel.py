"""The formulas round a hand-written kernel. This is the only way from its text to a compiler."""

from __future__ import annotations

import ast
import copy
import math
from dataclasses import replace

from nuvecgen.codegen.elaborate import host
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.native import check_allowed
from nuvecgen.codegen.elaborate.scope import Scope, Value
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.graph.own_kernel import OwnKernel, Scratch
from nuvecgen.codegen.spec.formula import Expression
from nuvecgen.codegen.spec.model import KernelSpec

_USUAL_THREADS, _MOST_THREADS = 256, 1024
_OPERANDS = {"cdiv": 2, "next_power_of_2": 1}


def read_kernels(scope: Scope) -> dict[str, OwnKernel]:
    for kernel in scope.spec.kernels.values():
        check_allowed(scope, kernel.location)
    return {target: _Launch(scope).read(own) for target, own in scope.spec.kernels.items()}


class _Launch(ast.NodeTransformer):
    """Its formulas also have Triton's `cdiv` and `next_power_of_2`, and earlier constants."""

    _expression: Expression

    def __init__(self, outer: Scope) -> None:
        self._scope = replace(outer, values=dict(outer.values))
        sizes = outer.context.sizes.items()
        self._meanings = {build.size(dim): size for dim, size in sizes if size.op == "const"}

    def read(self, kernel: KernelSpec) -> OwnKernel:
        constants = {}
        for name, expression in kernel.constants.items():
            constants[name] = self._named(name, self._value(expression))
        options = {key: self._count(own, least=1) for key, own in kernel.options.items()}
        warps = options.get("num_warps")
        if warps and warps.op == "const" and warps.value & (warps.value - 1):
            raise SpecError(kernel.options["num_warps"].locate(), "Expected a power of two.")
        return OwnKernel(
            source=kernel.source.value,
            locate=kernel.source.locate,
            helpers=kernel.helpers,
            takes=kernel.takes,
            grid=tuple(self._count(own, least=0) for own in kernel.grid),
            threadgroup=self._threadgroup(kernel.threadgroup),
            options=options,
            constants=constants,
            scratch={own.name: Scratch(own.dtype, own.dims) for own in kernel.scratch},
            initial=kernel.initial,
            atomic=frozenset(kernel.atomic),
        )

    def visit_Call(self, call: ast.Call) -> ast.AST:
        name = ast.unparse(call.func).removeprefix("triton.").removeprefix("tl.")
        if name not in _OPERANDS:
            return self.generic_visit(call)
        whole = self._expression
        if call.keywords or len(call.args) != _OPERANDS[name]:
            example = "cdiv(N, BLOCK)" if name == "cdiv" else f"{name}(N)"
            raise SpecError(whole.locate(call), f"Write it as `{example}`.")
        parts = [replace(whole, tree=own) for own in call.args]
        first, *divisor = (self._count(own, least=at) for at, own in enumerate(parts))
        self._expression = whole
        if divisor:
            rounded = build.add(first, build.subtract(divisor[0], build.integer(1)))
            value = build.apply("floor_divide", rounded, divisor[0])
        elif first.op == "const":
            value = build.integer(1 << (max(first.value, 1) - 1).bit_length())
        else:
            value = make("next_power_of_two", (first,), INDEX)
        label = f"call {len(self._scope.values)}"
        self._named(label, value)
        return ast.copy_location(ast.Name(label, ast.Load()), call)

    def _named(self, name: str, value: Node) -> Node:
        """Other formulas see a param, since no other host formula may round to a power of two."""
        seen = value if value.op == "const" else build.param(f"own {name}", value.type)
        self._scope.values[name], self._meanings[seen] = Value(seen), value
        return value

    def _value(self, expression: Expression, kind: str = "") -> Node:
        self._expression = expression
        own = replace(expression, tree=self.visit(copy.deepcopy(expression.tree)))
        reader = Reader(self._scope, own)
        value = reader.value(own.tree)
        if value.kind not in host.PARAM_TYPES:
            raise reader.error(own.tree, "Expected a number or a condition.")
        node = host.as_scalar(reader, own.tree, value, kind or value.kind)
        check_computable(node, expression.locate())
        return build.substitute([node], self._meanings)[0]

    def _count(self, expression: Expression, least: int) -> Node:
        node = self._value(expression, "int")
        if node.op == "const" and node.value < least:
            raise SpecError(expression.locate(), f"Expected at least {least}, not {node.value}.")
        return node

    def _threadgroup(self, expressions: tuple[Expression, ...]) -> tuple[int, ...]:
        sizes = [self._count(own, least=1) for own in expressions]
        for size, expression in zip(sizes, expressions, strict=True):
            if size.op != "const":
                message = "A threadgroup's size is fixed, so no dimension or param can decide it."
                raise SpecError(expression.locate(), message)
        if (threads := math.prod(size.value for size in sizes)) > _MOST_THREADS:
            message = f"A threadgroup has at most {_MOST_THREADS} threads, not {threads}."
            raise SpecError(expressions[0].locate(), message)
        return tuple(size.value for size in sizes) or (_USUAL_THREADS,)
