"""Gives a callee its arguments, dimensions and types, from the caller's values."""

from __future__ import annotations

import ast
from dataclasses import replace

from nuvecgen.codegen.elaborate import hints, host
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.forms import detached
from nuvecgen.codegen.elaborate.promotion import kinds_of
from nuvecgen.codegen.elaborate.scope import Scope, Value, combined, describe
from nuvecgen.codegen.errors import suggestion
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, DTYPES, INDEX, REAL, TEXT, Type, itemsize
from nuvecgen.codegen.graph.function import Number, Param
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.spec.model import Spec


def match_arguments(reader: Reader, call: ast.Call, callee: Spec) -> dict[str, ast.expr]:
    defaults = {tensor.name: tensor.default is not None for tensor in callee.inputs}
    defaults |= {entry.param.name: entry.param.has_default for entry in callee.params}
    if len(call.args) > len(defaults):
        raise reader.error(call, f"Too many arguments for {callee}.")
    arguments = dict(zip(defaults, call.args, strict=False))
    for keyword in call.keywords:
        name = keyword.arg or "**"
        if name in arguments:
            raise reader.error(keyword, f"`{name}` is given twice.")
        if name not in defaults and name not in callee.dims:
            hint = suggestion(name, [*defaults, *callee.dims])
            if name in hints.AXIS_KEYWORDS and any(own.param.is_axis for own in callee.params):
                hint = f" {hints.for_reduction(reader.scope, callee.name, call)}"
            raise reader.error(keyword, f"There is no `{name}` in {callee}.{hint}")
        arguments[name] = keyword.value
    arguments = {name: tree for name, tree in arguments.items() if not _is_none(tree)}
    for name, has_default in defaults.items():
        is_axis = any(entry.param.is_axis and entry.param.name == name for entry in callee.params)
        if name not in arguments and not has_default and not is_axis:
            raise reader.error(call, f"`{name}` is missing from this call of {callee}.")
    return arguments


def _is_none(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Constant) and tree.value is None


