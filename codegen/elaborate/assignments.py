"""Reads a formula line by line, and gives its names their values."""

from __future__ import annotations

import ast
from functools import partial

from nuvecgen.codegen.elaborate import recovery
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.cycles import read_with_cycles
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Scope, Value
from nuvecgen.codegen.errors import Faults, Location
from nuvecgen.codegen.spec.declarations import CONSTANTS
from nuvecgen.codegen.spec.formula import Assignment, Formula


def read_assignments(scope: Scope, formula: Formula, faults: Faults) -> dict[str, Location]:
    """Adds the formula's names to the scope, and returns where each was assigned."""
    calls = (call for line in formula.assignments for call in line.value.calls)
    if not any(getattr(call.func, "id", "") == "previous" for call in calls):
        return _read_lines(formula, scope, faults)
    return read_with_cycles(scope, formula, faults, partial(_read_lines, formula))


def _read_lines(formula: Formula, scope: Scope, faults: Faults) -> dict[str, Location]:
    assigned: dict[str, Location] = {}
    names, is_top = scope.context.names, scope.spec is scope.context.top
    taken, results = _taken_names(scope, formula), {t.name for t in scope.spec.tensors}
    recovery.doubt_unread(scope, formula)
    for assignment in formula.assignments:
        reader, values = Reader(scope, assignment.value), None
        if all(
            n in scope.values or n in scope.dims for n in assignment.value.mentions & scope.doubtful
        ):
            with faults.kept():
                values = _values(reader, assignment)
        if values is None:
            recovery.go_past(scope, assignment, faults)
        for at, target in enumerate(assignment.targets):
            name, location = target.id, assignment.value.locate(target)
            if name in taken:
                message = f"`{name}` has a value already: it is {taken[name]}. Choose a new name."
                faults.add(reader.error(target, message))
                # Later lines probably mean the new value.
                scope.values.pop(name, None)
                scope.doubtful.add(name)
                assigned.pop(name, None)
                continue
            taken[name] = f"assigned on line {location.line}"
            if values is None:
                continue
            scope.values[name], assigned[name] = values[at], location
            # A callee's `y` would say nothing in its caller's kernel.
            if is_top:
                names[values[at].node] = name
            elif name.removeprefix("tangent_").removeprefix("grad_") not in results:
                names.setdefault(values[at].node, name)
    return assigned


def _values(reader: Reader, assignment: Assignment) -> list[Value]:
    tree = assignment.value.tree
    if isinstance(tree, ast.Call):
        values = reader.call(tree)
    elif isinstance(tree, ast.Tuple) and len(assignment.targets) > 1:
        values = [reader.number(part) for part in tree.elts]
    else:
        values = [reader.number(tree)]
    if len(values) != len(assignment.targets):
        counts = f"{len(values)} on the right of `=`, and {len(assignment.targets)} on the left"
        raise reader.error(tree, f"Each value needs one name: {counts}.")
    for value in (value for value in values if value.node.is_static):
        check_computable(value.node, assignment.value.locate())
    return values


def _taken_names(scope: Scope, formula: Formula) -> dict[str, str]:
    """What each name that cannot be assigned is."""
    spec = scope.spec
    taken = dict.fromkeys(scope.values, "given to this formula")
    taken |= dict.fromkeys(CONSTANTS, "a constant") | dict.fromkeys(scope.dims, "a dimension")
    taken |= {t.name: f"the input of line {t.location.line}" for t in spec.inputs}
    taken |= {own.param.name: f"the param of line {own.location.line}" for own in spec.params}
    if formula is spec.forward:
        prefixed = ((p, t.name) for p in ("grad_", "tangent_") for t in spec.tensors)
        return taken | {p + name: f"a derivative of `{name}`" for p, name in prefixed}
    for earlier in spec.forward.assignments if spec.forward else ():
        for target in (own for own in earlier.targets if own.id in scope.values):
            taken[target.id] = f"assigned on line {earlier.value.locate(target).line}"
    return taken
