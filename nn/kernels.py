"""Picks the Triton or the Metal build of the built-in ops, by the tensors of a call."""

import importlib
import importlib.util
from types import SimpleNamespace

import torch
from torch import Tensor

_OPS = (
    "apply_rotary",
    "geglu",
    "gelu_tanh",
    "layer_norm",
    "linear_cross_entropy",
    "rms_norm",
    "scaled_dot_product_attention",
    "softcap_attention",
    "swiglu",
)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# Other subclasses, such as sharded and quantized tensors, give operators meanings of their own.
_PLAIN_TYPES = ("Tensor", "Parameter", "FakeTensor", "FunctionalTensor")


def _load(package: str) -> SimpleNamespace:
    modules = (importlib.import_module(f"nuvecgen.generated.{package}.{op}") for op in _OPS)
    return SimpleNamespace(**{op: getattr(own, op) for op, own in zip(_OPS, modules, strict=True)})


# All are imported now, because an import would break the graph of torch.compile.
_BY_DEVICE: dict[str, SimpleNamespace] = {}
if importlib.util.find_spec("triton"):
    import triton

    _DEVICES = ("cuda", "meta", "cpu") if triton.knobs.runtime.interpret else ("cuda", "meta")
    _BY_DEVICE |= dict.fromkeys(_DEVICES, _load("triton_ops"))
if torch.backends.mps.is_available():
    _BY_DEVICE["mps"] = _load("metal_ops")


def has_kernels(device: torch.device) -> bool:
    return device.type in _BY_DEVICE


def kernels_for(first: Tensor, *others: Tensor | None) -> SimpleNamespace | None:
    """The ops for these float tensors, or None where PyTorch's own code must run."""
    for x in (first, *others):
        if x is None:
            continue
        if type(x).__name__ not in _PLAIN_TYPES or x.layout != torch.strided or x.is_nested:
            return None
        if x.dtype not in _FLOATS or x.device != first.device:
            return None
    return _BY_DEVICE.get(first.device.type)


def is_autocasting(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def product_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which PyTorch would multiply this matrix."""
    if is_autocasting(x) and x.dtype != torch.float64:
        return torch.get_autocast_dtype(x.device.type)
    return x.dtype
