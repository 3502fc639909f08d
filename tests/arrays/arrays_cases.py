"""Calls of the reductions, scans, shape ops and indexing ops, each with JAX's version of it."""

import jax.numpy as jnp
import numpy as np
from harness.arrays import draw, floats, integers
from harness.case import Case
from harness.jax_oracle import Jax
from jax import lax

CASES = []


def case(op, inputs, reference, constant=(), **params):
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    CASES.append(Case(op, inputs, Jax(reference), params, constant=constant))


def with_nan(x):
    return np.where(floats(*x.shape, seed=5) > 0.8, np.nan, x).astype(x.dtype)


CUBE = floats(4, 5, 12)

REDUCTIONS = {
    "reduce_sum": jnp.sum,
    "reduce_prod": jnp.prod,
    "reduce_max": jnp.max,
    "reduce_min": jnp.min,
    "reduce_fmax": jnp.nanmax,
    "reduce_fmin": jnp.nanmin,
    "reduce_sum_squares": lambda x, *rest, **options: jnp.sum(x * x, *rest, **options),
    "reduce_all": jnp.all,
    "reduce_any": jnp.any,
}
for name, whole in REDUCTIONS.items():
    x = CUBE > -1 if name in ("reduce_all", "reduce_any") else CUBE
    for axes, keep in [((0, 2), False), (0, True), (None, False), ((), False), (1, False)]:

        def reduced(x, whole=whole, axes=axes, keep=keep):
            return whole(x, axes, keepdims=keep)

        case(name, x, reduced, axes=axes, keepdims=keep)
case("reduce_sum", draw((3, 40), "int8"), lambda x: x.sum(1, dtype="int8"), axes=1)
case("reduce_sum", draw((3, 40), "complex64"), lambda x: x.sum(0), axes=0)
case("reduce_sum", floats(3, 0), lambda x: x.sum(1), axes=1)
case("reduce_sum", floats(1500, 24), lambda x: x.sum(0), axes=0)
case("reduce_sum", floats(70_000), jnp.sum)
case("reduce_prod", draw((3, 9), "complex64"), lambda x: x.prod(1), axes=1)
case("reduce_prod", floats(3, 0), lambda x: x.prod(1), axes=1)
case("reduce_max", CUBE.round(), lambda x: x.max(2), axes=2)
case("reduce_max", draw((5, 9), "uint64"), lambda x: x.max(1), axes=1)
case("reduce_min", CUBE > -1, lambda x: x.min(1), axes=1)
case("reduce_fmax", with_nan(floats(6, 30)), lambda x: jnp.nanmax(x, 1), axes=1)

for name, first in (("argmax", jnp.argmax), ("argmin", jnp.argmin)):
    for x, axis in [
        (CUBE.round(), -1),
        (with_nan(CUBE), 0),
        (np.full((2, 3), -np.inf, "float32"), 1),
        (floats(2, 70_000).round(), 1),
        (draw((4, 300), "uint8"), 1),
        (CUBE > 1, 1),
    ]:
        case(name, x, lambda x, first=first, axis=axis: first(x, axis), axis=axis)
case(
    "histogram",
    (integers(-3, 12, 300), floats(300) > 0),
    lambda x, mask: ((x[:, None] == jnp.arange(9)) & mask[:, None]).sum(0),
    bins=9,
)


def scanned(scan, identity, axis, reverse, inclusive):
    def reference(x):
        y = jnp.moveaxis(scan(x, axis % x.ndim, reverse), axis, 0)
        if not inclusive:
            y = jnp.roll(y, -1 if reverse else 1, 0).at[-1 if reverse else 0].set(identity)
        return jnp.moveaxis(y, 0, axis)

    return reference


SCANS = {
    "cumsum": (lax.cumsum, 0),
    "cumprod": (lax.cumprod, 1),
    "cummax": (lax.cummax, -np.inf),
    "cummin": (lax.cummin, np.inf),
    "logcumsumexp": (lax.cumlogsumexp, -np.inf),
}


def scan_case(name, x, axis=-1, reverse=False, inclusive=True, identity=None):
    scan, usual = SCANS[name]
    reference = scanned(scan, usual if identity is None else identity, axis, reverse, inclusive)
    case(name, x, reference, axis=axis, reverse=reverse, inclusive=inclusive)


for name in SCANS:
    scan_case(name, CUBE, reverse=True, inclusive=False)
    scan_case(name, CUBE)
    scan_case(name, CUBE, 0, inclusive=False)
    scan_case(name, 1 + floats(2, 2500) / 100, reverse=True)
