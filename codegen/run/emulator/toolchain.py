"""Drives the clang and lld inside the ziglang wheel."""

import functools
import importlib.util
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nuvecgen.codegen.run.emulator import optimizer
from nuvecgen.codegen.run.emulator.cache import cached, digest
from nuvecgen.codegen.run.emulator.counters import add_counters
from nuvecgen.codegen.run.emulator.errors import CompileError, EmulatorUnavailable
from nuvecgen.codegen.run.emulator.instrument import instrument
from nuvecgen.codegen.run.emulator.rules import check_rules

MACHINES = ("x86_64", "aarch64")

_PACKAGE = Path(__file__).parent
_PRELUDE = ("scalars.h", "vectors.h", "math.h", "cooperation.h", "matrices.h", "arguments.h")

_PREPROCESS = (
    *("-E", "-x", "c++", "-std=c++14", "-undef", "-nostdsysteminc", "-nobuiltininc"),
    *("-D__METAL__", "-D__METAL_VERSION__=310", "-D__HAVE_BFLOAT__"),
)
_POSITION_INDEPENDENT = ("-mrelocation-model", "pic", "-pic-level", "2")
# Metal is compiled as C++ for OpenCL, where address spaces are part of a type.
_FRONT_END = (
    *("-x", "clcpp", "-cl-std=clc++2021", "-cl-ext=+all,-cl_khr_fp64,-__opencl_c_fp64"),
    *("-fno-builtin", "-fno-threadsafe-statics", "-fvisibility=hidden"),
    *("-ffp-contract=off", "-ffloat16-excess-precision=none", "-fbfloat16-excess-precision=none"),
    "-fno-strict-float-cast-overflow",  # saturate, so that both machines agree
    "-mframe-pointer=all",  # the runtime tells barriers apart by their call paths
    *("-Wno-everything", "-Werror=return-type", "-Werror=c++11-narrowing", "-ferror-limit", "5"),
    *_POSITION_INDEPENDENT,
)
_CHECKED = (
    *("-O0", "-fstack-clash-protection"),
    "-ftrivial-auto-var-init=pattern",  # a float that was never set is a NaN
    "-fsanitize=integer-divide-by-zero,array-bounds,return,unreachable",
    "-fsanitize-trap=integer-divide-by-zero,array-bounds,return,unreachable",
)
_TO_IR = ("-emit-llvm", "-o", "-")
_RUNTIME = (
    *("-x", "c", "-std=gnu17", "-O2", "-ffreestanding", "-fvisibility=hidden", "-Wall", "-Werror"),
    *("-ffp-contract=off", "-mframe-pointer=all"),
    *_POSITION_INDEPENDENT,
)

# For messages: what translate.py and clang call things, and what Metal does.
_METAL_SPELLINGS = {
    "__local": "device",
    "__global": "threadgroup",
    "__constant": "constant",
    "__private": "thread",
    "__bf16": "bfloat",
}


