"""Reads the outputs that are listed under `views`: each only picks evenly spaced elements."""

from __future__ import annotations

import ast

from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Scope
from nuvecgen.codegen.elaborate.usage import dimension_keyword, one_dim
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.function import Move, Tensor, View
from nuvecgen.codegen.graph.node import Node, walk

_FORM = "A view is an input, or `take` of one at `start + step * index(M)`, in one assignment."


def read_views(scope: Scope) -> tuple[View, ...]:
    """`scope` has the params and dimensions, and no tensor."""
    spec = scope.spec
    if spec.views and {*spec.views} != {tensor.name for tensor in spec.outputs}:
        raise SpecError(spec.location, "List every output under `views`, or none.")
    views = tuple(_view(scope, tensor) for tensor in spec.outputs if spec.views)
    # A framework differentiates a view by itself, and would know nothing of another rule.
    return () if spec.surrogate else views


def _view(scope: Scope, output: Tensor) -> View:
    assignments = scope.spec.forward.assignments if scope.spec.forward else ()
    formula = next((a.value for a in assignments if a.targets[0].id == output.name), None)
    if formula is None:
        raise SpecError(output.location, _FORM)
    reader, tree, keywords = Reader(scope, formula), formula.tree, []
    if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "take":
        keywords = [keyword for keyword in tree.keywords if keyword.arg != "fill"]
        tree = tree.args[0]
    source = next((t for t in scope.spec.inputs if t.name == ast.unparse(tree)), None)
    if source is None or source.default is not None or source.dtype != output.dtype:
        raise reader.error(tree, f"{_FORM} The input is not optional, and has the view's dtype.")
    if any("*" in axis for axis in (*source.axes, *output.axes)):
        raise SpecError(output.location, "A view and its input cannot have a split axis.")
    moves = {}
    for keyword in keywords:
        dim = one_dim(reader, dimension_keyword(keyword))
        moves[dim] = _move(reader, keyword.value, scope.spec.groups.get(dim, ""))
    return View(output.name, source.name, moves)


def _move(reader: Reader, tree: ast.expr, rank: str) -> Move:
    index = reader.value(tree)
    steps = walk([index.node], lambda node: () if node.op == "coordinate" else node.args)
    variables = [node for node in steps if node.op in ("index", "coordinate")]
    line = _as_line(index.node, variables[0] if variables else None)
    along = next(iter(variables[0].dims - reader.scope.context.lists)) if variables else ""
    is_list, groups = rank in index.dims, reader.scope.spec.groups
    expected = lists.coordinate(build.index(along), along, rank) if is_list else build.index(along)
    if (
        line is None
        or variables not in ([], [expected])
        or (is_list and groups.get(along, rank) != rank)
    ):
        raise reader.error(tree, _FORM)
    for part in line:
        check_computable(part, reader.expression.locate(tree))
    start, step = (lists.gathered(part, rank) if is_list else part for part in line)
    return Move(start, step, along)


def _as_line(node: Node, variable: Node | None) -> tuple[Node, Node] | None:
    """`node` as `start + step * variable`."""
    if node is variable or node.is_host:
        return (node, build.integer(0)) if node.is_host else (build.integer(0), build.integer(1))
    lines = [line for arg in node.args if (line := _as_line(arg, variable))]
    if len(lines) < len(node.args) or node.op not in ("add", "subtract", "negative", "multiply"):
        return None
    starts, steps = zip(*lines, strict=True)
    if node.op == "multiply":
        if not any(arg.is_host for arg in node.args):
            return None
        steps = (starts[0], steps[1]) if node.args[0].is_host else (steps[0], starts[1])
    return build.rebuild(node, starts), build.rebuild(node, steps)
