"""Turns files, folders and names of built-ins into the specs of one build."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nuvecgen.codegen.compiler import DERIVATIVES
from nuvecgen.codegen.errors import SpecError, UserError, working_on
from nuvecgen.codegen.output.record import LOCK, RECORD
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.spec import library
from nuvecgen.codegen.spec.model import Spec


@dataclass
class Selection:
    specs: list[Spec] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    """The ops that were asked for one by one, and not through a folder."""
    errors: list[UserError] = field(default_factory=list)


def select(settings: Settings, note: Callable[[str], None]) -> Selection:
    """A bad spec does not stop the search, so that one run reports them all."""
    if not settings.specs:
        return Selection([library.builtin(name) for name in library.builtin_names()])
    selection = Selection()
    found: dict[Path, Spec] = {}
    for word in settings.specs:
        path = settings.root / word
        scanned = list(_scan(path, settings.out.resolve(), note)) if path.is_dir() else []
        for file in scanned or [path]:
            try:
                with working_on(file):
                    spec = library.read_despite_faults(file) if scanned else _named(word, file)
            except UserError as error:
                selection.errors.append(error)
                continue
            found.setdefault(spec.path.resolve(), spec)
            if not scanned:
                selection.named.add(spec.name)

    selection.specs = list(found.values())
    _drop_clashes(selection)
    return selection


def _named(word: str, path: Path) -> Spec:
    if not path.is_file() and word in library.builtin_names():
        return library.builtin(word)
    if path.is_dir():
        raise UserError(f"{path}: This folder holds no specs. `nuvecgen new NAME` starts one.")
    if library.is_internal(path):
        raise UserError(f"{path}: This is a part of other built-ins, and not an op of its own.")
    return library.find(path)


def _scan(top: Path, out: Path, note: Callable[[str], None]) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=fail):
        # In an output folder, the derivative files would clash with the specs they came from.
        is_output = RECORD.name in names or LOCK.name in names or Path(folder).resolve() == out
        skipped = DERIVATIVES if is_output else None
        visible = (name for name in subfolders if not name.startswith(".") and name != skipped)
        subfolders[:] = sorted(name for name in visible if Path(folder, name).resolve() != out)
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if not library.is_yaml(path) or library.is_internal(path):
                continue
            if library.is_other_yaml(path):
                note(f"{path}: Skipped, since it has no `op` or `forward` key.")
            else:
                yield path


def _drop_clashes(selection: Selection) -> None:
    """A library refuses only the first op whose name is taken, so ask until none is left."""
    while True:
        try:
            library.Library(selection.specs)
        except SpecError as error:
            selection.errors.append(error)
            selection.specs = [spec for spec in selection.specs if spec.location != error.location]
        else:
            return
