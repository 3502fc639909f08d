"""The entries of PyTorch's op database that stand for each reduction, scan, shape and indexing op.

An edit takes from a sample an option that the op lacks. An adapter then turns it into our call, or
leaves it out, as it does where PyTorch gives a scalar an axis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from catalogue_opinfo import opinfo_cases
from harness.torch_oracle import Torch

EVERY_KIND = ("float32", "bfloat16", "float64", "complex64", "int64", "int8", "bool")
REAL = ("float32", "bfloat16", "float64", "int64", "int8", "bool")
# PyTorch widens the sums and products of narrower integers.
NUMBERS = ("float32", "bfloat16", "float64", "complex64", "int64")


@dataclass(frozen=True)
class Entry:
    op: str
    name: str
    adapt: Callable
    dtypes: tuple = EVERY_KIND
    finish: Callable = lambda result, **params: result
    """From PyTorch's result to ours."""
    edit: Callable | None = None
    derivatives: bool = True
    oracle: Callable | None = None
    """In place of PyTorch's own op, where that is less exact than a test of float64 needs."""

    def __str__(self):
        return f"{self.op}-{self.name}"

    def cases(self, dtype):
        def finished(case):
            own = partial(self.oracle, **case.params) if self.oracle else case.oracle.function
            return replace(case, oracle=Torch(lambda *xs: self.finish(own(*xs), **case.params)))

        return map(finished, opinfo_cases(self.op, self.name, dtype, self.adapt, edit=self.edit))


def _without(*names):
    return lambda *args, **options: (args, {k: v for k, v in options.items() if k not in names})


def _reduction(x, dim=None, keepdim=False):
    """In PyTorch no axes mean all, and a scalar has an axis 0."""
    return [x], {"axes": dim if x.ndim and dim != () else None, "keepdims": keepdim}


def _truth(x, dim=None, keepdim=False):
    return [x], {"axes": dim if x.ndim else None, "keepdims": keepdim}


def _position(x, dim=None, keepdim=False):
    if x.ndim == 1 or (x.ndim and dim is not None):
        return [x], {"axis": dim or 0, "keepdims": keepdim}
    return None


def _along(x, dim=-1, stable=None):
    return ([x], {"axis": dim}) if x.ndim else None


def _logcumsumexp(x, axis):
    """PyTorch's takes its weights from the result, which has lost their digits where x is large."""
    x = x.movedim(axis, -1)
    is_later = torch.ones(x.shape[-1], x.shape[-1], dtype=torch.bool).triu(1)
    peak = x.detach().cummax(-1).values
    weights = (x[..., None, :] - peak[..., None]).masked_fill(is_later, -torch.inf).exp()
    return (peak + weights.sum(-1).log()).movedim(-1, axis)


def _ascending(x, dim=-1, descending=False, stable=None):
    return (x,), {"dim": dim, "stable": True}


def _values(result, **params):
    return result[0]


def _bincount(x, weights=None, minlength=0):
    bins = max([minlength, *(value + 1 for value in x.tolist())])
    return ([x], {"bins": bins}) if weights is None else None


def _sizes(sizes):
    return tuple(sizes[0]) if len(sizes) == 1 and not isinstance(sizes[0], int) else sizes


def _reshape(x, *sizes):
    return [x], {"shape": _sizes(sizes)}


def _permute(x, *dims):
    return [x], {"perm": _sizes(dims)}


def _expanded(x, sizes):
    own = (1,) * len(sizes) + tuple(x.shape)
    return tuple(own[at - len(sizes)] if n == -1 else n for at, n in enumerate(sizes))


def _expand(x, *sizes):
    return [x], {"shape": _expanded(x, _sizes(sizes))}


def _expand_in_dim(x, *sizes):
    shape = _expanded(x, _sizes(sizes))
    return [x], {"shape": shape, "dims": tuple(range(len(shape) - x.ndim, len(shape)))}


def _pair_last(tensors, dim):
    return ([tensors[0], tensors[-1].clone()], -1), {}


def _two_last(x, dim):
    return (x.movedim(dim, -1)[..., :2], -1), {}


def _window(x, dim, start=None, end=None, step=1):
    ranges = [range(size) for size in x.shape]
    ranges[dim] = ranges[dim][start:end:step]
    starts, steps = (tuple(getattr(own, part) for own in ranges) for part in ("start", "step"))
    return {"start": starts, "step": steps, "len": tuple(map(len, ranges))}


