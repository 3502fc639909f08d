"""`nuvecgen explain`. Every string becomes a `Text`, so that none is read as markup."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.review.example import choose_example
from nuvecgen.codegen.review.execution import (
    CAVEAT,
    Choice,
    Execution,
    Launch,
    Pass,
    Saved,
    execution,
)
from nuvecgen.codegen.review.mathematics import Equations, Mathematics, mathematics, signature_rows
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.spec.library import Library, builtin, builtin_names, find, is_internal
from nuvecgen.codegen.spec.model import Spec

_WIDEST = 100
_PIPED_WIDTH = 80
_INDENT = 2
_CONTINUED = "    "
_BREAKS = (r" (?=(if|else) )", r" (?=[-+|&] )", r"(?<=,) ", r" (?=[*/] )")
_CODE_STYLES = {r"\b\w+(?=\()": "blue", r"\b(grad|tangent)_\w+": "magenta", r"#.*": "not bold dim"}


def print_explanation(word: str, wishes: Wishes, *, allow_native: bool = False) -> None:
    spec, library = _find(word), Library(allow_native=allow_native)
    signature, overloads = plans(spec, library)
    example = choose_example(spec, signature, wishes)
    formulas = mathematics(spec, library, elaborate(spec, library), example.dtypes)
    run = execution(signature, overloads, example)

    console = Console(highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _PIPED_WIDTH
    sections = [*_overview(spec), *_formulas(formulas, run, console.width), *_costs(run)]
    for at, section in enumerate(sections):
        _print(console, Padding(section, (int(at > 0), 0, 0, 0)))


def _find(word: str) -> Spec:
    if Path(word).is_dir():
        if word in builtin_names():
            return builtin(word)
        raise UserError(f"{word}: This is a folder, and `explain` takes one spec.")
    if is_internal(Path(word)):
        raise UserError(f"{word}: This is a part of other built-ins, and not an op of its own.")
    return find(word)


def _overview(spec: Spec) -> Iterator[RenderableType]:
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n\s*\n", spec.doc) if part]
    yield _section(_text(spec.name, "bold"), *map(_text, paragraphs))
    rows = signature_rows(spec).items()
    yield _section(_heading("Signature"), _labelled((key, "\n".join(row)) for key, row in rows))


def _formulas(formulas: Mathematics, run: Execution, width: int) -> Iterator[RenderableType]:
    yield _equations(formulas.forward, width)
    if not run.has_derivative:
        reason = "There are none for these dtypes." if formulas.rules else "This op has none."
        yield _section(_heading("Derivatives"), _text(reason))
        return
    is_complex = "complex" in map(kind_of, run.example.dtypes.values())
    for rule in (is_complex and formulas.complex_rules) or formulas.rules:
        yield _equations(rule, width)
    yield _section(_heading("Ties and kinks"), *map(_text, formulas.kinks))


def _equations(equations: Equations, width: int) -> RenderableType:
    lines = []
    for line in equations.text.split("\n"):
        for piece in _wrapped(line, width - _INDENT):
            lines.append(_text(piece))
            for pattern, style in _CODE_STYLES.items():
                lines[-1].highlight_regex(pattern, style)
    return _section(_heading(equations.title, ", ".join(equations.facts) + "."), *lines)


def _wrapped(line: str, room: int) -> Iterator[str]:
    """Breaks a formula before its outermost operator that fits, and a comment between words."""
    code, mark, comment = line.partition("#")
    if mark and len(line) > room:
        yield from textwrap.wrap(mark + comment, room, subsequent_indent="# ")
        line = code.rstrip()
        if not line:
            return
    while len(line) > room:
        breaks = [
            (line.count("(", 0, at) - line.count(")", 0, at), rank, -at)
            for rank, pattern in enumerate(_BREAKS)
            for at in (match.start() for match in re.finditer(pattern, line))
            if room // 4 + len(_CONTINUED) < at <= room
        ]
        if not breaks:
            break
        cut = -min(breaks)[2]
        yield line[:cut]
        line = _CONTINUED + line[cut + 1 :]
    yield line


def _costs(run: Execution) -> Iterator[RenderableType]:
    settings = _text("  ".join(run.example.settings()))
    yield _section(
        _heading("Example call", "Change it with --size, --dtype and --param."), settings
    )
    if run.has_derivative:
        yield _section(_heading("Saved for backward"), _saved(run.saved))
    if run.choices:
        remark = "With the bytes that storing takes, or would take."
        yield _section(_heading("Stored or recomputed", remark), *map(_choice, run.choices))
    for one in run.passes:
        yield _launches(one)
    yield _text(CAVEAT, "dim")


def _saved(values: Sequence[Saved]) -> RenderableType:
    if not values:
        return _text("Nothing.")
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "left", "left", "right", "left"):
        table.add_column(justify=justify, overflow="fold")
    for value in values:
        condition = f"when {value.condition}" if value.condition else ""
        cells = (value.name, value.role, value.type, str(value.size or ""), condition)
        table.add_row(*(_text(cell, "" if value.size else "dim") for cell in cells))
    return table


def _choice(choice: Choice) -> RenderableType:
    title = _text(f"{choice.verdict}  {choice.names}  {choice.size}")
    return _section(title, _text(choice.reason, "dim"))


def _launches(one: Pass) -> RenderableType:
    parts = [*map(_text, filter(None, [one.remark])), *map(_launch, one.launches)]
    if one.own_sizes:
        parts.append(_text(f"Metal chooses {', '.join(one.own_sizes)} at these sizes.", "dim"))
    return _section(_heading(f"{one.title} kernels", one.summary), *parts)


def _launch(launch: Launch) -> RenderableType:
    rows = [("when", launch.condition)] if launch.condition else []
    rows.append(("how", launch.summary))
    traffic = launch.traffic
    if traffic is None:
        return _section(_text(f"{launch.name}  not in this call", "dim"), _labelled(rows, "dim"))
    width = max(map(len, (*traffic.read, *traffic.written)), default=0)
    for label, amounts in (("reads", traffic.read), ("writes", traffic.written)):
        lines = [f"{name:{width}}  {amount!s:>9}" for name, amount in amounts.items()]
        rows.append((label, "\n".join(lines) or "nothing"))
    rows.append(("bytes", traffic.total.formula))
    rows += [("slow", shortfall) for shortfall in launch.shortfalls]
    return _section(_heading(launch.name, str(traffic.total), "bold"), _labelled(rows))


def _labelled(rows: Iterable[tuple[str, str]], style: str = "") -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=len("writes"), no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(_text(label, "dim"), _text(value, style))
    return table


def _section(title: RenderableType, *body: RenderableType) -> RenderableType:
    return Group(title, Padding(Group(*body), (0, 0, 0, _INDENT)))


def _heading(title: str, remark: str = "", style: str = "bold cyan") -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_row(_text(title, style), _text(remark, "dim"))
    return table


def _text(words: str, style: str = "") -> Text:
    """A spec's control characters would otherwise reach the terminal."""
    safe = "".join(char if char.isprintable() or char == "\n" else " " for char in words)
    return Text(safe, style, overflow="fold")


def _print(console: Console, renderable: RenderableType) -> None:
    """Without the spaces that pad a table's lines, which a file or a diff would keep."""
    for line in console.render_lines(renderable, pad=False):
        text = Text.assemble(*((s.text, s.style or "") for s in line))
        text.rstrip()
        console.print(text, soft_wrap=True)
