"""Brings the output folder up to date, in an order that is safe to interrupt at any point."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.output.lock import locked
from nuvecgen.codegen.output.paths import ObstacleError, read_inside
from nuvecgen.codegen.output.record import RECORD, Ledger, encode, read_record
from nuvecgen.codegen.output.survey import NOT_OURS, CurrentOwner, File, State, Survey, survey

TO_WRITE = (State.MISSING, State.STALE, State.EDITED, State.UNRECORDED)

_REFUSALS = {
    State.EDITED: "This generated file was edited. Pass --force to overwrite it.",
    State.UNRECORDED: (
        "No record says that nuvecgen wrote this file. Move it away, or pass --force to "
        "overwrite it."
    ),
    **NOT_OURS,
}


def update(
    folder: Path,
    files: Mapping[str, File],
    current_owner: CurrentOwner,
    note: Callable[[str], None],
    *,
    force: bool = False,
    ledger: Ledger = RECORD,
) -> Survey:
    """Returns the state in which it found the folder."""
    if folder.exists() and not folder.is_dir():
        raise ObstacleError(f"{folder}: This is a file, and the output needs a folder here.")
    folder.resolve().mkdir(parents=True, exist_ok=True)
    with locked(folder, note):
        found = survey(folder, files, current_owner, ledger)
        refuse(found, *(NOT_OURS if force else _REFUSALS))
        _recover(found)
        if found.recorded != found.next_record or found.interrupted or found.having(*TO_WRITE):
            _write(found)
    return found


def refuse(found: Survey, *states: State) -> None:
    if names := found.having(*states):
        reasons = (f"{found.folder / name}: {_REFUSALS[found.states[name]]}" for name in names)
        raise UserError("\n".join(reasons))


def replace_file(path: Path, content: bytes) -> None:
    """For a lone file that no build can make again, so it is synced before it is renamed."""
    _create(_temporary(path), content, path)
    with _temporary(path).open("ab") as file:
        os.fsync(file.fileno())
    _temporary(path).replace(path)


def _recover(found: Survey) -> None:
    """Settles what a killed build left, before this build's pending record replaces its own."""
    if found.interrupted:
        record, known = found.record_path, {**(found.recorded or {}), **found.interrupted}
        _create(_temporary(record), encode(known, found.ledger), record)
        _temporary(record).replace(record)
    for name in read_record(found.folder, found.ledger.pending) or {}:
        with suppress(ObstacleError):
            read_inside(found.folder, name)
            _temporary(found.folder / name).unlink(missing_ok=True)
    if (pending := found.folder / found.ledger.pending).exists():
        pending.unlink()


def _write(found: Survey) -> None:
    pending = found.folder / found.ledger.pending
    contents = {found.folder / name: found.files[name].content for name in found.having(*TO_WRITE)}
    # A full disk or a read-only folder shows here, before any file is replaced.
    try:
        _create(pending, encode(found.next_record, found.ledger), found.record_path)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _create(_temporary(path), content, path)
        for name in found.having(State.ORPHANED):
            (found.folder / name).unlink()
    except BaseException:
        for leftover in (*map(_temporary, contents), pending):
            with suppress(OSError):
                leftover.unlink()
        raise

    for path in contents:
        _temporary(path).replace(path)
    pending.replace(found.record_path)
    _remove_empty_folders(found)


def _remove_empty_folders(found: Survey) -> None:
    for name in found.having(State.ORPHANED):
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (found.folder / parent).rmdir()


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name}.nuvecgen-tmp")


def _create(path: Path, content: bytes, target: Path) -> None:
    """`target` is the file that `path` will become, and the one that the user knows."""
    try:
        path.unlink(missing_ok=True)
        # Exclusive creation follows no link and, unlike `tempfile`, honours the umask.
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        raise UserError(f"{target}: Cannot write it: {error.strerror}.") from None
