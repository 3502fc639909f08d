"""A chain of steps with written rules, which name its steps and its outputs."""

from typing import NamedTuple

from fuzz_terms import DIMS, Term, filled
from fuzz_ties import coarse_pair


class Link(NamedTuple):
    """`a` and `b` are operands, `c` a condition, `d` a dimension, `o` the result, `g` a seed."""

    forward: str
    gradient: str
    tangent: str = ""
    """Where it differs from the gradient."""
    reduces: bool = False


_TIES = "sum(where({a} == {o}, 1.0, 0), {d})"
_SHARE = "where({a} == {o}, {g}, 0)"
_SCALE = "rsqrt(mean({a}**2, {d}) + 0.1)"
_SCAN = "scan({g}, {d}, add, identity=0"
_LINKS = (
    Link("tanh({a})", "{g} * (1 - {o}**2)"),
    Link("sigmoid({a})", "{g} * {o} * (1 - {o})"),
    Link("exp(-{a}**2)", "-2 * {a} * {o} * {g}"),
    Link("relu({a} - 0.21)", "where({o} > 0, {g}, 0)"),
    Link("where({c}, {a}, 0)", "where({c}, {g}, 0)"),
    *[Link("{a} * {b}", "{g} * {b}")] * 2,
    *[Link("sum({a} * {b}, {d})", "{g} * {b}", "sum({g} * {b}, {d})", True)] * 3,
    *(
        Link(
            f"{name}({{a}}, {{d}})", f"{_SHARE} / {_TIES}", f"sum({_SHARE}, {{d}}) / {_TIES}", True
        )
        for name in ("max", "max", "min")
    ),
    Link("logsumexp({a}, {d})", "{g} * exp({a} - {o})", "sum({g} * exp({a} - {o}), {d})", True),
    Link("softmax({a}, {d})", "{o} * ({g} - sum({g} * {o}, {d}))"),
    Link("{a} * " + _SCALE, "({g} - {o} * mean({g} * {o}, {d})) * " + _SCALE),
    Link("scan({a}, {d}, add, identity=0)", _SCAN + ", reverse=True)", _SCAN + ")"),
    Link(
        "take({a}, {d}=index({d}) - 1, fill=0)",
        "take({g}, {d}=index({d}) + 1, fill=0)",
        "take({g}, {d}=index({d}) - 1, fill=0)",
    ),
)


class _Step(NamedTuple):
    link: Link
    words: dict
    operands: list
    dims: frozenset
    """Those of its operands together."""

    def rule(self, form, operand, seed):
        """Every link with two operands is symmetric in them."""
        swapped = {"a": self.words.get("b"), "b": self.words["a"]} if operand else {}
        return form.format(**self.words | swapped, g=seed)


def ruled(terms):
    """Assigns the outputs. Returns them, and the lines of one rule or both."""
    names = [f"t{number}" for number in range(terms.random.randint(0, 3))]
    if names and terms.chance(0.4):
        names[terms.random.randrange(len(names))] = "z"
    is_tied = "ties" in terms.features
    a, *others = coarse_pair(terms) if is_tied else map(terms.input, terms.choice(["xuvw", "uxvw"]))
    chain, results = [], {}
    for name in (*names, "y"):
        chain.append(_step(terms, a, terms.choice(others), name))
        link, words, _, dims = chain[-1]
        dims -= {words["d"]} if link.reduces else set()
        a = results[name] = terms.assign(name, Term(link.forward.format(**words), dims))
    rules = {"vjp": _vjp(terms, chain), "jvp": _jvp(chain)}
    modes = terms.choice([["vjp"], ["vjp"], ["jvp"], ["vjp", "jvp"]])
    return {n: results[n] for n in "yz" if n in results}, {mode: rules[mode] for mode in modes}


def _step(terms, a, b, name):
    while True:
        link, dim = terms.choice(_LINKS), terms.some_dim(a)
        operands = [a, b][: 1 + ("{b}" in link.forward)]
        if "{d}" not in link.forward or all(dim in own.dims for own in operands):
            break
    words = dict(zip("ab", (own.text for own in operands), strict=False), d=dim, o=name)
    conditions = []
    if "{c}" in link.forward:
        conditions = [terms.choice([terms.input("keep"), terms.within_length(dim)])]
        words["c"] = conditions[0].text
    return _Step(link, words, operands, terms.measured(filled("", *operands, *conditions)).dims)


def _vjp(terms, chain):
    lines, parts = [], {"y": ["grad_y"], "z": ["grad_z"]}
    for step in reversed(chain):
        seed = f"back_{step.words['o']}"
        lines.append(f"{seed} = {' + '.join(parts[step.words['o']])}")
        for at, operand in enumerate(step.operands):
            part = step.rule(step.link.gradient, at, seed)
            if over := [dim for dim in DIMS if dim in step.dims - operand.dims]:
                part = f"sum({part}, {', '.join(over)})"
            parts.setdefault(operand.text, []).append(part)
    floats = (name for name in terms.shapes if name in "xuvhwrs")
    return lines + [f"grad_{name} = {' + '.join(parts.get(name, ['0']))}" for name in floats]


def _jvp(chain):
    def tangent(name):
        return f"ahead_{name}" if name.startswith("t") else f"tangent_{name}"

    lines = []
    for step in chain:
        form = step.link.tangent or step.link.gradient
        parts = (step.rule(form, at, tangent(own.text)) for at, own in enumerate(step.operands))
        lines.append(f"{tangent(step.words['o'])} = {' + '.join(parts)}")
    return lines
