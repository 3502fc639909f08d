"""A new `forward` for attention: its own code, in which one global name means our kernel."""

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from nuvecgen.nn.families import ROTARY_FUNCTION
from nuvecgen.nn.kernels import is_autocasting, kernels_for
from nuvecgen.nn.layers import Replacement
from nuvecgen.nn.probes import Unsuited, agree, at_all_scales, draw


def calls_rotary(module: nn.Module) -> bool:
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    return code is not None and ROTARY_FUNCTION in code.co_names


def _agrees(function: Callable[..., Any], width: int) -> bool:
    """For heads of 8 features, of which the first `width` turn."""
    q, k = at_all_scales(4, 3, 8), at_all_scales(2, 3, 8)
    cos, sin = draw(2, len(q), 3, width)

    def ours(q: Tensor, k: Tensor) -> Tensor:
        x, kept = torch.cat([q, k], 1).tensor_split([width], -1)
        low, high = x.chunk(2, -1)
        return torch.cat([x * cos[:, None] + torch.cat([-high, low], -1) * sin[:, None], kept], -1)

    return agree(lambda q, k: torch.cat(function(q, k, cos, sin), 1), ours, (q, k))


def _turned(ops: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    # The result stays in the projection's layout, which spares a copy after attention.
    x, width = x.transpose(1, 2), cos.shape[-1]
    if width == x.shape[-1]:
        return ops.apply_rotary(x, cos, sin).transpose(1, 2)
    x, kept = x.tensor_split([width], -1)
    return torch.cat([ops.apply_rotary(x, cos, sin), kept], -1).transpose(1, 2)


def _fits(x: Tensor, table: Tensor, allows_partial: bool) -> bool:
    if x.ndim != 4 or table.ndim != 3 or table.requires_grad:
        return False
    rows, length, width = table.shape
    has_width = width == x.shape[3] or (allows_partial and 0 < width < x.shape[3])
    # Under autocast, attention would round a wider result to the dtype of x anyway.
    has_dtype = x.dtype == table.dtype or is_autocasting(x)
    has_positions = (rows == 1 or rows == x.shape[0]) and length == x.shape[2]
    return has_positions and has_width and width % 2 == 0 and has_dtype


def _fused_rotary(original: Callable[..., Any], allows_partial: bool) -> Callable[..., Any]:
    def rotary(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 4 and not kwargs and all(isinstance(x, Tensor) for x in args):
            q, k, cos, sin = args
            ops = kernels_for(*args) if (cos.shape, cos.dtype) == (sin.shape, sin.dtype) else None
            pairs = ((q, cos), (k, sin))
            if ops is not None and all(_fits(x, table, allows_partial) for x, table in pairs):
                return _turned(ops, q, cos, sin), _turned(ops, k, cos, sin)
        return original(*args, **kwargs)

    return rotary


def _rebuilt(function: Any, names: dict[str, Any]) -> FunctionType:
    """A copy of a function and of the decorators around it, with `names` as its globals."""
    inner, cells = getattr(function, "__wrapped__", None), function.__closure__
    if inner is not None:
        if not any(cell.cell_contents is inner for cell in cells or ()):
            raise Unsuited("a decorator hides its forward")
        rebuilt = CellType(_rebuilt(inner, names))
        cells = tuple(rebuilt if cell.cell_contents is inner else cell for cell in cells)
        names = function.__globals__
    copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@functools.lru_cache(maxsize=32)
def _forward(original: Any, used: tuple[tuple[str, int], ...]) -> Callable[..., Any]:
    """Layers share one, as they share the original. `used` tells when a global was rebound."""
    live = inspect.unwrap(original).__globals__
    function, seen = live[ROTARY_FUNCTION], {name: live[name] for name, _ in used}
    if not _agrees(function, 8):
        raise Unsuited(f"on a small input its `{ROTARY_FUNCTION}` differs from turning halves")
    try:
        allows_partial = _agrees(function, 4)
    except RuntimeError:
        allows_partial = False
    names = live | {ROTARY_FUNCTION: _fused_rotary(function, allows_partial)}
    # With a module's name, torch.compile would guard that module's globals and not these.
    names.pop("__name__", None)
    fused = _rebuilt(original, names)

    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        # Whoever rebinds one of those names later expects the model to follow.
        own = type(self).forward
        is_current = own is original and all(live[name] is value for name, value in seen.items())
        return (fused if is_current else own)(self, *args, **kwargs)

    return forward


def for_rotary(module: nn.Module) -> Replacement:
    original = type(module).forward
    inner = inspect.unwrap(original)
    if ROTARY_FUNCTION not in (live := inner.__globals__):
        raise Unsuited(f"its `{ROTARY_FUNCTION}` is not a global function")
    used = tuple((name, id(live[name])) for name in inner.__code__.co_names if name in live)
    return _forward(original, used), "apply_rotary, for its rotary embedding"
