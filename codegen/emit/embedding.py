"""Joins a module of ours, and all that it imports from us, into one file's text."""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from nuvecgen.codegen.emit import text
from nuvecgen.codegen.emit.python_source import Import, Source, import_block

_PACKAGE = "nuvecgen.codegen."


@dataclass(frozen=True)
class _Section:
    summary: str
    code: str
    """With the blank line that a formatter wants before a first function or class."""


def source_of(module: str) -> Source:
    """Read and not imported, since the runtime needs torch and the compiler does not."""
    path = Path(__file__).resolve().parents[1].joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return Source(path.read_text(encoding="utf-8"))


def embed(module: str, docstring: str, *, defers_annotations: bool) -> str:
    """Each module comes after those that it needs."""
    sources: dict[str, Source] = {}

    def visit(name: str) -> None:
        if name not in sources:
            source = source_of(name)
            for own in source.imports:
                if own.module.startswith(_PACKAGE):
                    visit(own.module.removeprefix(_PACKAGE))
            sources[name] = source

    visit(module)
    names = Counter(name for source in sources.values() for name in source.names)
    if clashes := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"These modules share a namespace, and two define {', '.join(clashes)}.")
    imports = (own for source in sources.values() for own in source.imports)
    outside = [own for own in imports if not own.module.startswith((_PACKAGE, "__future__"))]
    future = [Import("__future__", "annotations")] * defers_annotations
    return text.render(
        "embedded.py.jinja",
        docstring=docstring,
        imports=import_block([*future, *outside]),
        sections=[_section(source) for source in sources.values() if source.body],
    )


def _section(source: Source) -> _Section:
    summary = str(ast.get_docstring(source.tree)).partition("\n")[0]
    return _Section(summary, "\n" * source.body.startswith(("class ", "def ", "@")) + source.body)
