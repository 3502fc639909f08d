"""A new `forward` for a norm, a gated MLP or an activation. Each raises `Unsuited` otherwise."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from nuvecgen.nn.families import EPS_NAMES, GATED_MLPS, NORMS, GatedMlp, Norm
from nuvecgen.nn.introspection import is_hooked, keeps_activations
from nuvecgen.nn.kernels import kernels_for
from nuvecgen.nn.modules import LayerNorm, RMSNorm
from nuvecgen.nn.probes import Unsuited, agree, at_all_scales, draw, run_own_code
from nuvecgen.nn.settings import Settings

# A function of the module and its arguments, and what the report calls it.
Replacement = tuple[Callable[..., Any], str]

_GELU_TANH = functools.partial(functional.gelu, approximate="tanh")
_GATES: dict[str, Callable[[Tensor], Tensor]] = {"swiglu": functional.silu, "geglu": _GELU_TANH}


def _of_one_tensor(module: nn.Module, fused: Callable[[Any, Tensor], Any]) -> Callable[..., Any]:
    """Any other call goes to the original, as does one for which `fused` gives None."""
    checked = Settings(module)

    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        is_simple = len(args) == 1 and not kwargs and isinstance(args[0], Tensor)
        y = fused(self, args[0]) if is_simple and checked.hold_for(self) else None
        return type(self).forward(self, *args, **kwargs) if y is None else y

    return forward


def _refuse_other_parts(module: nn.Module, *known: str | None) -> None:
    own = module.named_parameters(recurse=False), module.named_buffers(recurse=False)
    for parts in (*own, module.named_children()):
        for name, _ in parts:
            if name not in known:
                raise Unsuited(f"no kernel has a place for its `{name}`")


def is_norm(module: nn.Module) -> bool:
    return "norm" in type(module).__name__.lower() or any(n in vars(module) for n in EPS_NAMES)


def _norm_agrees(module: nn.Module, form: Norm, eps: float, width: int) -> bool:
    def own(is_training: bool, x: Tensor, weight: Tensor) -> Tensor:
        return run_own_code(module, is_training, x, weight=weight, bias=None)

    def ours(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, (width,), weight + form.offset, eps)

    x, weight = at_all_scales(3, width), draw(width)
    for is_training, rows in ((True, x), (False, x[:, 0]), (True, at_all_scales(2, 3, width))):
        if not agree(functools.partial(own, is_training), ours, (rows, weight)):
            return False
    dtypes = own(True, x.bfloat16(), weight).dtype, own(True, x, weight.bfloat16()).dtype
    return dtypes == (torch.float32 if form.widens else torch.bfloat16, torch.float32)


def for_norm(module: Any) -> Replacement:
    for theirs, ours, op in (
        (nn.RMSNorm, RMSNorm, "rms_norm"),
        (nn.LayerNorm, LayerNorm, "layer_norm"),
    ):
        if type(module).forward in (theirs.forward, ours.forward):
            return _of_one_tensor(module, ours.forward), op
    _refuse_other_parts(module, "weight")
    eps_name = next((name for name in EPS_NAMES if hasattr(module, name)), "")
    eps, weight = getattr(module, eps_name, None), getattr(module, "weight", None)
    if not isinstance(eps, float | int) or not isinstance(weight, Tensor) or weight.ndim != 1:
        raise Unsuited("it lacks an `eps`, or a `weight` with one axis")
    form = next((own for own in NORMS if _norm_agrees(module, own, eps, len(weight))), None)
    if form is None:
        raise Unsuited("on a small input it differs from an RMS norm")
    offset, widens = form.offset, form.widens

    def fused(self: Any, x: Tensor) -> Any:
        weight = self.weight
        if (ops := kernels_for(x, weight)) is None or x.shape[-1:] != weight.shape:
            return None
        scale = offset + weight.float() if offset else weight
        y = ops.rms_norm(x, scale, getattr(self, eps_name))
        return y.to(torch.promote_types(x.dtype, weight.dtype)) if widens else y

    return _of_one_tensor(
        module, fused
    ), f"rms_norm, with {offset} + weight" if offset else "rms_norm"


def _computes(activation: Any, function: Callable[[Tensor], Tensor]) -> bool:
    x = at_all_scales(64).double()
    if not isinstance(activation, nn.Module):
        return agree(activation, function, [x])
    own = (functools.partial(run_own_code, activation, mode) for mode in (True, False))
    return not [*activation.parameters()] and all(agree(run, function, [x]) for run in own)


def _recognizer(activation: Any) -> Callable[[Any], bool]:
    """Tells that an activation is still the one that was checked, also in a model's copy."""
    if not isinstance(activation, nn.Module):
        return lambda other: bool(other == activation)
    cls, checked = type(activation), Settings(activation)
    return lambda other: type(other) is cls and not is_hooked(other) and checked.hold_for(other)


