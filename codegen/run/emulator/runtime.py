"""Loads compiled kernels into this process and launches them through the C runtime."""

import ctypes
import functools
import math
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy.typing as npt

from nuvecgen.codegen.run.emulator.approximation import error_seed
from nuvecgen.codegen.run.emulator.counts import KINDS, CountedLaunch, Counts, counted_launches
from nuvecgen.codegen.run.emulator.entries import MAX_BUFFERS
from nuvecgen.codegen.run.emulator.errors import CompileError, KernelFault
from nuvecgen.codegen.run.emulator.toolchain import find_toolchain

# Loop iterations that the threads of one group may make in all. Native code ignores Ctrl-C.
LOOP_LIMIT = 1 << 30

Extent = tuple[int, int, int]

_one_launch_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Traffic:
    """What a launch did to each buffer, in bytes, indexed by slot."""

    loaded: tuple[int, ...]
    stored: tuple[int, ...]
    widest: tuple[int, ...]


# These two mirror native/runtime.h.
class _Buffer(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in ("data", "size", "writeable", "loaded", "stored", "widest")
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("groups", ctypes.c_uint32 * 3),
        ("threads", ctypes.c_uint32 * 3),
        ("loop_limit", ctypes.c_uint64),
        ("buffer_count", ctypes.c_uint64),
        ("buffers", _Buffer * MAX_BUFFERS),
        ("is_approximate", ctypes.c_uint32),
        ("error_seed", ctypes.c_uint32),
        ("counts", ctypes.POINTER(ctypes.c_uint64)),
        ("fault_thread", ctypes.c_uint64),
        ("fault", ctypes.c_char * 400),
    )


@functools.cache
def _runtime() -> ctypes.CDLL:
    if not hasattr(ctypes.CDLL(None), "tanh"):  # a Python that is not linked to libm
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    runtime = ctypes.CDLL(str(find_toolchain().runtime()))
    runtime.emu_launch.restype = None
    return runtime


class Kernel:
    """One compiled entry point."""

    def __init__(self, name: str, path: Path) -> None:
        self._name = name
        self._runtime = _runtime()  # first, because the kernel is linked to it
        try:
            module = ctypes.CDLL(str(path))
        except OSError as error:
            raise CompileError(f"kernel '{name}' does not link: {error}") from None
        self._address = ctypes.addressof(ctypes.c_char.in_dll(module, "emu_kernel"))
        # A process has a limited number of mappings, and a test run loads thousands of kernels.
        unload = weakref.finalize(self, ctypes.CDLL(None).dlclose, ctypes.c_void_p(module._handle))
        unload.atexit = False

    def launch(
        self, buffers: Sequence[npt.NDArray[Any]], groups: Extent, threads: Extent
    ) -> Traffic:
        launch = _Launch(self._address, groups, threads, LOOP_LIMIT, len(buffers))
        if (seed := error_seed.get()) is not None:
            launch.is_approximate, launch.error_seed = True, seed
        totals = (ctypes.c_uint64 * len(KINDS))()
        if (counted := counted_launches.get()) is not None:
            launch.counts = totals
        slots = launch.buffers[: len(buffers)]
        for slot, array in zip(slots, buffers, strict=True):
            slot.data = array.ctypes.data
            slot.size = array.nbytes
            slot.writeable = array.flags.writeable
        with _one_launch_at_a_time:
            self._runtime.emu_launch(ctypes.byref(launch))
        if launch.fault:
            group, thread = divmod(launch.fault_thread, math.prod(threads))
            raise KernelFault(
                f"{launch.fault.decode()}; in kernel '{self._name}', "
                f"thread {thread} of threadgroup {group}"
            )
        if counted is not None:
            sizes = math.prod(groups), math.prod(threads)
            counted.append(CountedLaunch(self._name, *sizes, Counts(*totals)))
        return Traffic(
            loaded=tuple(slot.loaded for slot in slots),
            stored=tuple(slot.stored for slot in slots),
            widest=tuple(slot.widest for slot in slots),
        )
