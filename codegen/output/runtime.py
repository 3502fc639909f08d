"""Whether a folder's Triton modules each hold the runtime, or share one."""

from __future__ import annotations

from pathlib import Path

from nuvecgen.codegen.emit.triton.linking import RUNTIME
from nuvecgen.codegen.output.record import Ledger, Record, read_record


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