def is_activation(module: nn.Module) -> bool:
    return "gelu" in type(module).__name__.lower()


def for_activation(module: nn.Module) -> Replacement:
    _refuse_other_parts(module)
    if not _computes(module, _GELU_TANH):
        raise Unsuited("on a small input it differs from the tanh form of GELU")

    def fused(self: nn.Module, x: Tensor) -> Any:
        ops = kernels_for(x)
        return None if ops is None else ops.gelu_tanh(x)

    return _of_one_tensor(module, fused), "gelu_tanh"


def gated_form(module: nn.Module) -> GatedMlp | None:
    return next((form for form in GATED_MLPS if hasattr(module, form.gate)), None)


def _mlp_agrees(module: nn.Module, form: GatedMlp, function: Callable[[Tensor], Tensor]) -> bool:
    """Elementwise scales stand for the projections."""
    gate, up, down = draw(3, 16).double()
    parts: dict[str, Any] = {form.down: down.mul, form.activation: function}
    if form.up is None:
        parts[form.gate] = lambda x: torch.cat([x * gate, x * up], -1)
    else:
        parts |= {form.gate: gate.mul, form.up: up.mul}
    return all(
        agree(
            functools.partial(run_own_code, module, is_training, **parts),
            lambda x: function(x * gate) * (x * up) * down,
            [at_all_scales(3, 16).double()],
        )
        for is_training in (True, False)
    )


def _projected(unit: Callable[..., Tensor], gate: Tensor, up: Tensor, down: nn.Module) -> Any:
    """The weight's gradient needs the unit's result, which one more pass spares us keeping."""
    is_plain = type(down) is nn.Linear and not is_hooked(down)
    if not (is_plain and down.weight.requires_grad and keeps_activations()):
        return down(unit(gate, up))

    # Recomputing stops at the last saved tensor, which is before the product.
    def project(gate: Tensor, up: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return functional.linear(unit(gate, up), weight, bias)

    inputs = gate, up, down.weight, down.bias
    return checkpoint(project, *inputs, use_reentrant=False, preserve_rng_state=False)


def for_gated_mlp(module: nn.Module) -> Replacement:
    form = gated_form(module)
    assert form is not None
    _refuse_other_parts(module, *form)
    gate_name, up_name, down_name, activation_name = form
    activation = getattr(module, activation_name, None)
    if activation is None:
        raise Unsuited(f"it has no `{activation_name}`")
    if not (is_checked := _recognizer(activation))(activation):
        raise Unsuited("its activation has hooks")
    op = next((op for op, function in _GATES.items() if _computes(activation, function)), None)
    if op is None:
        raise Unsuited("its activation is neither SiLU nor the tanh form of GELU")
    if not _mlp_agrees(module, form, _GATES[op]):
        raise Unsuited("on a small input it differs from down(activation(gate) * up)")

    def fused(self: nn.Module, x: Tensor) -> Any:
        activation = getattr(self, activation_name)
        if kernels_for(x) is None or not is_checked(activation):
            return None
        # The projections are called, so that their hooks and adapters run.
        gate = getattr(self, gate_name)(x)
        gate, up = gate.chunk(2, -1) if up_name is None else (gate, getattr(self, up_name)(x))
        ops = kernels_for(gate, up) if gate.dtype == up.dtype else None
        down = getattr(self, down_name)
        if ops is None:
            return down(activation(gate) * up)
        return _projected(getattr(ops, op), gate, up, down)

    return _of_one_tensor(module, fused), op