class CallSite:
    """Binds a callee's dimensions, types, params and inputs to the caller's values."""

    def __init__(
        self, caller: Reader, call: ast.Call, arguments: dict[str, ast.expr], scope: Scope
    ) -> None:
        self.caller, self.call, self.arguments, self.scope = caller, call, arguments, scope
        self.spec = scope.spec
        self.passed = {
            tensor: caller.number(arguments[tensor.name])
            for tensor in self.spec.inputs
            if tensor.name in arguments
        }

    def bind(self) -> Scope:
        self.scope.presences = {
            tensor.name: self.passed[tensor].presence if tensor in self.passed else build.FALSE
            for tensor in self.spec.inputs
        }
        self._bind_dims()
        self._bind_params(explicit=True)
        self._bind_sizes()
        self._bind_params(explicit=False)
        self._bind_inputs()
        return self.scope

    def _bind_dims(self) -> None:
        dims = self.scope.dims
        placed = {p.param.name: p.param.options[0] for p in self.spec.params if p.param.is_axis}
        for name, tree in self.arguments.items():
            if name in placed or name in self.spec.dims:
                parts = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
                dims[placed.get(name, name)] = sum(map(self.caller.dims, parts), ())
        explicit = {dim for bound in dims.values() for dim in bound}
        for tensor, value in self.passed.items():
            for dim in tensor.dims:
                namesake = self.caller.scope.dims.get(dim, (dim,))
                if dim != BATCH and dim not in dims and {*namesake} <= value.dims - explicit:
                    dims[dim] = namesake
        for tensor in self.spec.inputs:
            for dim in tensor.dims:
                if dim != BATCH and dim not in dims and dim not in self.spec.sizes:
                    raise self.caller.error(
                        self.call,
                        f"Nothing here has the `{dim}` of {self.spec}. "
                        f"Say which dimension it is, as in `{dim}=D`.",
                    )

        named = [dim for bound in dims.values() for dim in bound]
        if len(named) != len(set(named)):
            raise self.caller.error(self.call, "One dimension is bound to two of the callee's.")
        batch: set[str] = set()
        for tensor, value in self.passed.items():
            own = {dim for name in tensor.dims for dim in dims.get(name, ())}
            rest = value.dims - own
            stray = rest.intersection(named) if BATCH in tensor.dims else rest
            missing = own - value.dims if value.dims else ()
            if stray or missing:
                raise self.caller.error(
                    self.arguments[tensor.name],
                    f"This has {describe(value.dims)}, which does not fit `{tensor}`, "
                    f"here with {describe(own)}.",
                )
            batch |= rest
        if BATCH in self.spec.dims:
            order = [*self.scope.context.top.dims, *self.scope.context.sizes]
            dims[BATCH] = tuple(sorted(batch, key=order.index))

    def _bind_params(self, *, explicit: bool) -> None:
        for entry in self.spec.params:
            param, tree = entry.param, self.arguments.get(entry.param.name)
            if not param.is_value or explicit != (tree is not None or entry.formula is None):
                continue
            if tree is None and entry.formula:
                node = host.scalar(self.scope, entry.formula, param.kind)
            elif tree is None:
                node = build.const(param.default, TEXT if param.kind == "choice" else BOOL)
            elif param.kind == "choice":
                value = self.caller.value(tree)
                if value.kind != "text" or {*(value.options or [value.node.value])} - {
                    *param.options
                }:
                    raise self.caller.error(tree, f"Expected one of {', '.join(param.options)}.")
                node = value.node
            else:
                value = self.caller.value(tree)
                node = host.as_scalar(self.caller, tree, value, param.kind)
                if param.kind == "bool":
                    check_computable(node, self.caller.expression.locate(tree))
            self.scope.values[param.name] = host.param_value(entry, node)

    def _bind_sizes(self) -> None:
        """A dimension that exists only in the callee's `sizes` joins the op being built."""
        scope, context = self.scope, self.scope.context
        for entry in self.spec.params:
            is_unset = entry.param.name not in scope.values
            if is_unset and entry.formula and entry.formula.mentions.isdisjoint(self.spec.sizes):
                node = host.scalar(scope, entry.formula, entry.param.kind)
                scope.values[entry.param.name] = Value(node)
        pending = dict(self.spec.sizes)
        while pending:
            ready = (d for d in pending if pending[d].mentions.isdisjoint(pending))
            dim = next(ready, next(iter(pending)))
            expression = pending.pop(dim)
            tree = expression.tree
            if dim not in scope.dims and isinstance(tree, ast.IfExp) and dim in expression.mentions:
                # The optional input that would have brought it was left out.
                expression = replace(expression, tree=tree.orelse)
            size = host.scalar(scope, expression, "int")
            if dim not in scope.dims:
                scope.dims[dim] = (self._dimension_for(dim, size is context.sizes.get(dim)),)
                if scope.dims[dim][0] not in context.top.dims:
                    context.sizes[scope.dims[dim][0]] = size
            fits = build.apply("equal", scope.size(scope.dims[dim]), size)
            if context.sizes.get(scope.dims[dim][0]) is not size or len(scope.dims[dim]) > 1:
                context.require(fits, f"{dim} == {expression}, in {self.spec.name}")

    def _dimension_for(self, dim: str, is_same_size: bool) -> str:
        context = self.scope.context
        in_use = {name for bound in self.scope.dims.values() for name in bound}
        is_result = any(dim in tensor.dims for tensor in self.spec.outputs)
        if dim not in in_use and (is_same_size or (is_result and dim in context.top.dims)):
            return dim
        name, number = dim, 1
        while name in context.top.dims or name in context.sizes:
            name, number = f"{dim}{number + 1}", number + 1
        return name

    def _bind_inputs(self) -> None:
        scope = self.scope
        for dtype in dict.fromkeys(tensor.dtype for tensor in self.spec.inputs):
            tensors = [tensor for tensor in self.spec.inputs if tensor.dtype == dtype]
            values = [
                self.passed.get(tensor)
                or replace(_literal(tensor.default or 0), presence=build.FALSE)
                for tensor in tensors
            ]
            promoted = self.caller.promote(self.call, values, kinds_of(self.spec.choices(dtype)))
            first = promoted[0].node
            storage = combined(first, promoted).storage
            scope.types[dtype] = (first.type, storage)
            for tensor, value, original in zip(tensors, promoted, values, strict=True):
                node = detached(value.node) if tensor.name in self.spec.no_grad else value.node
                scope.values[tensor.name] = Value(
                    node,
                    scope.dims_of(tensor),
                    storage,
                    presence=original.presence,
                    is_huge=value.is_huge,
                )
        for param in (entry.param for entry in self.spec.params if entry.param.is_dtype):
            scope.types[param.options[0]] = self._dtype_of(param)
        scope.types = {name: scope.types[name] for name in self.spec.dtypes}
        for dim in self.spec.dims:
            if dim not in scope.dims:
                raise self.caller.error(self.call, f"Nothing fixes the `{dim}` of {self.spec}.")

    def _dtype_of(self, param: Param) -> tuple[Type, str]:
        allowed, tree = self.spec.dtypes[param.options[0]], self.arguments.get(param.name)
        if tree and param.kind == "dtype":
            type, storage = self.caller.dtype(tree)
            if type.kind in kinds_of(allowed) and (storage in allowed or storage not in DTYPES):
                return type, storage
        value = self.caller.value(tree).node.value if tree and param.kind != "dtype" else None
        for dtype in allowed:
            if (value if tree else param.default) in (dtype, itemsize(dtype)):
                return self.scope.type_of(dtype)
        words = allowed if param.kind == "dtype" else map(str, map(itemsize, allowed))
        raise self.caller.error(tree or self.call, f"Expected one of {', '.join(words)}.")


def _literal(value: Number) -> Value:
    type = BOOL if isinstance(value, bool) else INDEX if isinstance(value, int) else REAL
    return Value(build.const(value, type), is_literal=True)
