"""Imports Triton source text as a module that runs on this machine."""

import contextlib
import hashlib
import importlib.util
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch
import triton

from nuvecgen.codegen.run.triton_cpu.interpreter import mend
from nuvecgen.codegen.run.triton_cpu.stand_in import has_stand_in

_ONE_IMPORT_AT_A_TIME = threading.RLock()


def device() -> torch.device:
    """Where the tensors passed to a module from `import_text` should live."""
    return torch.device("cuda" if _runs_on_gpu() else "cpu")


def import_text(text: str, name: str) -> ModuleType:
    """Import `text` for the GPU if there is one, else for the mended interpreter.

    Under a driver that stands in for a GPU, as in `compile_only`, it is imported for compiling.
    Importing the same text again for the same purpose gives the same module.
    """
    interpret = not (_runs_on_gpu() or has_stand_in())
    digest = hashlib.sha256(text.encode()).hexdigest()[:20]
    stem = re.sub(r"\W", "_", name, flags=re.ASCII)[:80] + "_" + digest
    module_name = f"_nuvecgen_{'interpreted' if interpret else 'compiled'}_{stem}"
    with _ONE_IMPORT_AT_A_TIME:
        if module_name not in sys.modules:
            # Triton reads a kernel's source back from its file.
            path = _cache_folder() / "triton" / f"{stem}.py"
            _write_once(path, text.encode())
            with _interpreting() if interpret else contextlib.nullcontext():
                _import_file(path, module_name)
        return sys.modules[module_name]


def _runs_on_gpu() -> bool:
    return not (triton.knobs.runtime.interpret or has_stand_in()) and torch.cuda.is_available()


def _cache_folder() -> Path:
    if chosen := os.environ.get("NUVECGEN_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nuvecgen"


def _write_once(path: Path, content: bytes) -> None:
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # Renaming is atomic, so another process never sees half a file.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(content)
        draft.replace(path)


@contextlib.contextmanager
def _interpreting() -> Iterator[None]:
    """Make `triton.jit` define interpreted kernels. The scope restores the environment."""
    mend()
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        yield


def _import_file(path: Path, module_name: str) -> None:
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[module_name]
        raise
