"""The files of one `nuvecgen build`: writes or checks them, and tells the user what it found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from nuvecgen.codegen.errors import counted
from nuvecgen.codegen.output.check import require_fresh
from nuvecgen.codegen.output.runtime import refuse_mixed_runtimes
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
        owner = self.ownership.current_owner
        refuse_mixed_runtimes(self.settings.out, self.files, owner, allows_versions=True)
        found = survey(self.settings.out, self.files, owner)
        _note_lost_record(found, note)
        require_fresh(found, self.settings.command)
        return [f"{self._size()} in {found.folder}: up to date."]

    def write(self, note: Note, *, force: bool = False) -> list[str]:
        """Returns the lines that tell the user what changed."""
        owner = self.ownership.current_owner
        refuse_mixed_runtimes(self.settings.out, self.files, owner)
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

    def _size(self) -> str:
        ops = len({file.owner.op for file in self.files.values()} - {None})
        return f"{counted(ops, 'op')}, {len(self.files)} files"


def _note_lost_record(found: Survey, note: Note) -> None:
    if found.lost_record:
        note(
            f"{found.record_path}: The record is missing or unreadable. A build adopts "
            "identical files and prunes nothing."
        )
