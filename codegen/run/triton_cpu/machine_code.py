"""Reads registers, spills and memory instructions out of a compiled kernel."""

import functools
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import triton
from triton.compiler import CompiledKernel


@dataclass(frozen=True)
class MachineCode:
    text: str
    registers: int
    spill_bytes: int
    global_loads: dict[int, int]
    global_stores: dict[int, int]


@functools.lru_cache(maxsize=32)
def read_machine_code(kernel: CompiledKernel) -> MachineCode:
    if kernel.metadata.target.backend == "hip":
        return _read_amdgcn(kernel.asm["amdgcn"])
    return _read_cubin(kernel.asm["cubin"])


def _read_cubin(cubin: bytes) -> MachineCode:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", file.name]
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return MachineCode(
        text=text,
        registers=_number_after("REG:", text),
        spill_bytes=_number_after("STACK:", text),
        # LDGSTS is the asynchronous load into shared memory.
        global_loads=_tally(map(_sass_width, re.findall(r"\bLDG(?:STS)?(\.\S+)", text))),
        global_stores=_tally(map(_sass_width, re.findall(r"\bSTG(\.\S+)", text))),
    )


def _sass_width(modifiers: str) -> int:
    width = re.search(r"\.[US]?(8|16|64|128|256)\b", modifiers)
    return int(width[1]) if width else 32


def _read_amdgcn(text: str) -> MachineCode:
    def widths(access: str) -> Iterable[int]:
        pattern = rf"^\s*(?:global|buffer|flat)_{access}_\w*?(byte|short|dword)(?:x(\d))?"
        for unit, count in re.findall(pattern, text, re.MULTILINE):
            yield {"byte": 8, "short": 16, "dword": 32}[unit] * int(count or 1)

    return MachineCode(
        text=text,
        registers=_number_after(".vgpr_count:", text),
        spill_bytes=_number_after(".private_segment_fixed_size:", text),
        global_loads=_tally(widths("load")),
        global_stores=_tally(widths("store")),
    )


def _number_after(label: str, text: str) -> int:
    found = re.search(re.escape(label) + r"\s*(\d+)", text)
    if found is None:
        raise ValueError(f"the compiled kernel does not state {label!r}")
    return int(found[1])


def _tally(widths: Iterable[int]) -> dict[int, int]:
    return dict(sorted(Counter(widths).items()))
