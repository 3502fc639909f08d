"""A stand-in driver under which a launch compiles its kernel for a real GPU and runs nothing."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.errors import OutOfResources

from nuvecgen.codegen.run.triton_cpu.machine_code import MachineCode, read_machine_code
from nuvecgen.codegen.run.triton_cpu.patches import Patches

# Each GPU, with the most shared memory in bytes that one program may use there.
GPUS = {
    "sm_80": (GPUTarget("cuda", 80, 32), 163 * 1024),
    "sm_90": (GPUTarget("cuda", 90, 32), 227 * 1024),
    "sm_100": (GPUTarget("cuda", 100, 32), 227 * 1024),
    "gfx942": (GPUTarget("hip", "gfx942", 64), 64 * 1024),
}
TARGETS = tuple(GPUS)


@dataclass(frozen=True)
class Pointer:
    """What is remembered of a tensor that a launch was given."""

    name: str
    storage: int
    """Equal for tensors that share memory, while they live."""
    offset: int
    """In bytes, from the start of the storage."""
    elements: int
    """Along a broadcast axis, one."""
    bytes: int
    holds_floats: bool


@dataclass(frozen=True)
class CompiledLaunch:
    """A launch that did not run. Two have equal keys when they use the same compiled variant."""

    name: str
    grid: tuple[int, int, int]
    num_warps: int
    key: str
    kernel: CompiledKernel = field(repr=False, compare=False)
    arguments: tuple[Pointer | int | float, ...] = field(repr=False, compare=False)
    """As the compiled kernel takes them: tuples are flattened, and constants are left out."""

    @property
    def registers(self) -> int:
        """Per thread; on AMD, vector registers."""
        return self._code.registers

    @property
    def spill_bytes(self) -> int:
        """Stack per thread: spills, and the scratch of routines such as libdevice's sine."""
        return self._code.spill_bytes

    @property
    def sass(self) -> str:
        """The assembly; on AMD, amdgcn."""
        return self._code.text

    @property
    def global_loads(self) -> dict[int, int]:
        """How many load instructions the text holds, by width in bits."""
        return self._code.global_loads

    @property
    def global_stores(self) -> dict[int, int]:
        """How many store instructions the text holds, by width in bits. Atomics are left out."""
        return self._code.global_stores

    @functools.cached_property
    def _code(self) -> MachineCode:
        return read_machine_code(self.kernel)


@dataclass(frozen=True)
class _StandInDriver:
    target: str

    def get_current_target(self) -> GPUTarget:
        return GPUS[self.target][0]

    def get_current_device(self) -> str:
        # Kernels cache their variants by device, so each target has to be a device of its own.
        return self.target

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")


def _passed(name: str, kind: Any, value: Any) -> Iterator[Pointer | int | float]:
    if isinstance(kind, tuple):
        for part in zip(kind, value, strict=True):
            yield from _passed(name, *part)
    elif kind.startswith("*"):
        tensor = value if torch.is_tensor(value) else value.base
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        count, size = math.prod(length for length, stride in axes if stride), tensor.element_size()
        storage, offset = tensor.untyped_storage()._cdata, int(tensor.storage_offset()) * size
        yield Pointer(name, storage, offset, count, count * size, "f" in kind)
    elif kind != "constexpr":
        yield float(value) if "f" in kind else int(value)


def has_stand_in() -> bool:
    """Whether a driver that is not Triton's own is active. It takes tensors on the CPU."""
    active = driver._active
    return active is not None and not type(active).__module__.startswith("triton.backends")


@contextlib.contextmanager
def compile_only(target: str, *, records: bool = True) -> Iterator[list[CompiledLaunch]]:
    """Yield a list that gains an entry for each launch. Tensors may be on the CPU or meta.

    Without `records` the list stays empty, and a launch costs only what Triton's host code does.
    """
    if target not in GPUS:
        raise ValueError(f"unknown target {target!r}: choose from {', '.join(TARGETS)}")
    if triton.knobs.runtime.interpret or not isinstance(tl.sum, triton.JITFunction):
        raise RuntimeError("compile_only needs a process started without TRITON_INTERPRET")
    launches: list[CompiledLaunch] = []
    shared_limit = GPUS[target][1]

    def launcher(kernel: CompiledKernel) -> Callable[..., None]:
        def record(x: int, y: int, z: int, *arguments: Any) -> None:
            metadata = kernel.metadata
            if metadata.shared > shared_limit:
                raise OutOfResources(metadata.shared, shared_limit, "shared memory")
            signature = kernel.src.signature
            named = zip(signature, signature.values(), arguments[-len(signature) :], strict=True)
            passed = tuple(part for argument in named for part in _passed(*argument))
            grid, warps = (x, y, z), metadata.num_warps
            launches.append(CompiledLaunch(kernel.name, grid, warps, kernel.hash, kernel, passed))

        return record if records else lambda *arguments: None

    patches = Patches()
    # Not `set_active`: finding the driver to put back afterwards raises where there is no GPU.
    patches.set_attr(driver, "_active", _StandInDriver(target))
    patches.set_attr(CompiledKernel, "_init_handles", lambda kernel: None)
    patches.set_attr(CompiledKernel, "run", property(launcher))
    spilled_words = property(lambda kernel: read_machine_code(kernel).spill_bytes // 4)
    patches.set_attr(CompiledKernel, "n_spills", spilled_words)
    with patches:
        yield launches
