"""Builds and loads the runner's C code, with the compiler that Triton's launcher also needs."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import triton

HERE = Path(__file__).resolve().parent


@functools.cache
def library():
    """It takes the name of the CUDA driver's library, so Triton's C code links against it."""
    folder = tempfile.TemporaryDirectory(prefix="nuvecgen-ptx-")
    path = Path(folder.name) / "libcuda.so.1"
    headers = Path(triton.__file__).parent / "backends" / "nvidia" / "include"
    options = ["-shared", "-fPIC", "-O3", "-march=native", "-frounding-math", f"-I{headers}"]
    sources = [HERE / "libcuda.c", HERE / "arithmetic.c"]
    command = [os.environ.get("CC", "cc"), *options, f"-Wl,-soname,{path.name}", *sources]
    subprocess.run([*command, "-lm", "-o", path], check=True)
    loaded = ctypes.CDLL(str(path))
    if not hasattr(ctypes.CDLL(path.name), "set_rounding"):
        raise RuntimeError("the PTX runner needs a process that has not loaded the CUDA driver")
    loaded.folder = folder
    return loaded
