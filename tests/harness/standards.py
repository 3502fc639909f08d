"""How a case is judged: the seeds of its derivatives, its bounds, and what else must hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harness.arrays import draw, is_inexact, map_arrays, widened
from harness.bounds import by_largest, by_mean, by_median, rounded_once

_DRAWS = 8


def seeds_around_zero(outputs, inputs):
    cotangents = [
        y if y is None else draw(y.shape, y.dtype, 1 + at) for at, y in enumerate(outputs)
    ]
    return cotangents, map_arrays(lambda x: draw(x.shape, x.dtype, 9), inputs)


def seeds_around_one(outputs, inputs):
    """With a mean of zero, a long sum would vanish, right or wrong."""
    random = np.random.default_rng(0)

    def seed(like):
        real, imag = random.normal(1, 0.5, (2, *like.shape))
        return np.asarray(real + 1j * imag if np.iscomplexobj(like) else real).astype(like.dtype)

    return map_arrays(seed, (outputs, inputs))


def size_of_terms(case, key, exact):
    """The size of the terms that a derivative adds up, which may be far above that of their sum.

    In softmax's `y * (g - sum(g * y))` one rounding of `g` can be most of the result, in PyTorch's
    float32 too. A derivative is linear in its seeds, so random signs stop its terms cancelling.
    """
    if not _seeds_behind(key):
        return 0
    sizes = np.abs(_under_factors(case, key, ["cotangents", "tangents"], [-1.0, 1.0]))
    return np.where(np.isfinite(sizes), sizes, 0).max(0)


def effect_of_inputs(case, key, exact):
    """How far a derivative moves per relative change of the inputs, as inside a matrix product."""
    return _moves(case, key, exact, ["inputs"], 1e-7).max(0) if _seeds_behind(key) else 0


def sensitivity(case, key, exact):
    """How far a result moves per relative change of its arguments. A jump does not count."""
    moves = _moves(case, key, exact, ["inputs", *_seeds_behind(key)], 1e-9)
    return np.where(moves <= 1e3 * np.abs(exact), moves, 0).max(0)


def _seeds_behind(key):
    return ["cotangents"] * key.startswith("grad_") + ["tangents"] * key.startswith("tangent_")


def _moves(case, key, exact, fields, step):
    results = _under_factors(case, key, fields, [1 - step, 1 + step])
    with np.errstate(all="ignore"):
        return np.abs([0 * exact if y is None else y - exact for y in results]) / step


def _under_factors(case, key, fields, factors):
    """The exact result several times, with each float in `fields` scaled by one of `factors`."""
    random = np.random.default_rng(0)

    def scaled(x):
        factor = random.choice(factors, x.shape)
        return np.asarray(widened(x) * factor) if is_inexact(x) else x

    changes = ({f: map_arrays(scaled, getattr(case, f)) for f in fields} for _ in range(_DRAWS))
    return [replace(case, **change).expected()[key] for change in changes]


@dataclass(frozen=True)
class Standard:
    for_outputs: Callable
    for_derivatives: Callable
    conditioning: tuple[Callable, ...] = ()
    """Estimates that add up. They are slow and seldom matter, so only a miss asks for them."""
    seeds: Callable = seeds_around_zero
    """Takes the outputs and the inputs, with None for those that get no seed."""
    none_is_zero: bool = True
    """Whether a derivative may be None where the oracle has zeros."""
    has_oracles_integers: bool = False
    """Whether an integer output must also have the oracle's dtype."""
    transposes: bool = False
    """Whether the VJP and the JVP are also held to each other."""


# For ordinary values, where the oracle says which derivatives exist.
BY_MEAN = Standard(rounded_once, by_mean, (size_of_terms,), none_is_zero=False)
# For samples with extreme and ill-conditioned elements.
BY_MEDIAN = Standard(
    by_median,
    by_median,
    (sensitivity,),
    seeds_around_one,
    has_oracles_integers=True,
    transposes=True,
)
# For long reductions, scans and products.
BY_LARGEST = Standard(by_largest, by_largest)
