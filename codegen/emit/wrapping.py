"""Breaks long lines of Python and Metal where a formatter would."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nuvecgen.codegen.emit.text import WIDTH

_STRING = r'"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)*\''
_PYTHON_SPLITS = (
    (" for ",),
    (" if ", " else "),
    (" or ",),
    (" and ",),
    (" == ", " != ", " < ", " <= ", " > ", " >= "),
    (" | ",),
    (" & ",),
    (" + ", " - "),
    (" * ", " / ", " // ", " % "),
)


def wrap_python(text: str) -> str:
    return "\n".join(piece for line in text.split("\n") for piece in _wrap_python(line))


def wrap_metal(text: str) -> str:
    return "\n".join(piece for line in text.split("\n") for piece in _wrap_metal(line))


def _depths(line: str) -> list[int]:
    """How many brackets enclose each character. A string counts as enclosed."""
    masked = re.sub(_STRING, lambda string: f"({'_' * (len(string[0]) - 2)})", line)
    depths, depth = [], 0
    for char in masked:
        depth -= char in ")]}" and depth > 0
        depths.append(depth)
        depth += char in "([{"
    return depths


def _top_level(line: str, tokens: tuple[str, ...]) -> list[int]:
    depths = _depths(line)
    return [at for at, depth in enumerate(depths) if depth == 0 and line.startswith(tokens, at)]


def _pieces(line: str, cuts: list[int], skip: int) -> list[str]:
    starts = [0, *(cut + skip for cut in cuts)]
    return [line[start:end] for start, end in zip(starts, [*cuts, None], strict=True)]


def _brackets_to_open(line: str, room: int = WIDTH) -> tuple[str, str, str] | None:
    """The line cut around the contents of the last bracket pair that opens within the room."""
    openings = [at for at in _top_level(line, ("(", "[", "{")) if line[at + 1] not in ")]}"]
    if not openings:
        return None
    openings = [at for at in openings if at < room] or openings[:1]
    closing = _depths(line).index(0, openings[-1] + 1)
    return line[: openings[-1] + 1], line[openings[-1] + 1 : closing], line[closing:]


def _takes_brackets(value: str) -> bool:
    return bool(_top_level(value, (" ",)))


def _opens_in_place(line: str, value: str) -> bool:
    """With one operator and a bracket at an end, a bracket is opened in place of adding a pair."""
    splits = (_top_level(value, tokens) for tokens in _PYTHON_SPLITS)
    if len(next(filter(None, splits), [])) > 1 or not (value[-1] == ")" or value[0] == "("):
        return False
    while len(line) > WIDTH:
        parts = _brackets_to_open(line)
        if parts is None or len(parts[0]) > WIDTH:
            return False
        line = line[: len(line) - len(line.lstrip())] + parts[2]
    return True


def _wrap_python(line: str, *, is_enclosed: bool = False) -> Iterator[str]:
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if len(line) <= WIDTH or code.startswith(("#", '"""')):
        yield line
        return
    if is_enclosed and (string := re.fullmatch(f"({_STRING})(,?)", code)):
        yield from (indent + piece for piece in _wrap_string(string[1], string[2], len(indent)))
        return
    for tokens in _PYTHON_SPLITS if is_enclosed else ():
        if cuts := _top_level(code, tokens):
            for piece in _pieces(code, cuts, 1):
                yield from _wrap_python(indent + piece, is_enclosed=True)
            return

    statement = re.fullmatch(r"((?:[\w, ]+(?:: tl\.constexpr)? \+?=|return|if) )(.*?)(:?)", code)
    if statement and not is_enclosed:
        head, value, tail = statement.groups()
        if _top_level(value, (", ",)):
            yield from _wrap_python(f"{indent}{head}({value}){tail}")
            return
        is_late = value[0] != "{" and line.find("(", len(indent + head)) >= WIDTH
        if is_late or (_takes_brackets(value) and not _opens_in_place(line, value)):
            yield f"{indent}{head}("
            yield from _wrap_python(f"{indent}    {value}", is_enclosed=True)
            yield f"{indent}){tail}"
            return
    # A function's parameters are opened, and never its result's type.
    room = code.index("(") + 1 if code.startswith("def ") else WIDTH - len(indent)
    parts = _brackets_to_open(code, room)
    if parts is None:
        yield line
        return
    head, body, tail = parts
    items = _pieces(body.removesuffix(","), _top_level(body, (", ",)), 2)
    is_call = head.endswith("(") and re.search(r"[\w\])]\($", head)
    yield indent + head
    if len(items) == 1 and not body.endswith(",") and not head.endswith("{"):
        yield from _wrap_python(f"{indent}    {body}", is_enclosed=True)
    elif is_call and len(f"{indent}    {body}") <= WIDTH:
        yield f"{indent}    {body}"
    else:
        for item in items:
            yield from _wrap_python(f"{indent}    {item},", is_enclosed=True)
    yield from _wrap_python(indent + tail)


def _wrap_string(string: str, comma: str, indent: int) -> list[str]:
    """Breaks at spaces, which are never part of an escape."""
    quote, room = string[0], WIDTH - indent - len('    ""')
    pieces = re.findall(rf".{{1,{room - 1}}}(?: |$)|\S+ ?", string[1:-1])
    return ["(", *(f"    {quote}{piece}{quote}" for piece in pieces), f"){comma}"]


def _wrap_metal(line: str) -> Iterator[str]:
    """Fills lines, breaking at the shallowest comma or operator that fits."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    is_code = not line.lstrip().startswith(("//", "#", "INSTANTIATE")) and not line.endswith("\\")
    while len(line) > WIDTH and is_code:
        depths = _depths(line)
        breaks = [
            match.end()
            for match in re.finditer(r"(?:,| [-+*/?:=]| &&| \|\|) ", line[:WIDTH])
            if match.end() > WIDTH // 3
        ]
        if not breaks:
            break
        cut = min(reversed(breaks), key=lambda at: depths[at - 1])
        yield line[:cut].rstrip()
        line = indent + line[cut:]
    yield line