scan_case("cumsum", floats(2, 70_001))
scan_case("cumsum", floats(70_001), reverse=True, inclusive=False)
scan_case("cumsum", floats(8200, 9), 0)
scan_case("cumsum", draw((3, 70), "int16"))
scan_case("cumsum", draw((3, 70), "complex64"), reverse=True)
scan_case("cumprod", draw((3, 9), "complex64"))
scan_case("cumprod", CUBE.round())
scan_case("cummax", draw((3, 70), "int8"), inclusive=False, identity=-128)
case("cummin", CUBE > -1, lambda x: lax.cummin(x.astype(int), 2) > 0)

for x, axis in [
    (with_nan(CUBE.round()), -1),
    (CUBE, 0),
    (floats(2, 5000).round(1), 1),
    (draw((3, 100), "uint64"), 1),
    (CUBE > 0, 1),
    (floats(3, 0), 1),
]:
    case("sort", x, lambda x, axis=axis: jnp.sort(x, axis), axis=axis)
    case("argsort", x, lambda x, axis=axis: jnp.argsort(x, axis), axis=axis)
for x, k in [(CUBE.round() + 9, 5), (floats(2, 3000).round(1), 9), (draw((3, 100), "int8"), 100)]:
    case("top_k", x, lambda x, k=k: tuple(lax.top_k(x, k)), k=k)
case("top_k", CUBE, lambda x: tuple(y.swapaxes(0, 2) for y in lax.top_k(x.T, 2)), k=2, axis=0)

for x in (CUBE, CUBE.transpose(2, 0, 1), draw((4, 5, 12), "complex64"), CUBE > 0):
    case("reshape", x, lambda x: x.reshape(6, -1, 2), shape=(6, -1, 2))
    case("reshape", x, lambda x: x.reshape((10, 24), order="F"), shape=(10, 24), order="F")
    case("transpose", x, lambda x: x.transpose(1, 2, 0), perm=(1, -1, 0))
    case("contiguous", x, lambda x: x)
    case("reverse", x, lambda x: x[::-1, :, ::-1], axes=(0, 2))
    case("slice", x, lambda x: x[1:4, 0:4:2, 2:5], start=(1, 0, 2), step=(1, 2, 1), len=(3, 2, 3))
    case(
        "slice",
        x,
        lambda x: x[3::-2, 1:2, :0:-1][..., -3:],
        start=(3, 1, 3),
        step=(-2, 1, -1),
        len=(2, 1, 3),
    )
    case("tril", x, lambda x: jnp.tril(x, 1), k=1)
case("contiguous", floats(70, 90).T, lambda x: x)
case("transpose", floats(), lambda x: x, perm=())
case("reshape", floats(0, 3), lambda x: x.reshape(3, 0), shape=(3, 0))
case("broadcast_to", floats(3, 1), lambda x: jnp.broadcast_to(x, (2, 3, 4)), shape=(2, 3, 4))
case("broadcast_to", floats(), lambda x: jnp.broadcast_to(x, (2, 3)), shape=(2, 3))
case(
    "broadcast_in_dim",
    floats(5, 1, 3),
    lambda x: lax.broadcast_in_dim(x.transpose(2, 1, 0), (3, 2, 4, 5), (0, 2, 3)),
    shape=(3, 2, 4, 5),
    dims=(3, 2, 0),
)
case("expand_dims", CUBE, lambda x: x[:, :, None], axis=-2)
case("item", floats(1, 1), lambda x: x[0, 0])
case("join", (floats(3, 4), floats(4)), lambda a, b: jnp.stack(jnp.broadcast_arrays(a, b), -1))
case("split", floats(3, 4, 2), lambda x: (x[..., 0], x[..., 1]))
for step, rows in ((1, slice(2, 4)), (-2, slice(2, None, -2))):
    case(
        "slice_update",
        (floats(5, 9), floats(2, 4)),
        lambda x, u, rows=rows: x.at[rows, 3:7].set(u),
        start=(2, 3),
        step=(step, 1),
    )
for low, high, interior in [
    ((1, 0, 2), (0, 3, 1), (0, 0, 0)),
    ((-1, 2, 0), (1, -2, -3), (1, 0, 2)),
]:
    widths = list(zip(low, high, interior, strict=True))
    case("pad", CUBE, lambda x, w=widths: lax.pad(x, 0.0, w), low=low, high=high, interior=interior)
