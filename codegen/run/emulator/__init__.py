"""Runs Metal kernels on the CPU and checks what they do. It is not an Apple GPU."""

from nuvecgen.codegen.run.emulator.approximation import approximate
from nuvecgen.codegen.run.emulator.counts import CountedLaunch, Counts, counting
from nuvecgen.codegen.run.emulator.errors import CompileError, EmulatorUnavailable, KernelFault
from nuvecgen.codegen.run.emulator.library import Library
from nuvecgen.codegen.run.emulator.runtime import Traffic

__all__ = [
    "CompileError",
    "CountedLaunch",
    "Counts",
    "EmulatorUnavailable",
    "KernelFault",
    "Library",
    "Traffic",
    "approximate",
    "counting",
]
