"""The results of `nuvecgen check`, for a terminal and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from nuvecgen.codegen.errors import UserError, counted
from nuvecgen.codegen.project.checking import check_specs
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.verify.findings import Checked, Status

JSON_VERSION = 1

_COLOURS = {
    Status.PROVED: "bold green",
    Status.SAMPLED: "green",
    Status.PASSED: "green",
    Status.WARNING: "bold yellow",
    Status.NOT_RUN: "yellow",
    Status.FAILED: "bold red",
}
_UNWRAPPED = 100_000
"""A log is searched by line, so only a terminal gets wrapped text."""


def run_check(settings: Settings, note: Callable[[str], None], *, as_json: bool) -> int:
    """Prints each op's findings as they come, and returns the exit status."""
    results: list[Checked] = []
    errors: list[UserError] = []
    for result in check_specs(settings, note):
        if isinstance(result, UserError):
            errors.append(result)
            note(str(result))
        else:
            results.append(result)
            if not as_json:
                _print_result(result)
    if as_json:
        print(_json(results, errors), flush=True)
    elif results:
        _print_summary(results)
    if failed := [result.op for result in results if result.has_failed]:
        note(f"The check failed for {', '.join(failed)}.")
    return _exit_status(results, errors)


def _exit_status(results: Sequence[Checked], errors: Sequence[UserError]) -> int:
    return max([int(any(r.has_failed for r in results)), *(e.exit_status for e in errors)])


def _json(results: Sequence[Checked], errors: Sequence[UserError]) -> str:
    document = {
        "version": JSON_VERSION,
        "ok": _exit_status(results, errors) == 0,
        "ops": [{"op": r.op, "ok": not r.has_failed, **asdict(r)} for r in results],
        "errors": list(map(str, errors)),
    }
    return json.dumps(document, indent=2)


def _print_result(result: Checked) -> None:
    console = _console()
    console.print(Text(result.op, "bold"))
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=len("linearity"), no_wrap=True)
    table.add_column(min_width=max(map(len, Status)), no_wrap=True)
    table.add_column(overflow="fold")
    for finding in result.findings:
        colour = "yellow" if finding.is_weak else _COLOURS[finding.status]
        table.add_row(Text(finding.name), Text(finding.status, colour), Text(finding.detail))
    for line in console.render_lines(Padding(table, (0, 0, 1, 2), expand=False), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def _print_summary(results: Sequence[Checked]) -> None:
    counts = Counter(finding.status for result in results for finding in result.findings)
    parts = [
        Text(
            f"{counts[status]} {status}{'s' * (status == Status.WARNING and counts[status] > 1)}",
            colour,
        )
        for status, colour in _COLOURS.items()
        if counts[status]
    ]
    ops = f"{counted(len(results), 'op')}: "
    _console().print(Text.assemble(ops, Text(", ").join(parts), "."))


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_UNWRAPPED)