case("pad", floats(0, 2), lambda x: jnp.pad(x, 1), low=(1, 1), high=(1, 1))
case(
    "triu", CUBE, lambda x: jnp.triu(x.transpose(1, 2, 0), -2).transpose(2, 0, 1), k=-2, axes=(2, 0)
)
case("extract_diag", CUBE, lambda x: jnp.diagonal(x, 0, 0, 2).T, a=0, b=2)
case("extract_diag", CUBE, lambda x: jnp.diagonal(x, 0, 0, 2), a=-1, b=0)
case("embed_diag", floats(2, 3), lambda x: jnp.einsum("ij,jk->kij", x, jnp.eye(3)), a=1, b=0)
case("embed_diag", floats(2, 3), lambda x: jnp.einsum("ij,ik->ijk", x, jnp.eye(2)), a=0, b=2)
case("dynamic_truncate", CUBE, lambda x: x[:, :3], size=2.5, axis=1)
case("dynamic_truncate", CUBE, lambda x: x, size=99, axis=0)
case(
    "pad_to_match",
    (floats(2, 3), floats(7, 5)),
    lambda x, _: jnp.pad(x, ((0, 0), (0, 2))),
    constant=(1,),
    axis=1,
)
case("shape_of", CUBE, lambda x: jnp.asarray(x.shape[1]), axis=1)


def clamped(idx, size):
    return jnp.clip(jnp.where(idx < 0, idx + size, idx), 0, size - 1)


def along(x, idx, axis):
    grid = list(jnp.indices(idx.shape))
    grid[axis] = clamped(idx, x.shape[axis])
    return tuple(grid)


DISTINCT = np.argsort(CUBE, 1)[:, :3]
for axis, idx in [(1, integers(-9, 9, 4, 7, 12)), (-1, integers(-20, 20, 4, 5, 3, dtype="int8"))]:
    case("take_along_axis", (CUBE, idx), lambda x, i, a=axis: x[along(x, i, a)], axis=axis)
    for dtype in ("float32", "uint8", "complex64"):
        case(
            "scatter_add_along_axis",
            (draw(CUBE.shape, dtype), idx, draw(idx.shape, dtype)),
            lambda x, i, u, a=axis: x.at[along(x, i, a)].add(u),
            axis=axis,
        )
for dtype in ("float32", "bool", "int64", "complex64"):
    case(
        "put_along_axis",
        (draw(CUBE.shape, dtype), DISTINCT, draw(DISTINCT.shape, dtype)),
        lambda x, i, u: x.at[along(x, i, 1)].set(u),
        axis=1,
    )


def updated(kind):
    def reference(p, idx, v, mask):
        hits = (idx[:, None] == jnp.arange(p.size)) & mask[:, None]
        if kind in ("and", "or", "xor"):
            join, idle = getattr(jnp, f"bitwise_{kind}"), ~(v * 0) if kind == "and" else v * 0
            terms = jnp.where(hits, v[:, None], idle[:, None])
            return join(p.ravel(), join.reduce(terms, 0).astype(p.dtype)).reshape(p.shape)
        place = jnp.where(hits.any(1), idx, p.size)
        update = getattr(p.ravel().at[place], kind.replace("exchange", "set"))
        return update(v, mode="drop").reshape(p.shape)

    return reference


for kind, dtypes in {
    "max": ("float32", "int64", "uint64", "int8"),
    "min": ("float32", "int32", "uint64"),
    "add": ("float32", "int16"),
    "exchange": ("float32",),
    "and": ("int64",),
    "or": ("uint8",),
    "xor": ("uint32",),
}.items():
    for dtype in dtypes:
        idx = np.arange(40) - 2 if kind == "exchange" else integers(-2, 14, 40)
        inputs = (draw((3, 4), dtype), idx, draw((40,), dtype), floats(40) > -1)
        case("atomic_rmw", inputs, updated(kind), kind=kind)


def atomic_cas(p, idx, expected, v):
    """A serial loop finds where each result comes from, among p, v and a zero."""
    values = np.concatenate([p.ravel(), v.ravel(), [0]])
    holders, found = np.arange(p.size), np.full(idx.size, -1)

    def swaps(at):
        return v.flat[at] != values[holders[idx.flat[at]]] == expected.flat[at]

    # Updates that cannot change their place go first.
    for at in sorted(np.flatnonzero((idx >= 0) & (idx < p.size)), key=swaps):
        found[at] = holders[idx.flat[at]]
        holders[idx.flat[at]] = p.size + at if swaps(at) else found[at]

    def reference(p, _idx, _expected, v):
        values = jnp.concatenate([p.ravel(), v.ravel(), jnp.zeros(1, p.dtype)])
        return values[holders].reshape(p.shape), values[found].reshape(v.shape)

    case("atomic_cas", (p, idx, expected, v), reference, (2,))


for dtype in ("float32", "int32", "int64", "uint8", "float16"):
    p, expected, v = (integers(0, 3, *shape).astype(dtype) for shape in [(3, 4), (40,), (8, 5)])
    atomic_cas(p, integers(-2, 14, 5, 8), expected.reshape(5, 8), v.T)