def _slice(x, dim=0, start=None, end=None, step=1):
    return [x], _window(x, dim, start, end, step)


def _narrowed(x, dim, start, length):
    start = int(start) + (x.shape[dim] if start < 0 else 0)
    return _window(x, dim, start, start + length)


def _dynamic_slice(x, dim, start, length):
    window = _narrowed(x, dim, start, length)
    return [x, torch.tensor(window["start"])], {"sizes": window["len"]}


def _truncate(x, dim, start, length):
    return ([x], {"size": length, "axis": dim}) if start == 0 else None


def _slice_update(x, u, *window):
    return [x, u], _window(x, *window)


def _dynamic_update(x, u, *arguments):
    window = _window(x, *arguments)
    return ([x, u, torch.tensor(window["start"])], {}) if {*window["step"]} == {1} else None


def _pad(x, pad):
    sides = [*pad, *[0] * (2 * x.ndim - len(pad))]
    return [x], {"low": tuple(sides[-2::-2]), "high": tuple(sides[::-2])}


def _flip(x, dims):
    return [x], {"axes": dims if x.ndim else ()}


def _triangle(x, diagonal=0):
    return [x], {"k": diagonal}


def _diagonal(x, dim1=0, dim2=1):
    return [x], {"a": dim1, "b": dim2}


def _to_place_of_a(y, a, b):
    a, b = a % (y.ndim + 1), b % (y.ndim + 1)
    return y.movedim(-1, a - (b < a))


def _last_stays_last(x, offset=0, dim1=-2, dim2=-1):
    return (x,), {"dim1": -2 if dim2 in (-1, x.ndim) else -1, "dim2": dim2}


def _cropped(x, dim, idx, *rest, **options):
    """PyTorch also takes indices that are shorter than x off the axis."""
    for axis in range(x.ndim if x.ndim == idx.ndim else 0):
        x = x if axis == dim % x.ndim else x.narrow(axis, 0, idx.shape[axis])
    return (x, dim, idx, *rest), {}


def _cropped_reduce(*args, **options):
    return _cropped(*args)[0], {"include_self": True}


def _fits(x, idx, dim):
    if not x.ndim == idx.ndim > 0:
        return False
    return all(x.shape[at] == idx.shape[at] for at in range(x.ndim) if at != dim % x.ndim)


def _gather(x, dim, idx):
    return ([x, idx], {"axis": dim}) if _fits(x, idx, dim) else None


def _take_along_dim(x, idx, dim=None):
    return None if dim is None else _gather(x, dim, idx)


def _scatter_add(x, dim, idx, u):
    is_ours = torch.is_tensor(u) and _fits(x, idx, dim) and u.shape == idx.shape
    return ([x, idx, u], {"axis": dim}) if is_ours else None


def _put_along(x, dim, idx, u):
    """Which of two writes to a place wins is left open."""
    is_distinct = idx.ndim and idx.sort(dim).values.diff(dim=dim).all()
    return _scatter_add(x, dim, idx, u) if is_distinct else None


def _index_select(x, dim, idx):
    if not x.ndim or idx.ndim != 1:
        return None
    axis = dim % x.ndim
    return [x, idx], {
        "offset_dims": tuple(at for at in range(x.ndim) if at != axis),
        "collapsed_slice_dims": (axis,),
        "start_index_map": (axis,),
        "index_vector_dim": 1,
        "slice_sizes": tuple(1 if at == axis else size for at, size in enumerate(x.shape)),
    }


def _index_add(x, dim, idx, u):
    if not (gather := _index_select(x, dim, idx)):
        return None
    names = ("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")
    return [x, idx, u], dict(zip((*names, "index_vector_dim"), gather[1].values(), strict=False))


def _scatter_reduce(kind):
    """Each index along an axis becomes a flat position."""

    def adapt(x, dim, idx, u, reduce, include_self):
        if u.shape != idx.shape:
            return None
        places = torch.arange(x.numel()).reshape(x.shape).gather(dim, idx)
        return [x, places, u], {"kind": kind}

    return adapt


def _put(x, idx, u, accumulate):
    is_ours = u.shape == idx.shape and (accumulate or len(idx.unique()) == idx.numel())
    kind = "add" if accumulate else "exchange"
    return ([x, idx % max(x.numel(), 1), u], {"kind": kind}) if is_ours else None


