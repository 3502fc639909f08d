"""Calls Liger, which is optional, and lets it plan as for an H100 where there is no GPU."""

import contextlib
import functools
import importlib.util
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from unittest import mock

import torch
from cases import Case, Function

INSTALL = "pip install --no-deps liger-kernel"
_H100 = SimpleNamespace(multi_processor_count=132)


@functools.cache
def functional() -> ModuleType | None:
    if importlib.util.find_spec("liger_kernel") is None:
        return None
    return importlib.import_module("liger_kernel.transformers.functional")


def function(case: Case) -> Function | None:
    if case.liger is None or functional() is None:
        return None
    return functools.partial(case.liger, functional())


class _CalledCuda(str):
    """PyTorch reads the text, and Liger reads the type."""

    type = "cuda"


def taking_gpu_paths() -> contextlib.AbstractContextManager[object]:
    """Off a GPU, Liger's KL divergence takes a slower road."""
    return mock.patch("liger_kernel.ops.kl_div.infer_device", lambda: "cuda")


@contextlib.contextmanager
def planning_for_h100(device: str = "cpu") -> Iterator[None]:
    """Given CPU tensors, Liger's norms would launch one program for the whole backward pass."""
    with (
        taking_gpu_paths(),
        mock.patch.object(torch.Tensor, "device", _CalledCuda(device), create=True),
        mock.patch("torch.cuda.get_device_properties", lambda device: _H100),
    ):
        yield
