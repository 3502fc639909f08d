"""Triton's own CUDA driver and launcher, with the PTX runner where the GPU would be."""

import ctypes
import functools
import threading
from collections import Counter
from pathlib import Path

import torch
import triton
import triton.language as tl
from ptx_kernel import Kernel
from ptx_native import library
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher

from nuvecgen.codegen.run.triton_cpu.memory import Region
from nuvecgen.codegen.run.triton_cpu.stand_in import GPUS

launches = Counter()
"""How often each kernel has run, by name."""

_ptx_files = {}
_current = threading.local()


def install(gpu):
    """From here on, a launch on CPU tensors compiles for `gpu` and runs the PTX."""
    if triton.knobs.runtime.interpret or not isinstance(tl.sum, triton.JITFunction):
        raise RuntimeError("the PTX runner needs Triton imported without TRITON_INTERPRET")
    target, shared_limit = GPUS[gpu]
    ctypes.c_int.in_dll(library(), "shared_limit").value = shared_limit
    callback = ctypes.cast(_on_launch, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(library(), "on_launch").value = callback.value
    # Assigning a knob would also set the environment, which other processes inherit.
    vars(triton.knobs.nvidia)["libcuda_path"] = library().folder.name
    triton.knobs.runtime.kernel_load_end_hook.add(_on_load)
    triton.runtime.driver.set_active(_Driver(target))


class _Driver(CudaDriver):
    def __init__(self, target):
        super().__init__()
        self.launcher_cls = _Launcher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device=None: 0
        self.get_device_capability = lambda device=None: divmod(target.arch, 10)

    def get_active_torch_device(self):
        return torch.device("cpu")


class _Launcher(CudaLauncher):
    """The C launcher passes bare addresses, so this notes what tensors they belong to."""

    def __init__(self, source, metadata):
        super().__init__(source, metadata)
        self._signature = source.signature

    def __call__(self, *arguments):
        names, kinds = self._signature, self._signature.values()
        named = zip(names, kinds, arguments[-len(names) :], strict=True)
        regions = [region for argument in named for region in _regions(*argument)]
        # A generated module passes these to any driver but Triton's, to have its kernels compiled.
        if any(region.tensor.is_meta for region in regions):
            return
        _current.extents = [(region.name, _extent(region)) for region in regions]
        _current.error = None
        super().__call__(*arguments)
        if _current.error:
            raise _current.error


def _extent(region):
    """The launcher's padded copy of an operand may be read to the end of its last row."""
    return region.stop - region.first if hasattr(region.tensor, "ends_in_zeros") else region.span


def _regions(name, kind, value):
    if isinstance(kind, tuple):
        for position, part in enumerate(zip(kind, value, strict=True)):
            yield from _regions(f"{name}[{position}]", *part)
    elif kind.startswith("*"):
        yield Region(name, value if torch.is_tensor(value) else value.base)


def _on_load(module, function, name, files, key):
    _ptx_files[function] = next(path for file, path in files.items() if file.endswith(".ptx"))


@functools.lru_cache(maxsize=256)
def _kernel(function):
    return Kernel(Path(_ptx_files[function]).read_text())


@ctypes.CFUNCTYPE(
    None,
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_uint),
    ctypes.c_uint,
    ctypes.POINTER(ctypes.c_void_p),
)
def _on_launch(function, dimensions, shared_bytes, addresses):
    try:
        kernel = _kernel(function)
        arguments = [
            *map(ctypes.string_at, addresses[: len(kernel.parameters)], kernel.parameters.values())
        ]
        kernel.launch(dimensions[:3], dimensions[3], shared_bytes, arguments, _current.extents)
        launches[kernel.name] += 1
    except BaseException as error:
        # An exception cannot pass through C.
        _current.error = error
