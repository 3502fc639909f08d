"""What every benchmark prints, and the data files in results/ that keep its figures."""

import argparse
import csv
import importlib.metadata
import platform
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def print_header(columns: Sequence[str]) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def versions(*packages: str) -> str:
    found = [f"Python {platform.python_version()}"]
    for package in packages:
        try:
            found.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            found.append(f"no {package}")
    return ", ".join(found)


def add_save_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", action="store_true", help="update this table in results/")


def read_results(name: str) -> list[list[str]]:
    """The rows of results/NAME.csv, without its note and its columns."""
    return _read(RESULTS / f"{name}.csv")[1][1:]


def save_results(
    name: str, note: str, columns: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    """Replaces the rows whose first cell recurs, so that a run of a few cases keeps the others.

    A table with another note or other columns starts anew, since the note holds the versions.
    """
    path = RESULTS / f"{name}.csv"
    comments = [f"# {line}\n" for line in textwrap.wrap(note, 98)]
    old_comments, old = _read(path) if path.exists() else ([], [])
    is_alike = old_comments == comments and old[:1] == [[*columns]]
    cases = _by_case(old[1:] if is_alike else []) | _by_case(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(comments)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([columns, *(row for own in cases.values() for row in own)])


def _read(path: Path) -> tuple[list[str], list[list[str]]]:
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    comments = [line for line in lines if line.startswith("#")]
    return comments, [*csv.reader(lines[len(comments) :])]


def _by_case(rows: Iterable[Iterable[object]]) -> dict[str, list[list[str]]]:
    cases: dict[str, list[list[str]]] = {}
    for row in rows:
        cells = [*map(str, row)]
        cases.setdefault(cells[0], []).append(cells)
    return cases
