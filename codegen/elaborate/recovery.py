"""Finds the mistakes that show in the words alone, in a line that cannot be given types."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nuvecgen.codegen.elaborate import hints
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.forms import function_names
from nuvecgen.codegen.elaborate.scope import Scope
from nuvecgen.codegen.errors import Faults, SpecError
from nuvecgen.codegen.graph.dtypes import canonical_dtype
from nuvecgen.codegen.spec.declarations import CONSTANTS
from nuvecgen.codegen.spec.formula import Assignment, Formula


def doubt_unread(scope: Scope, formula: Formula) -> None:
    """Any name before an `=` may be one that a statement with a mistake was to assign."""
    for statement in formula.unread:
        scope.doubtful.update(re.findall(r"\w+", statement.rpartition("=")[0]))


def go_past(scope: Scope, assignment: Assignment, faults: Faults) -> None:
    """Adds its unknown words to `faults`. What it was to assign is not missed later."""
    reported = {fault.location for fault in faults}
    for error in _unknown_words(Reader(scope, assignment.value)):
        if error.location not in reported:
            faults.add(error)
    scope.doubtful.update(own.id for own in assignment.targets if own.id not in scope.values)


def check_words(scope: Scope, faults: Faults) -> None:
    """For a spec whose declarations could not be read."""
    spec = scope.spec
    scope.doubtful.update([p + name for p in ("grad_", "tangent_") for name in scope.doubtful])
    for formula in filter(None, (spec.forward, spec.vjp, spec.jvp)):
        doubt_unread(scope, formula)
        for assignment in formula.assignments:
            go_past(scope, assignment, faults)


def _unknown_words(reader: Reader) -> Iterator[SpecError]:
    scope, pending = reader.scope, [reader.expression.tree]
    functions = function_names(scope)
    while pending:
        tree = pending.pop()
        parts = list(ast.iter_child_nodes(tree))
        match tree:
            case ast.Name(id=name) if not _is_known(scope, name):
                # A function's name may be an argument, as that of `scan` is.
                if name not in functions:
                    yield reader.undefined(tree)
                    scope.doubtful.add(name)
            case ast.Call(func=ast.Name(id=name)):
                if name not in functions:
                    yield reader.error(tree, hints.for_function(name, functions))
                parts = [*tree.args, *(keyword.value for keyword in tree.keywords)]
                # It may name a value from further down.
                parts = parts[name == "previous" :]
            case ast.Call():
                yield reader.error(tree, hints.for_method(scope, tree, functions))
                continue
            case ast.Lambda() | ast.Subscript(value=ast.Call()):
                continue
            case ast.Attribute(attr=name) if canonical_dtype(name):
                continue
            case ast.Attribute() | ast.Subscript() | ast.BinOp(op=ast.MatMult()):
                yield reader.error(tree, hints.for_syntax(scope, tree))
                continue
        pending += [part for part in reversed(parts) if isinstance(part, ast.expr)]


def _is_known(scope: Scope, name: str) -> bool:
    tables = (scope.values, scope.dims, scope.types, scope.doubtful, CONSTANTS)
    is_param = any(entry.param.name == name for entry in scope.spec.params)
    return any(name in table for table in tables) or is_param or bool(canonical_dtype(name))
