"""Checks on small inputs that a module's own code computes what a kernel would.

The code runs on the CPU, on a stand-in with made-up weights. So a check fires no hook, touches no
parameter, and also serves a model that is sharded or has no weights yet.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

# Small values show where an epsilon goes, and large ones show a clamp.
_SCALES = (1e-3, 0.1, 1.0, 10.0, 3e3)
_TOLERANCE = 2e-5


class Unsuited(Exception):
    """Its text says why a module is left as it is."""


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Seeds the CPU's generator and puts it back, and sets the caller's modes aside."""
    with (
        _disable_current_modes(),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(0)
        try:
            yield
        except Unsuited:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0][:80]
            raise Unsuited(f"on a small input it raises {type(error).__name__}: {cause}") from error


def draw(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float32)


def at_all_scales(*shape: int) -> Tensor:
    """A batch with one entry of this shape for each scale."""
    return torch.stack([draw(*shape) * scale for scale in _SCALES])


def stand_in(module: nn.Module, **parts: Any) -> Any:
    """A shallow copy that has `parts` in place of all its parameters, buffers and children."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), _parameters={}, _buffers={}, _modules={}, **parts)
    return copy


def run_own_code(module: nn.Module, is_training: bool, x: Tensor, **parts: Any) -> Tensor:
    copy = stand_in(module, training=is_training, **parts)
    before = dict(vars(copy))
    y: Tensor = type(module).forward(copy, x)
    if any(before.get(name) is not value for name, value in vars(copy).items()):
        raise Unsuited("it keeps state between calls")
    return y


def is_close(found: Any, wanted: Tensor) -> bool:
    """Each entry of the batch is held to its own scale."""
    if not isinstance(found, Tensor) or (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return False
    found, wanted = (x.detach().reshape(len(x) if x.ndim > 1 else 1, -1) for x in (found, wanted))
    return bool(((found - wanted).abs().amax(1) <= _TOLERANCE * wanted.abs().amax(1)).all())


def agree(own: Callable[..., Any], ours: Callable[..., Tensor], inputs: Sequence[Tensor]) -> bool:
    """In value and in every gradient."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    found, wanted = (function(*(x.clone() for x in leaves)) for function in (own, ours))
    if not (is_close(found, wanted) and found.requires_grad):
        return False
    seed = torch.randn_like(wanted)
    gradients = (torch.autograd.grad(y, leaves, seed, allow_unused=True) for y in (found, wanted))
    return all(map(is_close, *gradients))
