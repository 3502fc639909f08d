"""Calls between specs. The callee's formula is read again in terms of the caller's values."""

from __future__ import annotations

import ast
from dataclasses import replace

from nuvecgen.codegen.elaborate import formulas, hints, host
from nuvecgen.codegen.elaborate.binding import CallSite, match_arguments
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.forms import FORMS, function_names
from nuvecgen.codegen.elaborate.native import read_native
from nuvecgen.codegen.elaborate.scans import JOINING, read_scan
from nuvecgen.codegen.elaborate.scope import Scope, Value, pushed
from nuvecgen.codegen.graph.function import Rules
from nuvecgen.codegen.graph.node import make
from nuvecgen.codegen.spec import limits
from nuvecgen.codegen.spec.formula import Expression


def read_call(outer: Scope, expression: Expression, call: ast.Call) -> list[Value]:
    reader, context, caller = Reader(outer, expression), outer.context, outer.spec
    if not isinstance(call.func, ast.Name):
        raise reader.error(call, hints.for_method(outer, call, function_names(outer)))
    name = call.func.id
    if name in JOINING:
        return read_scan(reader, call)
    if name in FORMS:
        return [FORMS[name](reader, call)]
    callee = context.library.callee(name, caller)
    if callee is None and name == caller.name:
        raise reader.error(call, f"`{name}` cannot call itself, and no built-in has that name.")
    if callee is None:
        raise reader.error(call, hints.for_function(name, function_names(outer)))

    if callee.joined:
        hint = "Join values with `concat(U, L=a, S=b)`."
        raise reader.error(call, f"`{name}` takes a list, so no formula can call it. {hint}")
    if callee.lists or any(map(callee.is_arranged, callee.tensors)):
        hint = "Here values broadcast by name, and `take`, `put` and `concat` move elements."
        raise reader.error(
            call, f"`{name}` goes by the numbers of axes, so no formula can call it. {hint}"
        )
    arguments = match_arguments(reader, call, callee)
    if callee.primitive:
        operands = [reader.value(arguments[tensor.name]) for tensor in callee.inputs]
        return [reader.apply(call, name, operands)]

    chain = [context.top, *context.callers]
    # Two primitives may each be the other's derivative, so inside a rule theirs are read later.
    is_deferred = callee.native is not None and outer.is_rule
    if not is_deferred and any(callee.path == spec.path for spec in chain):
        cycle = " -> ".join(spec.name for spec in (*chain, callee))
        raise reader.error(call, f"These ops call each other: {cycle}.")
    limits.CALL_DEPTH.check(len(chain), expression.locate(call))

    inner = Scope(callee, context, is_rule=outer.is_rule)
    scope = CallSite(reader, call, arguments, inner).bind()
    if not outer.is_rule:
        context.callees[callee] = None
    with pushed(context.callers, callee):
        host.read_requirements(scope)
        outputs = read_native(scope) if callee.native else formulas.read_forward(scope)
        rules = Rules() if is_deferred else formulas.read_rules(scope)
    if rules != Rules():
        operands = [scope.values[tensor.name] for tensor in callee.inputs]
        outputs = [_ruled(output, at, rules, operands) for at, output in enumerate(outputs)]
    if len(outputs) == 1 and not outputs[0].node.is_host:
        context.names.setdefault(outputs[0].node, f"{name}_out")
    return outputs


def _ruled(output: Value, position: int, rules: Rules, operands: list[Value]) -> Value:
    """Keeps the callee's written rules beside its result, for derivation to find."""
    if not output.node.type.is_inexact or output.node.is_seeded:
        return output
    args = (output.node, *(operand.node for operand in operands))
    # A rule may vary along a dimension that its output's formula does not.
    dims = sorted(output.dims)
    node = make("ruled", args, output.node.type, into=dims, value=(rules, position))
    return replace(output, node=node)
