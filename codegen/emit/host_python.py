"""Prints what the host computes as Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping

from nuvecgen.codegen.emit.code import Binding, Code, fill_in_order, number, python_choice
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.graph.node import Node

# Only Triton's launchers need these, so no manifest has them.
_FOR_RUNS = {
    "shift_left": "{0} << {1}",
    "shift_right": "{0} >> {1}",
    "gcd": "math.gcd({0}, {1})",
    "next_power_of_two": "_next_power_of_two({0})",
    "run_length": "_run_length({0}, {1})",
}


def literal(value: object) -> str:
    if isinstance(value, str) and '"' in value and "'" not in value:
        return "'" + value.encode("unicode_escape").decode() + "'"
    if isinstance(value, str):
        return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    if isinstance(value, tuple):
        return tuple_of(map(literal, value))
    if isinstance(value, Mapping):
        return dict_of({key: literal(own) for key, own in value.items()})
    if isinstance(value, float):
        return repr(value).replace("e+", "e") if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def tuple_of(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' if len(listed) == 1 else ''})"


def dict_of(entries: Mapping[str, str]) -> str:
    """The values are code already."""
    return "{" + ", ".join(f"{literal(key)}: {value}" for key, value in entries.items()) + "}"


def expression(node: Node, leaf: Callable[[Node], Code | None]) -> Code:
    """`leaf` gives the text of params, sizes, and whatever else has a name already."""
    if code := leaf(node):
        return code
    if node.op == "const":
        return number(literal(node.value))
    operands = [expression(arg, leaf) for arg in node.args]
    if node.op == "pick":
        whole, position = (operand.text for operand in operands)
        is_inside = lists.is_own_entry(node)
        return Code(f"{whole}[{position}]" if is_inside else f"_pick({whole}, {position})")
    if node.op in ("list", "fold"):
        (dim,) = node.over
        counter, count = (expression(n, leaf).text for n in (lists.entry(dim), build.size(dim)))
        terms = f"{operands[0].at(Binding.LOGIC)} for {counter} in range({count})"
        if node.name in ("max", "min"):
            return Code(f"{node.name}(({terms}), default={lists.FOLDS[node.name][1]})")
        return Code(f"{'math.prod' if node.name == 'prod' else node.name or 'tuple'}({terms})")
    if node.op == "convert" and node.type.kind == "int" and node.args[0].type.kind == "float":
        is_whole = node.args[0].op in ("floor", "ceil")
        return operands[0] if is_whole else Code(f"int({operands[0].text})")
    if node.op in ("convert", "flag"):
        return operands[0]
    if node.op == "where":
        return python_choice(*operands)
    if node.op == "not" and operands[0].operator in ("==", "!="):
        compared = node.args[0].args[0] if node.args[0].op == "flag" else node.args[0]
        if compared.op in ("equal", "not_equal"):
            return expression(build.negation(compared), leaf)
    if node.op == "not" and operands[0].operator == "is not":
        return Code(operands[0].text.replace(" is not ", " is "), operands[0].binding)
    spelling = HOST_OPS.get(node.op) or _FOR_RUNS[node.op]
    return fill_in_order(spelling, operands)
