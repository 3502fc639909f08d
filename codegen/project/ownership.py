"""Ties recorded files to their specs, and so decides which of them are orphans."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from nuvecgen.codegen.emit.triton.linking import RUNTIME
from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.output.record import Owner, Record
from nuvecgen.codegen.project.settings import TTIR, Settings
from nuvecgen.codegen.spec import library
from nuvecgen.codegen.spec.model import Spec


def target_folder(target: str) -> str:
    return f"{target}_ops/"


class Ownership:
    def __init__(self, settings: Settings, specs: Sequence[Spec]) -> None:
        self._out = settings.out.resolve()
        routes = {s.name: None if s.is_builtin else self._route_to(s.path) for s in specs}
        self.owners = {op: Owner(op, route) for op, route in routes.items()}
        # With dtypes filtered out, that a build makes no file says nothing about the spec.
        # TTIR files mean nothing without the manifest, which the build replaces.
        complete = (target for target in settings.targets if target == TTIR or not settings.dtypes)
        self._complete = tuple(map(target_folder, complete))
        self._inlines = settings.runtime == "inline" and "triton" in settings.targets
        self._is_whole = settings.is_whole
        homes = (self._out, Path.cwd(), *(s.path.resolve() for s in specs if not s.is_builtin))
        self._landmarks = list(dict.fromkeys(p for home in homes for p in (home, *home.parents)))
        self._located = cache(self._locate)
        self.lost: dict[Owner, None] = {}
        """The owners whose files stay, though their specs are nowhere to be found."""

    def current_owner(self, name: str, recorded: Owner) -> Owner | None:
        """The owner of a recorded file that this build does not make, or None for an orphan."""
        if name == RUNTIME and self._inlines:
            return None
        if recorded.op in self.owners:
            return None if name.startswith(self._complete) else self.owners[recorded.op]
        if found := recorded if recorded.op is None else self._located(recorded):
            return found
        if self._may_be_astray(recorded) and (self._out / name).exists():
            self.lost[recorded] = None
            return recorded
        return None

    def displaced(self, record: Record) -> list[Owner]:
        """Other specs that still exist, and whose files this build takes over by name."""
        owners = dict.fromkeys(entry.owner for entry in record.values())
        rivals = (owner for owner in owners if self.owners.get(owner.op or "", owner) != owner)
        found = filter(None, map(self._located, rivals))
        return [owner for owner in found if owner not in self.owners.values()]

    def _route_to(self, path: Path) -> str:
        try:
            return Path(os.path.relpath(path.resolve(), self._out)).as_posix()
        except ValueError:
            raise UserError(f"{path}: Keep a spec and its output on one drive.") from None

    def _locate(self, owner: Owner) -> Owner | None:
        """A route climbs to a folder that holds both ends. Once the output folder has moved, that
        one is still above the other specs, or above the working folder."""
        if owner.spec is None:
            return owner if owner.op in library.builtin_names() else None
        if (self._out / owner.spec).is_file() and _makes(self._out / owner.spec, owner.op):
            return owner
        climb, descent = _halves(owner.spec)
        paths = (folder / descent for folder in self._landmarks if climb.parts)
        path = next((p for p in paths if os.path.isfile(p) and _makes(p, owner.op)), None)
        return Owner(owner.op, self._route_to(path)) if path else None

    def _may_be_astray(self, owner: Owner) -> bool:
        """A spec that was deleted leaves the top folder of its route behind."""
        climb, descent = _halves(owner.spec or "")
        if self._is_whole or not climb.parts or len(descent.parts) < 2:
            return False
        return not os.path.isdir(self._out / climb / descent.parts[0])


def _halves(route: str) -> tuple[Path, Path]:
    parts = Path(route).parts
    top = len(list(takewhile("..".__eq__, parts)))
    return Path(*parts[:top]), Path(*parts[top:])


def _makes(path: Path, op: str | None) -> bool:
    try:
        return library.read(path).name == op
    except UserError:
        # Somebody is in the middle of editing it.
        return True
