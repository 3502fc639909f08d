"""The record of the files that a command wrote. It alone says which files are nuvecgen's."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.output.paths import ObstacleError, read_inside

FORMAT = 1

# A damaged record must not be able to name a file outside the folder.
_NAME = re.compile(r"(\w+/)*\w+\.\w+", re.ASCII)


@dataclass(frozen=True)
class Ledger:
    """Where a command keeps its record. Each has its own, so none prunes another's files."""

    name: str
    pending: str
    """The next record, while files move into place."""
    is_lock: bool
    """A lock names the nuvecgen that wrote it, and a file's spec only if it is no built-in."""


RECORD = Ledger("nuvecgen-record.json", ".nuvecgen-pending.json", is_lock=False)
LOCK = Ledger("nuvecgen-lock.json", ".nuvecgen-pending-lock.json", is_lock=True)


@dataclass(frozen=True)
class Owner:
    op: str | None = None
    """None for a file that all ops share."""
    spec: str | None = None
    """The path from the output folder to the spec. None for a built-in."""


@dataclass(frozen=True)
class Entry:
    owner: Owner
    sha256: str


Record = Mapping[str, Entry]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encode(record: Record, ledger: Ledger) -> bytes:
    """One line per file, so that branches which change different ops merge."""
    lines = []
    for name, entry in sorted(record.items()):
        spec = {} if ledger.is_lock and not entry.owner.spec else {"spec": entry.owner.spec}
        fields = {"op": entry.owner.op, **spec, "sha256": entry.sha256}
        lines.append(f"    {json.dumps(name)}: {json.dumps(fields)}")
    files = ",\n".join(lines)
    tool = f'  "nuvecgen": {json.dumps(_version())},\n' if ledger.is_lock else ""
    return f'{{\n  "format": {FORMAT},\n{tool}  "files": {{\n{files}\n  }}\n}}\n'.encode()


def _version() -> str | None:
    """None in a checkout that is not installed."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("nuvecgen")
    except PackageNotFoundError:
        return None


def read_record(folder: Path, name: str) -> Record | None:
    """None if the record is absent or damaged, as by a merge conflict."""
    return decode(read_inside(folder, name) or b"", folder / name)


def decode(content: bytes, path: Path) -> Record | None:
    try:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise UserError(
                f"{path}: This file has format {document['format']}, and this "
                f"nuvecgen reads format {FORMAT}. Upgrade nuvecgen."
            )
        return {file: _entry(file, **fields) for file, fields in document["files"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def read_interrupted(folder: Path, ledger: Ledger) -> Record:
    """The files that a killed build moved into place and did not get to record."""
    arrived = {}
    for name, entry in (read_record(folder, ledger.pending) or {}).items():
        with suppress(ObstacleError):
            content = read_inside(folder, name)
            if content is not None and digest(content) == entry.sha256:
                arrived[name] = entry
    return arrived


def _entry(name: str, op: object, sha256: object, spec: object = None) -> Entry:
    if not _NAME.fullmatch(name):
        raise ValueError(name)
    if not (isinstance(op, str | None) and isinstance(spec, str | None)):
        raise TypeError(name)
    return Entry(Owner(op, spec), str(sha256))
