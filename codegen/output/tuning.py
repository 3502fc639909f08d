"""The file in which `nuvecgen tune` keeps its winners, and from which `build` takes them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.output.lock import locked
from nuvecgen.codegen.output.update import replace_file

TUNING = "nuvecgen-tuning.json"
FORMAT = 1


@dataclass(frozen=True)
class Entry:
    gpu: str
    op: str
    kernel: str
    call: str
    rule: str
    """The tiling that the rules give this call."""
    winner: dict[str, int]
    """What to change in it."""
    speedup: float
    fingerprint: str
    """Of the code that was timed."""

    @property
    def key(self) -> tuple[str, ...]:
        return self.gpu, self.op, self.kernel, self.call, self.rule


def read_tuning(path: Path) -> list[Entry]:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return []
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
        if type(document["format"]) is not int or document["format"] < 1:
            raise ValueError("`format` must be a positive integer")
        if document["format"] > FORMAT:
            raise UserError(
                f"{path}: This file has format {document['format']}, and this "
                f"nuvecgen reads format {FORMAT}. Upgrade nuvecgen."
            )
        return [_entry(gpu, fields) for gpu, own in document["gpus"].items() for fields in own]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else "it needs `format` and `gpus`"
        raise UserError(
            f"{path}: This file is damaged: {reason}. Mend it, or delete it and tune again."
        ) from None


def update_tuning(
    path: Path, change: Callable[[list[Entry]], list[Entry]], note: Callable[[str], None]
) -> None:
    """Reads the file afresh, since another GPU may be tuned at the same time."""
    with locked(path.parent, note):
        old = read_tuning(path)
        if (new := change(old)) != old:
            replace_file(path.resolve(), _encode(new))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge can leave one GPU twice, and the second would silently replace the first."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"it has {json.dumps(name)} twice")
        found[name] = value
    return found


def _entry(gpu: str, fields: Any) -> Entry:
    try:
        entry = Entry(gpu, **fields)
        has_texts = all(isinstance(text, str) for text in (*entry.key, entry.fingerprint))
        if has_texts and {*map(type, entry.winner.values())} == {int}:
            return entry
    except (TypeError, AttributeError):
        pass
    raise ValueError(f"{json.dumps(fields)[:200]} is not an entry")


def _encode(entries: Iterable[Entry]) -> bytes:
    """One line per entry, so that a diff shows which changed."""

    def line(entry: Entry) -> str:
        return "      " + json.dumps({n: v for n, v in asdict(entry).items() if n != "gpu"})

    groups = groupby(sorted(entries, key=lambda entry: entry.key), lambda entry: entry.gpu)
    gpus = ",\n".join(
        f"    {json.dumps(gpu)}: [\n" + ",\n".join(map(line, own)) + "\n    ]"
        for gpu, own in groups
    )
    return f'{{\n  "format": {FORMAT},\n  "gpus": {{\n{gpus}\n  }}\n}}\n'.encode()
