"""Finds the modules that a kernel can serve, and gives each a `forward` of its own."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import torch
from torch import nn

from nuvecgen.nn import attention, layers
from nuvecgen.nn.head import for_head, has_head
from nuvecgen.nn.kernels import has_kernels
from nuvecgen.nn.probes import Unsuited, probing
from nuvecgen.nn.report import Report
from nuvecgen.nn.rotary import calls_rotary, for_rotary

_MARK = "_nuvecgen_op"
# Where Accelerate keeps the forward that its hooks call, for a model with a `device_map`.
_UNDER_HOOKS = "_old_forward"
_Maker = Callable[[Any], layers.Replacement]


def patch(
    model: nn.Module,
    *,
    norms: bool = True,
    mlps: bool = True,
    rotary: bool = True,
    head: bool = True,
) -> Report:
    """Makes this one model use fused kernels, in place. A false keyword leaves those parts alone.

    A module is replaced only if its own code agrees with the kernel's formula on a small input.
    Classes, parameters, hooks and checkpoints stay as they are.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch takes a torch.nn.Module, not {type(model).__name__}")
    report, is_wanted = Report(), {"norms": norms, "mlps": mlps, "rotary": rotary, "head": head}
    for name, module, kind, make in _candidates(model):
        try:
            if (op := getattr(vars(module).get(_slot(module)), _MARK, None)) is None:
                if not is_wanted[kind]:
                    raise Unsuited(f"{kind}=False")
                op = _replace(module, make)
            report.replaced[name] = op
        except Unsuited as reason:
            report.left[name] = str(reason)
    report.notes += _notes(model)
    return report


def _candidates(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, _Maker]]:
    gated: set[nn.Module] = set()
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            continue
        is_leaf = not module._modules
        if has_head(module):
            yield name, module, "head", for_head
        elif calls_rotary(module):
            yield name, module, "rotary", for_rotary
        elif (form := layers.gated_form(module)) and form.gate in module._modules:
            gated.update(module.children())
            yield name, module, "mlps", layers.for_gated_mlp
        elif is_leaf and layers.is_norm(module):
            yield name, module, "norms", layers.for_norm
        elif is_leaf and layers.is_activation(module) and module not in gated:
            yield name, module, "mlps", layers.for_activation


def _slot(module: nn.Module) -> str:
    return _UNDER_HOOKS if _UNDER_HOOKS in vars(module) else "forward"


def _replace(module: nn.Module, make: _Maker) -> str:
    original, slot = type(module).forward, _slot(module)
    if getattr(getattr(module, slot), "__func__", None) is not original:
        raise Unsuited("something else has replaced its forward")
    with probing():
        forward, op = make(module)
    # A pickle holds a bound method by its name, and so loads as the plain model, without nuvecgen.
    forward.__name__, forward.__doc__ = "forward", original.__doc__
    # Trainer and `generate` read the signature. With `__wrapped__`, Accelerate would unwrap us.
    with contextlib.suppress(ValueError):
        vars(forward)["__signature__"] = inspect.signature(original)
    vars(forward)[_MARK] = op
    vars(module)[slot] = MethodType(forward, module)
    vars(module)["_replicate_for_data_parallel"] = MethodType(_replicate_for_data_parallel, module)
    return op


def _replicate_for_data_parallel(module: Any) -> Any:
    """DataParallel copies attributes, which would leave a replica calling the first device's."""
    replica = type(module)._replicate_for_data_parallel(module)
    for name, value in vars(module).items():
        if isinstance(value, MethodType) and value.__self__ is module:
            vars(replica)[name] = MethodType(value.__func__, replica)
    return replica


def _notes(model: nn.Module) -> Iterator[str]:
    config = getattr(model, "config", None)
    current = getattr(config, "_attn_implementation", None)
    if current not in (None, attention.NAME) and not attention.is_eager_only(type(config)):
        switch = f'model.set_attn_implementation("{attention.NAME}")'
        yield f'Attention stays "{current}". For ours, call {switch}.'
    for kind in sorted({p.device.type for p in model.parameters() if not has_kernels(p.device)}):
        hint = ", unless TRITON_INTERPRET=1 is set" if kind == "cpu" else ""
        yield f"While the model is on {kind}, its original code runs{hint}."
