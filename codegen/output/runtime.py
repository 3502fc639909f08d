"""Whether a folder's Triton modules each hold the runtime, or share one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from nuvecgen.codegen.emit.triton.linking import RUNTIME
from nuvecgen.codegen.errors import UserError, counted
from nuvecgen.codegen.output.record import LOCK, RECORD, Ledger, Owner, Record, digest, read_record
from nuvecgen.codegen.output.survey import CurrentOwner, File


def is_triton_module(name: str) -> bool:
    folder, _, file = name.partition("/")
    return RUNTIME.startswith(f"{folder}/") and not file.startswith("_")


def recorded_runtime(record: Record) -> str | None:
    if RUNTIME in record:
        return "shared"
    return "inline" if any(map(is_triton_module, record)) else None


def runtime_of(folder: Path, ledger: Ledger) -> str:
    """The choice that it was made with. Without a record of that, its files tell."""
    recorded = recorded_runtime(read_record(folder, ledger.name) or {})
    return recorded or ("shared" if (folder / RUNTIME).is_file() else "inline")


def refuse_mixed_runtimes(
    folder: Path, files: Mapping[str, File], owner: CurrentOwner, *, allows_versions: bool = False
) -> None:
    """A module that a build leaves as it is must keep the runtime that it was made for."""
    record = read_record(folder, RECORD.name) or {}
    old, new = record.get(RUNTIME), files.get(RUNTIME)
    if old and new and (allows_versions or old.sha256 == digest(new.content)):
        return
    if not new and (not old or owner(RUNTIME, Owner())):
        return
    locked = read_record(folder, LOCK.name) or {}

    def stays(name: str) -> bool:
        if name in record:
            return owner(name, record[name].owner) is not None
        # Its record may have been lost.
        return (
            bool(old) and name not in locked and b"from ._runtime " in (folder / name).read_bytes()
        )

    paths = sorted((folder / RUNTIME).parent.glob("*.py"))
    names = (path.relative_to(folder).as_posix() for path in paths if path.is_file())
    if others := [
        name for name in names if is_triton_module(name) and name not in files and stays(name)
    ]:
        what = "another version of the shared" if old and new else f"the {recorded_runtime(record)}"
        raise UserError(
            f"{folder}: This folder has {what} runtime, and this build would leave "
            f"{counted(len(others), 'op')} on it, such as `{Path(others[0]).stem}`. Build all of "
            "its ops in one command."
        )
