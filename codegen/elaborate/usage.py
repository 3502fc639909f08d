"""What the forms share: checks of a call's arguments and of the dimensions that it names."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from nuvecgen.codegen.elaborate.expressions import Reader
from nuvecgen.codegen.elaborate.scope import Value, describe
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Node


def check_usage(
    reader: Reader, call: ast.Call, usage: str, count: range, keywords: Sequence[str] | None = ()
) -> dict[str, ast.expr]:
    """Checks the call against its usage, and returns its keywords. None allows any keyword."""
    for keyword in call.keywords:
        if keyword.arg is None or (keywords is not None and keyword.arg not in keywords):
            raise reader.error(keyword, f"Unknown keyword `{keyword.arg}`. Write `{usage}`.")
    if len(call.args) not in count:
        raise reader.error(call, f"Wrong number of arguments. Write `{usage}`.")
    return {keyword.arg or "": keyword.value for keyword in call.keywords}


def flag_keyword(reader: Reader, keywords: dict[str, ast.expr], name: str, default: bool) -> Node:
    if name not in keywords:
        return build.const(default, BOOL)
    return build.flag(reader.condition(keywords[name], "where(c, a, b)"))


def exactly(count: int) -> range:
    return range(count, count + 1)


def at_least(count: int) -> range:
    return range(count, 2**31)


def own_dims(reader: Reader, trees: Sequence[ast.expr], dims: frozenset[str]) -> tuple[str, ...]:
    """The dimensions that `trees` name, each of which the operand must have."""
    found: tuple[str, ...] = ()
    for tree in trees:
        for dim in reader.dims(tree):
            if dim not in dims:
                raise reader.error(tree, f"The operand has {describe(dims)}, and no `{dim}`.")
            if dim in found:
                raise reader.error(tree, f"`{dim}` is named twice.")
            found += (dim,)
    return found


def dimension_keyword(keyword: ast.keyword) -> ast.expr:
    """`...` cannot be a keyword, so `_` stands for it."""
    name = ast.Constant(...) if keyword.arg == "_" else ast.Name(keyword.arg or "")
    return ast.copy_location(name, keyword)


def widened(x: Value) -> Node:
    """Sums and products of bools and integers are 64-bit."""
    node = x.as_term.node
    return node if node.type.is_inexact else build.convert(node, INDEX)


def one_dim(reader: Reader, tree: ast.expr) -> str:
    dims = reader.dims(tree)
    if len(dims) != 1:
        raise reader.error(tree, f"Expected one dimension here, not {describe(dims)}.")
    return dims[0]
