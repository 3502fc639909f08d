"""Moves a hand-written body's threadgroup variables into the memory that its entry point declares.

Metal allows them only in a kernel itself, and the body becomes a function that hosts can call.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Mapping
from contextlib import suppress

from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph.own_kernel import OwnKernel

_MOST_BYTES = 32 * 1024
_COMMENT = r"//.*|/\*(?s:.*?)\*/"
_VARIABLE = re.compile(
    rf"{_COMMENT}|\bthreadgroup\s+(?P<type>(?:unsigned\s+)?[\w:]+(?:\s*<[^;>]*>)?)\s+(?P<name>\w+)\s*"
    r"(?P<axes>(?:\[[^\]]*\]\s*)*)(?P<end>[;,=])"
)
_CONSTANT = re.compile(r"\bconst(?:expr)?\s+(?:unsigned\s+)?\w+\s+(\w+)\s*=([^;]+);")
_TYPE = re.compile(r"(?:metal::)?(?:atomic_|atomic\s*<\s*)?(?:unsigned\s+)?(\w+?)([234]?)\s*>?")
_BYTES = {
    **dict.fromkeys(("bool", "char", "uchar", "int8_t", "uint8_t"), 1),
    **dict.fromkeys(("half", "bfloat", "short", "ushort", "int16_t", "uint16_t"), 2),
    **dict.fromkeys(("float", "int", "uint", "int32_t", "uint32_t"), 4),
    **dict.fromkeys(("long", "ulong", "int64_t", "uint64_t", "size_t"), 8),
}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.RShift: operator.rshift,
}


def hoisted(
    kernel: OwnKernel, numbers: Mapping[str, int], widths: Mapping[str, int]
) -> tuple[str, int]:
    """The body, and how many `long`s it needs. `widths` has each type variable's most bytes."""
    known, sizes, total = dict(numbers), _BYTES | dict(widths), 0
    for name, text in _CONSTANT.findall(re.sub(_COMMENT, "", kernel.source)):
        with suppress(ValueError):
            value = _number(text, known)
            # Of two in different blocks, the larger leaves room for both.
            known[name] = max(value, known.get(name, value))

    def moved(match: re.Match[str]) -> str:
        nonlocal total
        if not match["name"]:
            return match[0]
        type, name, axes, at = match["type"], match["name"], match["axes"].strip(), match.start()
        parts = _TYPE.fullmatch(type)
        if match["end"] != ";":
            message = "Declare one threadgroup variable in a statement, and give it no value there."
            raise SpecError(kernel.locate(at), message)
        if not parts or (type not in sizes and parts[1] not in sizes):
            message = f"The size of `{type}` is not known here. Use arrays of numbers."
            raise SpecError(kernel.locate(match.start("type")), message)
        try:
            count = math.prod(_number(own, known) for own in re.findall(r"\[(.*?)\]", axes))
        except ValueError:
            message = f"The size of `{name}` must be arithmetic on numbers and fixed `constants`."
            raise SpecError(kernel.locate(match.start("axes")), message) from None
        width = sizes.get(type) or sizes[parts[1]] * {"": 1, "2": 2}.get(parts[2], 4)
        start, total = total, total + -(-count * width // 16) * 16
        if total > _MOST_BYTES:
            message = (
                f"With `{name}`, threadgroup memory is {total} bytes. Metal has {_MOST_BYTES}."
            )
            raise SpecError(kernel.locate(at), message)
        declared, pointer = (f"(&{name}){axes}", f" (*){axes}") if axes else (f"&{name}", "*")
        place = f"reinterpret_cast<threadgroup {type}{pointer}>(launch_shared + {start // 8})"
        return f"threadgroup {type} {declared} = *{place};"

    return _VARIABLE.sub(moved, kernel.source), total // 8


def _number(text: str, known: Mapping[str, int]) -> int:
    def value(part: ast.AST) -> int:
        match part:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) if name in known:
                return known[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return int(_OPERATORS[type(op)](value(left), value(right)))
        raise ValueError(text)

    try:
        return value(ast.parse(re.sub(r"\b(\d+)[uUlL]+\b", r"\1", text.strip()), mode="eval").body)
    except (SyntaxError, ArithmeticError, RecursionError):
        raise ValueError(text) from None
