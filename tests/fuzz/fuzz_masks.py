"""Steps that read `p` and `q` only behind a `where`, so that the call can poison what it drops.

The step `_dropped_p` says where that is. Those places never depend on both sides of a product,
whose tile may share a NaN: a mask that does is only ever added to one that does not.
"""

import re

from fuzz_terms import DIMS, Term, filled

# Their derivatives are not finite at 0, which is among the poisons.
_SINGULAR = ("log({}**2)", "sqrt(abs({}))")


def masked(steps):
    """One step, which declares its own inputs."""
    forms = [_before] * 3 + [_after] * 4 + [_prefix, _scattered, _keys, _keys]
    while True:
        shapes, lines = dict(steps.shapes), list(steps.lines)
        if term := steps.choice(forms)(steps):
            return steps.measured(term)
        steps.shapes, steps.lines = shapes, lines


def _before(steps):
    """The mask comes first, and then a product, a scan or another step."""
    p = _poisoned(steps, "p", steps.subset(0.4) | {steps.some_dim()})
    kept = _mask(steps, p.dims)
    steps.assign("_dropped_p", filled("~{}", kept))
    if steps.chance(0.3):
        p = steps.binary(p, steps.pick())
    return _consumed(steps, _selected(steps, kept, p))


def _after(steps):
    """The mask drops whole rows of a step's result."""
    p = _poisoned(steps, "p", steps.subset(0.5) | {steps.some_dim()})
    term = _consumed(steps, p)
    if term and steps.chance(0.4):
        term = steps.choice([steps.call, steps.reduce])(term, steps.some_dim(term)) or term
    rows = term and (p.dims & term.dims) - _named_dims(term)
    if not rows:
        return None
    kept = _mask(steps, rows)
    steps.assign("_dropped_p", filled("~{}", kept))
    return _selected(steps, kept, steps.unary(term) if steps.chance(0.3) else term)


def _prefix(steps):
    """The mask drops the end of a scan, which no kept element has read."""
    dim, is_reversed = steps.some_dim(), steps.chance(0.3)
    p = _poisoned(steps, "p", steps.subset(0.4) | {dim})
    kept = _mask(steps, p.dims, dim)
    form = steps.choice(
        [
            "scan({0}, {2}, add, identity=0",
            "scan(cos({0}), {2}, multiply, identity=1",
            "scan({0}, {2}, logaddexp, identity=-inf",
            "recurrence(sigmoid({1}), {0}, {2}",
            "recurrence(sigmoid({0}), {1}, {2}",
        ]
    )
    readers = f"scan(where({{}}, 1, 0), {dim}, add, identity=0, reverse={not is_reversed})"
    steps.assign("_dropped_p", filled(f"{readers} == 0", kept))
    other = steps.pick() if "{1}" in form else Term("")
    return _selected(steps, kept, filled(f"{form}, reverse={is_reversed})", p, other, Term(dim)))


def _scattered(steps):
    """The mask drops places of a scatter's result, and so the updates that went there."""
    dim, into = steps.random.sample(DIMS[1:-1], 2)
    rows = steps.subset(0.4) - {dim, into}
    updates, base = _poisoned(steps, "p", rows | {dim}), _poisoned(steps, "q", rows | {into})
    kept = _mask(steps, base.dims, into)
    at, options = steps.choice(
        [
            (f"2 * index({dim}) - 1", ", drop=True"),
            (f"index({dim}) // 2", ", combine=add"),
            (f"count - index({dim})", ", combine=add, drop=True"),
            (f"index({dim}) + 1", ", combine=maximum" if steps.sizes[dim] < 99 else ", drop=True"),
        ]
    )
    steps.assign("_dropped_q", filled("~{}", kept))
    arrives = f"take(where({{}}, 1, 0), {into}={at}{', fill=1' * ('drop' in options)})"
    steps.assign("_dropped_p", filled(f"{arrives} == 0", kept, without=[into], gaining=[dim]))
    form = f"put({{}} + 0.31, {{}}, {dim}, {into}={at}{options})"
    return _selected(steps, kept, filled(form, base, updates, without=[dim]))


def _keys(steps):
    """Attention that drops keys `p` and their values `q`."""
    queries = steps.operand()
    depth = steps.some_dim(queries)
    others = [dim for dim in DIMS[1:-1] if dim not in queries.dims]
    if depth not in queries.dims or not others:
        return None
    keys, shared = steps.choice(others), (steps.subset(0.4) & queries.dims) - {depth}
    p = _poisoned(steps, "p", shared | {keys, depth})
    q = _poisoned(steps, "q", shared | {keys, steps.choice([depth, *others])})
    kept = filled(f"({{}} | (index({keys}) == 0))", _mask(steps, shared | {keys}, keys))
    for name in "pq":
        steps.assign(f"_dropped_{name}", filled("~{}", kept))
    scores = filled(f"sum({{}} * {{}}, {depth})", steps.measured(queries, p), p, without=[depth])
    seen = kept
    if steps.chance(0.4):
        seen = filled("({} & ({} <= {}))", kept, *map(steps.index, (keys, steps.some_dim(scores))))
    form = steps.choice(
        [
            f"softmax(where({{0}}, {{1}}, -inf), {keys}) * where({{2}}, {{3}}, 0)",
            "where({0}, sigmoid({1}), 0) * where({2}, {3}, 0)",
            "where({0}, tanh({1}) * {3}, 0)",
        ]
    )
    term = steps.measured(filled(f"sum({form}, {keys})", seen, scores, kept, q))
    return Term(term.text, term.dims - {keys})


def _poisoned(steps, name, dims):
    term = steps.measured(steps.input(name, dims))
    if steps.chance(0.25):
        return filled(steps.choice(_SINGULAR), term)
    return steps.unary(term) if steps.chance(0.4) else term


def _mask(steps, allowed, dim=None):
    """A condition along `dim` and some others of `allowed`."""
    dim = dim or steps.choice(sorted(allowed))
    others = allowed & steps.subset(0.5) - {dim}
    kind = steps.choice(["mask", "mask", "labels", *["ends", "ends", "index"] * (dim != "...")])
    if kind == "ends":
        return filled("({} < {})", steps.index(dim), steps.input("ends", others))
    if kind == "index":
        return filled(steps.choice(["({} < count)", "({} % 3 != 1)"]), steps.index(dim))
    form = "({} >= 0)" if kind == "labels" else steps.choice(["{}", "{}", "(~{})"])
    return filled(form, steps.input(kind, others | {dim}))


def _selected(steps, kept, term):
    if steps.chance(0.2):
        kept = filled("({} & {})", kept, steps.condition())
    other = steps.choice([Term("0"), Term("0"), Term("0.0"), Term("0.5"), steps.pick()])
    form = steps.choice(["where({0}, {1}, {2})"] * 3 + ["where(~{0}, {2}, {1})"])
    return steps.measured(filled(form, kept, term, other))


def _consumed(steps, a):
    """A step that reads `a`, or nothing."""
    usual = [steps.product] * 5 + [steps.scan, steps.scatter, steps.chain] * 2 + [steps.recur]
    for _ in range(20):
        form = steps.choice(usual if steps.chance(0.7) else steps.forms())
        if (term := form(a, steps.some_dim(a))) and re.search(r"\bp\b", term.text):
            return steps.measured(term, a)
    return None


def _named_dims(term):
    """Along these, an element of the result may have read its neighbours."""
    return {*re.findall(r"\b[APMNU]\b|\.\.\.", term.text.replace(" _=", " ...="))}