for starts in (np.array([1, 2, 3], "int32"), np.array([-4, 9, 2**40], "int64")):

    def fitted(starts, sizes):
        return tuple(jnp.clip(starts, 0, np.subtract(CUBE.shape, sizes)))

    case(
        "dynamic_slice",
        (CUBE, starts),
        lambda x, s: lax.dynamic_slice(x, fitted(s, (2, 3, 4)), (2, 3, 4)),
        sizes=(2, 3, 4),
    )
    case(
        "dynamic_update_slice",
        (CUBE, floats(2, 3, 4), starts),
        lambda x, u, s: lax.dynamic_update_slice(x, u, fitted(s, u.shape)),
    )

# The shape of idx, its vector axis, and offset_dims, collapsed dims, the index map and slice sizes.
GATHERS = [
    ((2, 3, 3), 2, (0, 3), (2,), (1, 0, 2), (2, 3, 1)),
    ((2, 6), 0, (1,), (0, 1), (1, 0), (1, 1, 7)),
    ((3, 2), 2, (2, 3), (1,), (1,), (4, 1, 12)),
    ((1,), 0, (0, 1, 2), (), (2,), (2, 2, 2)),
    ((5, 3), 1, (), (0, 1, 2), (0, 1, 2), (1, 1, 1)),
]
for shape, vector, offsets, collapsed, index_map, sizes in GATHERS:
    idx, numbers = integers(-3, 14, *shape), (offsets, collapsed, index_map)

    def vectors(idx, vector=vector):
        return idx[..., None] if vector == idx.ndim else jnp.moveaxis(idx, vector, -1)

    def gathered(x, idx, *_, vectors=vectors, numbers=numbers, sizes=sizes):
        return lax.gather(x, vectors(idx), lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")

    def scattered(x, idx, u, vectors=vectors, numbers=numbers):
        return lax.scatter_add(
            x, vectors(idx), u, lax.ScatterDimensionNumbers(*numbers), mode="clip"
        )

    names = ("offset_dims", "collapsed_slice_dims", "start_index_map")
    params = dict(zip(names, numbers, strict=True), index_vector_dim=vector)
    case("gather", (CUBE, idx), gathered, slice_sizes=sizes, **params)
    inputs = (CUBE, idx, floats(9, sizes[0]))
    case("gather_dynamic_sizes", inputs, gathered, (2,), slice_sizes=(-2, *sizes[1:]), **params)
    batch = iter(size for axis, size in enumerate(shape) if axis != vector)
    window = iter(size for axis, size in enumerate(sizes) if axis not in collapsed)
    rank = len(shape) - (vector < len(shape)) + len(offsets)
    u = floats(*(next(window if axis in offsets else batch) for axis in range(rank)))
    names = ("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")
    params = dict(zip(names, numbers, strict=True), index_vector_dim=vector)
    case("scatter", (CUBE, idx, u), scattered, **params)

for axis, shapes in [
    (1, [(4, 5, 12), (4, 0, 12), (4, 2, 12)]),
    (0, [(3, 7)]),
    (-1, [(3, width) for width in range(1, 41)]),
    (0, [(5,), (2100,)]),
]:
    members = [floats(*shape) for shape in shapes]
    case("concatenate", members, lambda xs, axis=axis: jnp.concatenate(xs, axis), axis=axis)
for dtype in ("bool", "int8", "bfloat16", "complex64"):
    members = [draw((3, width), dtype) for width in (5, 2)]
    case("concatenate", members, lambda xs: jnp.concatenate(xs, 1), axis=1)

for start, end, dtype in [(-3, 2500, "int32"), (4, 4, "uint8"), (5, 2, "int64"), (1, 9, "float16")]:
    params = {"start": start, "end": end, "dtype": dtype}
    case("arange", (), lambda a=start, b=end, dtype=dtype: jnp.arange(a, b, dtype=dtype), **params)
for dtype, value in [
    ("int64", -(2**52) - 1),
    ("int64", 2**63 - 1),
    ("int32", 2**24 + 1),
    ("float32", 0.1),
    ("bfloat16", -np.inf),
    ("complex64", 2.5),
    ("bool", True),
]:
    case("constant", (), lambda d=dtype, v=value: jnp.array(v, d), dtype=dtype, value=value)
for v, shape, dtype in [
    (floats(), (3, 5), "float32"),
    (floats(), (), "float32"),
    (floats(), (2, 0), "float32"),
    (draw((), "complex64"), (70,), "complex64"),
    (2**62 + 1, (2, 3), "int64"),
    (0.5, (4,), "float16"),
]:
    case("full", v, lambda v, shape=shape: jnp.full(shape, v), shape=shape, dtype=dtype)
