"""The files of one `nuvecgen build`: writes or checks them, and tells the user what it found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from nuvecgen.codegen.emit.triton.linking import RUNTIME
from nuvecgen.codegen.errors import UserError, counted
from nuvecgen.codegen.output.check import require_fresh
from nuvecgen.codegen.output.record import RECORD, Owner, digest, read_record
from nuvecgen.codegen.output.runtime import is_triton_module, recorded_runtime
from nuvecgen.codegen.output.survey import File, State, Survey, survey
from nuvecgen.codegen.output.update import TO_WRITE, update
from nuvecgen.codegen.project.ownership import Ownership
from nuvecgen.codegen.project.settings import Settings

Note = Callable[[str], None]


@dataclass(frozen=True)
class Build:
    """The text of every file, before anything is written."""

    settings: Settings
    files: dict[str, File]
    ownership: Ownership

    def check(self, note: Note) -> list[str]:
        """Returns the lines that tell the user that all is well."""
        found = survey(self.settings.out, self.files, self.ownership.current_owner)
        _note_lost_record(found, note)
        require_fresh(found, self.settings.command)
        return [f"{self._size()} in {found.folder}: up to date."]

    def write(self, note: Note, *, force: bool = False) -> list[str]:
        """Returns the lines that tell the user what changed."""
        owner = self.ownership.current_owner
        self._refuse_mixed_runtimes()
        found = update(self.settings.out, self.files, owner, note, force=force)
        _note_lost_record(found, note)
        for other in self.ownership.displaced(found.recorded or {}):
            source = found.folder / other.spec if other.spec else "the built-in"
            note(f"{found.folder}: warning: `{other.op}` was last built from {source}.")
        for lost in sorted(self.ownership.lost, key=str):
            note(
                f"{found.folder}: warning: The spec of `{lost.op}` is no longer at {lost.spec}. "
                "Its files stay, in case this folder was moved. Build that spec, or delete them."
            )
        for name in found.having(State.EDITED_ORPHAN):
            note(f"{found.folder / name}: No spec makes this file now. It was edited, so it stays.")
        removed = found.having(State.ORPHANED)
        counts = (
            f"{len(found.having(*TO_WRITE))} written, {len(found.having(State.FRESH))} unchanged"
        )
        return [
            *(f"removed: {found.folder / name}" for name in removed),
            f"{self._size()} in {found.folder}: {counts}, {len(removed)} removed.",
        ]

    def _refuse_mixed_runtimes(self) -> None:
        """A module that this build leaves as it is must keep the runtime that it was made for."""
        folder = self.settings.out
        record = read_record(folder, RECORD.name) or {}
        old, new = record.get(RUNTIME), self.files.get(RUNTIME)
        is_same = (old and old.sha256) == (new and digest(new.content))
        if is_same or not (new or self.ownership.current_owner(RUNTIME, Owner()) is None):
            return
        others = [
            str(entry.owner.op)
            for name, entry in record.items()
            if is_triton_module(name) and name not in self.files and (folder / name).exists()
            if self.ownership.current_owner(name, entry.owner)
        ]
        if others:
            what = (
                "another version of the shared"
                if old and new
                else f"the {recorded_runtime(record)}"
            )
            raise UserError(
                f"{folder}: This folder has {what} runtime, and this build would leave "
                f"{counted(len(others), 'op')} on it, such as `{others[0]}`. Build all of its ops "
                "in one command."
            )

    def _size(self) -> str:
        ops = len({file.owner.op for file in self.files.values()} - {None})
        return f"{counted(ops, 'op')}, {len(self.files)} files"


def _note_lost_record(found: Survey, note: Note) -> None:
    if found.lost_record:
        note(
            f"{found.record_path}: The record is missing or unreadable. A build adopts "
            "identical files and prunes nothing."
        )