_ATOMIC = ("float32", "float64", "int64", "int8")
ENTRIES = [
    Entry("reduce_sum", "sum", _reduction, NUMBERS),
    Entry("reduce_prod", "prod", _reduction, NUMBERS, edit=_without("dtype")),
    Entry("reduce_max", "amax", _reduction, REAL),
    Entry("reduce_min", "amin", _reduction, REAL),
    Entry("reduce_all", "all", _truth, ("bool",)),
    Entry("reduce_any", "any", _truth, ("bool",)),
    Entry("argmax", "argmax", _position, REAL[:-1]),
    Entry("argmin", "argmin", _position, REAL[:-1]),
    Entry("histogram", "bincount", _bincount, ("int64", "uint8"), lambda y, bins: y.int()),
    Entry("cumsum", "cumsum", _along, NUMBERS, edit=_without("dtype")),
    Entry("cumprod", "cumprod", _along, NUMBERS, edit=_without("dtype")),
    Entry("cummax", "cummax", _along, REAL, _values),
    Entry("cummin", "cummin", _along, REAL, _values),
    Entry("logcumsumexp", "logcumsumexp", _along, REAL[:3], oracle=_logcumsumexp),
    Entry("sort", "sort", _along, REAL, _values, _ascending),
    Entry("argsort", "argsort", _along, REAL, edit=_ascending),
    Entry("contiguous", "clone", lambda x, **options: ([x], {})),
    Entry("reshape", "reshape", _reshape),
    Entry("transpose", "permute", _permute),
    Entry("broadcast_to", "broadcast_to", _expand),
    Entry("broadcast_to", "expand", _expand),
    Entry("broadcast_in_dim", "expand", _expand_in_dim),
    Entry("expand_dims", "unsqueeze", lambda x, dim: ([x], {"axis": dim})),
    Entry("join", "stack", lambda pair, dim: (pair, {}), edit=_pair_last),
    Entry("split", "unbind", lambda x, dim: ([x], {}), edit=_two_last),
    Entry(
        "item",
        "item",
        lambda x: ([x], {}),
        ("float32", "int64", "bool"),
        torch.tensor,
        derivatives=False,
    ),
    Entry("slice", "slice", _slice),
    Entry("slice", "narrow", lambda x, *window: ([x], _narrowed(x, *window))),
    Entry("dynamic_slice", "narrow", _dynamic_slice),
    Entry("dynamic_truncate", "narrow", _truncate),
    Entry("slice_update", "slice_scatter", _slice_update, REAL),
    Entry("dynamic_update_slice", "slice_scatter", _dynamic_update, REAL),
    Entry("pad", "constant_pad_nd", _pad, edit=lambda x, pad, value=0: ((x, pad), {})),
    Entry("reverse", "flip", _flip),
    Entry("tril", "tril", _triangle),
    Entry("triu", "triu", _triangle),
    Entry("extract_diag", "diagonal", _diagonal, finish=_to_place_of_a, edit=_without("offset")),
    Entry(
        "embed_diag",
        "diag_embed",
        lambda x, dim1, dim2: ([x], {"a": -1, "b": dim2}),
        edit=_last_stays_last,
    ),
    Entry("take_along_axis", "gather", _gather, edit=_cropped),
    Entry("take_along_axis", "take_along_dim", _take_along_dim),
    Entry("put_along_axis", "scatter", _put_along, edit=_cropped),
    Entry("scatter_add_along_axis", "scatter_add", _scatter_add, NUMBERS, edit=_cropped),
    Entry("gather", "index_select", _index_select),
    Entry("scatter", "index_add", _index_add, NUMBERS, edit=_without("alpha")),
    Entry("atomic_rmw", "put", _put, _ATOMIC),
    Entry(
        "atomic_rmw", "scatter_reduce:sum", _scatter_reduce("add"), _ATOMIC, edit=_cropped_reduce
    ),
    Entry(
        "atomic_rmw", "scatter_reduce:amax", _scatter_reduce("max"), _ATOMIC, edit=_cropped_reduce
    ),
    Entry(
        "atomic_rmw", "scatter_reduce:amin", _scatter_reduce("min"), _ATOMIC, edit=_cropped_reduce
    ),
]
