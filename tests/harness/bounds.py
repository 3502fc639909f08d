"""How far a result may lie from the exact one.

A bound takes the sizes of the exact elements, the result's dtype and the conditioning, and gives
the error allowed in each element. The conditioning is how far the exact result moves for a relative
change in what it is computed from.
"""

from functools import partial

import ml_dtypes
import numpy as np

from harness.arrays import is_inexact, widened


def by_mean(size, dtype, conditioning, *, relative=False, rounded_once=False):
    """Eight epsilons of the compute float, and one of a narrower dtype.

    Terms may cancel, so the unit is the element's size plus the tensor's mean size; with `relative`
    it is the element's size alone. `rounded_once` allows a narrower dtype half an epsilon of the
    element and no more.
    """
    unit = size if relative else size + size.mean()
    compute, storage = _epsilons(dtype)
    rounding = storage * (size / 2 if rounded_once else unit)
    return 8 * compute * (unit + conditioning) + rounding + _flushed(dtype)


by_element = partial(by_mean, relative=True)
rounded_once = partial(by_mean, rounded_once=True)


def by_median(size, dtype, conditioning):
    """As `by_mean`, where a few extreme elements would swamp a mean.

    The conditioning adds what two roundings of the arguments would do.
    """
    shift = 2 * _epsilons(dtype)[0] * conditioning
    return relative_error(dtype) * (size + np.median(size)) + shift + _flushed(dtype)


def by_largest(size, dtype, conditioning):
    """A few roundings at the scale of the largest element, for long sums in any order."""
    return (_epsilons(dtype)[1] or 2e-5) * size + 2e-6 * (1 + size.max())


def relative_error(dtype):
    compute, storage = _epsilons(dtype)
    return 8 * compute + storage


def _epsilons(dtype):
    """That of the compute float, and the dtype's own if it is narrower."""
    own = float(ml_dtypes.finfo(dtype).eps)
    return (2.0**-23, own) if dtype.itemsize < 4 else (own, 0)


def _flushed(dtype):
    """A GPU may flush subnormal floats, which the narrowest dtypes widen out of."""
    info = ml_dtypes.finfo(dtype)
    return float(info.smallest_subnormal if info.nexp < 8 else info.tiny)


def assert_close(found, wanted, bound=by_mean, label="", conditioning=0):
    """Integers, infinities and NaN must match exactly."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape, f"{label} has shape {found.shape}, not {wanted.shape}"
    if not is_inexact(found):
        np.testing.assert_array_equal(found, wanted, err_msg=label)
        return
    with np.errstate(all="ignore"):
        rounded = widened(wanted.astype(found.dtype))
    is_finite, ours, theirs = np.isfinite(rounded), widened(found), widened(wanted)
    np.testing.assert_array_equal(ours[~is_finite], rounded[~is_finite], err_msg=label)
    if not is_finite.any():
        return
    ours, theirs = ours[is_finite], theirs[is_finite]
    conditioning = np.broadcast_to(conditioning, is_finite.shape)[is_finite]
    allowed = bound(np.abs(theirs).astype(np.float64), found.dtype, conditioning)
    excess = np.nan_to_num(np.abs(ours - theirs) / allowed, nan=np.inf)
    at = excess.argmax()
    assert excess[at] <= 1, (
        f"{label}: {ours[at]} is not {theirs[at]}, by {excess[at]:.3g} times the tolerance; "
        f"{(excess > 1).sum()} of {excess.size} elements differ"
    )
