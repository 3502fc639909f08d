"""A Metal file whose entry points are compiled as they are first used."""

import difflib
import math
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from nuvecgen.codegen.run.emulator.counts import counted_launches
from nuvecgen.codegen.run.emulator.entries import MAX_BUFFERS
from nuvecgen.codegen.run.emulator.errors import CompileError
from nuvecgen.codegen.run.emulator.runtime import Extent, Kernel, Traffic
from nuvecgen.codegen.run.emulator.toolchain import find_toolchain
from nuvecgen.codegen.run.emulator.translate import Translation

MAX_THREADS = 1024


class Library:
    """The kernels in one `.metal` text.

    `constants` gives function constants by index; the others are 0. `#include` searches `folders`.
    """

    def __init__(
        self, text: str, constants: Mapping[int, float] | None = None, folders: Sequence[Path] = ()
    ) -> None:
        self._toolchain = find_toolchain()
        self._translation = Translation(self._toolchain.preprocess(text, folders), constants)
        self._kernels: dict[tuple[str, bool], Kernel] = {}

    @property
    def entries(self) -> tuple[str, ...]:
        """The host names of the entry points, in the order of the file."""
        return tuple(self._translation.entries)

    def compile(self, entry: str) -> None:
        """Compiles `entry` without running it. `launch` does this when it has to."""
        self._kernel(entry)

    def optimized(self, entry: str) -> str:
        """The LLVM IR that is counted, with a call of `emu_count` for each cost of a block."""
        return self._toolchain.optimized(self._source(entry))

    def launch(
        self,
        entry: str,
        buffers: Sequence[npt.NDArray[Any]],
        groups: int | Extent,
        threads: int | Extent,
    ) -> Traffic:
        """Runs `groups` threadgroups of `threads` threads, with `buffers[i]` in slot i.

        The arrays are written in place. After a `KernelFault` they hold what was stored so far.
        """
        grid, group = _extent("groups", groups), _extent("threads", threads)
        if not 1 <= math.prod(group) <= MAX_THREADS:
            raise ValueError(f"a threadgroup has 1 to {MAX_THREADS} threads, not {threads}")
        if math.prod(grid) * math.prod(group) >= 1 << 32:
            raise ValueError("the emulator runs fewer than 2^32 threads in one launch")
        _check_buffers(buffers)
        return self._kernel(entry).launch(buffers, grid, group)

    def _kernel(self, entry: str) -> Kernel:
        is_counted = counted_launches.get() is not None
        if (entry, is_counted) not in self._kernels:
            build = self._toolchain.counted_kernel if is_counted else self._toolchain.kernel
            self._kernels[entry, is_counted] = Kernel(entry, build(self._source(entry)))
        return self._kernels[entry, is_counted]

    def _source(self, entry: str) -> str:
        if entry not in self._translation.entries:
            nearest = ", ".join(difflib.get_close_matches(entry, self.entries, cutoff=0))
            raise CompileError(f"no kernel is named '{entry}'; nearest: {nearest or 'none'}")
        return self._translation.source(entry)


def _extent(name: str, value: int | Extent) -> Extent:
    axes = [
        operator.index(axis) for axis in (value if isinstance(value, Sequence) else (value, 1, 1))
    ]
    if len(axes) != 3 or min(axes) < 0:
        raise ValueError(f"{name} is one count or three, none negative, not {value}")
    return axes[0], axes[1], axes[2]


def _check_buffers(buffers: Sequence[npt.NDArray[Any]]) -> None:
    if len(buffers) > MAX_BUFFERS:
        raise ValueError(f"Metal has {MAX_BUFFERS} buffer slots, not {len(buffers)}")
    for slot, array in enumerate(buffers):
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise TypeError(f"buffer {slot} is not a NumPy array of plain data")
        if not array.flags.c_contiguous:
            raise ValueError(f"buffer {slot} is not C-contiguous")
