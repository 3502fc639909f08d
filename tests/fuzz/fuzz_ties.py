"""Steps that compare a value with its own extreme, where it ties or is computed twice.

The call draws `r` and `s` from a few round numbers, so their products tie exactly in every dtype.
Products of other inputs round, and must still equal their own maximum.
"""

from fuzz_terms import DIMS, filled

_REDUCING = (
    *("max({0}, {2})", "max({0}, {2})", "min({0}, {2})"),
    "sum(exp({0} - max({0}, {2})) * {1}, {2})",
    "sum(where({0} == max({0}, {2}), {1}, 0), {2})",
)
_KEEPING = (
    "exp({0} - max({0}, {2}))",
    "({0} - min({0}, {2})) * {1}",
    "where({0} < max({0}, {2}), {0}, {1})",
    "maximum({0}, max({0}, {2}))",
)


def tied(steps):
    scores = steps.assign(f"t{len(steps.lines)}", _scores(steps))
    dim = steps.choice([dim for dim in DIMS if dim in scores.dims])
    form = steps.choice(_REDUCING + _KEEPING).replace("{2}", dim)
    term = steps.measured(filled(form, scores, *[steps.pick()] * ("{1}" in form)))
    is_reduced = form.startswith(("max(", "min(", "sum("))
    return filled("{}", term, without=[dim] * is_reduced)


def coarse_pair(steps):
    """Two inputs that share a dimension, and have one each of their own."""
    depth, *sides = steps.random.sample(["A", "M", "N"], 3)
    pairs = zip("rs", sides, strict=True)
    return [steps.input(name, {depth, side} | steps.subset(0.3) - {*sides}) for name, side in pairs]


def _scores(steps):
    a, b = (
        coarse_pair(steps)
        if steps.chance(0.55)
        else map(steps.input, steps.random.sample("xuv", 2))
    )
    shared = [dim for dim in DIMS if dim in a.dims & b.dims]
    steps.measured(a, b)
    if shared and len(a.dims | b.dims) > 1 and steps.chance(0.7):
        dim = steps.choice(shared)
        form = steps.choice(["sum({{}} * {{}}, {})"] * 2 + ["(0.3 * sum({{}} * {{}}, {}))"])
        return filled(form.format(dim), a, b, without=[dim])
    return filled(steps.choice(["({} * {})", "({} * {})", "maximum({}, {})", "({} + {})"]), a, b)