@dataclass(frozen=True)
class Toolchain:
    zig: Path
    machine: str

    def preprocess(self, text: str, folders: Sequence[Path] = ()) -> str:
        search = (f"-I{folder}" for folder in (_PACKAGE / "include", *folders))
        return self._clang(*_PREPROCESS, *search, source=f'#line 1 "source.metal"\n{text}')

    def runtime(self) -> Path:
        """The shared library that schedules threads and checks their accesses."""

        def build(output: Path) -> None:
            files = sorted((_PACKAGE / "native").glob("*.c"))
            source = "".join(f'#include "{file.name}"\n' for file in files)
            code = output.with_suffix(".o")
            include = ("-I", _PACKAGE / "native")
            self._clang(*_RUNTIME, *include, "-emit-obj", "-o", code, source=source)
            self._link(output, code, "-soname", output.name, "-Bsymbolic")

        return cached(f"{self._version}/runtime-{self._version}.so", build)

    def kernel(self, source: str) -> Path:
        """The shared library for one entry point, from what translate.py made of it."""

        def build(output: Path) -> None:
            with ThreadPoolExecutor(1) as pool:
                tree = pool.submit(self._front_end, _CHECKED, self._triple, source, "-ast-dump")
                llvm = self._front_end(_CHECKED, self._triple, source, *_TO_IR)
                self._assemble(output, instrument(llvm))
                check_rules(tree.result())

        return cached(f"{self._version}/{digest(source)}.so", build)

    def counted_kernel(self, source: str) -> Path:
        """The same, optimised and with a counter in each block."""

        def build(output: Path) -> None:
            check_rules(self._front_end(_CHECKED, self._triple, source, "-ast-dump"))
            self._assemble(output, instrument(optimizer.for_host(self.optimized(source))))

        return cached(f"{self._version}/{digest(source)}-counted.so", build)

    def optimized(self, source: str) -> str:
        llvm = self._front_end(optimizer.FRONT_END, optimizer.TRIPLE, source, *_TO_IR)
        passes = (*optimizer.PASSES, *_TO_IR)
        llvm = self._clang(*passes, source=optimizer.prepare(llvm), triple=optimizer.TRIPLE)
        return add_counters(llvm)

    def _front_end(self, mode: Sequence[str], triple: str, source: str, *action: str) -> str:
        prelude = ("-include-pch", self._prelude(mode, triple), "-fno-validate-pch")
        return self._clang(*_FRONT_END, *mode, *prelude, *action, source=source, triple=triple)

    def _assemble(self, output: Path, llvm: str) -> None:
        code = output.with_suffix(".o")
        self._clang("-x", "ir", "-O0", *_POSITION_INDEPENDENT, "-emit-obj", "-o", code, source=llvm)
        self._link(output, code, self.runtime())

    def _prelude(self, mode: Sequence[str], triple: str) -> Path:
        def build(output: Path) -> None:
            protocol = (_PACKAGE / "native" / "protocol.h").read_text()
            source = f"namespace __emulator {{\n{protocol}}}\n"
            for name in _PRELUDE:
                source += f'#line 1 "{name}"\n' + (_PACKAGE / "prelude" / name).read_text()
            # The prelude's macros would otherwise expand in the kernel's text.
            macros = ["COUNTING", *re.findall(r"^#define (\w+)", source, re.MULTILINE)]
            source += "".join(f"#undef {macro}\n" for macro in macros)
            self._clang(*_FRONT_END, *mode, "-emit-pch", "-o", output, source=source, triple=triple)

        return cached(f"{self._version}/prelude-{triple}.pch", build)

    @property
    def _triple(self) -> str:
        return f"{self.machine}-unknown-linux-gnu"

    @functools.cached_property
    def _version(self) -> str:
        """Changes with the compiler and with any file of the emulator."""
        patterns = ("*.py", "native/*.[ch]", "prelude/*.h")
        files = sorted(file for pattern in patterns for file in _PACKAGE.glob(pattern))
        compiler = str(self.zig.stat().st_size)
        return digest(self.machine, compiler, *(file.read_text() for file in files))[:16]

    def _clang(self, *arguments: str | Path, source: str, triple: str = "") -> str:
        target = ["-triple", triple or self._triple]
        if target[1].startswith("aarch64"):
            target += ["-target-feature", "+neon"]
        return self._run("clang", "-cc1", "-disable-free", *target, *arguments, "-", source=source)

    def _link(self, output: Path, *arguments: str | Path) -> None:
        self._run("ld.lld", "-shared", "--threads=1", "-z", "noexecstack", "-o", output, *arguments)

    def _run(self, *arguments: str | Path, source: str = "") -> str:
        done = subprocess.run(
            [self.zig, *arguments],
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise CompileError(
                _tidy(done.stderr) or f"{arguments[0]} exited with {done.returncode}"
            )
        return done.stdout


def _tidy(diagnostics: str) -> str:
    """Restores Metal's words, and drops the notes that list the prelude's overloads."""
    prelude = "|".join(map(re.escape, _PRELUDE))
    note = rf"^.*\b(?:{prelude}):\d+:\d+: note: .*\n(?: .*\n)*"
    text = re.sub(note, "", diagnostics, flags=re.MULTILINE).replace("_in_metal", "")
    return re.sub(r"\w+", lambda word: _METAL_SPELLINGS.get(word[0], word[0]), text).strip()


@functools.cache
def find_toolchain(machine: str = platform.machine()) -> Toolchain:
    if sys.platform != "linux" or machine not in MACHINES:
        raise EmulatorUnavailable("The Metal emulator runs on x86-64 and aarch64 Linux only.")
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise EmulatorUnavailable(
            "The Metal emulator needs a compiler. Install it: pip install 'ziglang>=0.17,<0.18'"
        )
    return Toolchain(Path(package.origin).with_name("zig"), machine)
