"""The parts of a random formula: its inputs, operands, integers, conditions and positions."""

import math
from typing import NamedTuple

DIMS = ("...", "A", "P", "M", "N", "U")

_UNARY = (
    *("tanh({})", "sigmoid({})", "sin({})", "cos({})", "erf({})", "softplus({})", "silu({})"),
    *("gelu({})", "(-{})", "({}**2)", "(tanh({})**3)", "sqrt({}**2 + 0.3)", "rsqrt({}**2 + 1)"),
    *("exp(-{}**2)", "log1p({}**2)", "expm1(tanh({}))", "(0.1 * {} + 1)", "stop_gradient({})"),
    *("relu({} - 0.21)", "abs({} - 0.17)", "({} * scale)", "({} / (N + 1))", "({} + count)"),
)
_BINARY = (
    *("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (1 + {}**2))"),
    *("maximum({}, {} + 0.37)", "minimum({}, {} - 0.29)", "logaddexp({}, {})"),
    *("((1 + {}**2)**tanh({}))", "atan2({}, 1 + {}**2)"),
)
_INTEGER = ("({} + {})", "({} - {})", "({} * {} % 5)", "({} // (1 + abs({})))", "({} ^ {})")
_INTEGER += ("minimum({}, {})", "({} & {})", "({} >> ({} & 1))")


class Term(NamedTuple):
    text: str
    dims: frozenset = frozenset()


def filled(form, *terms, without=(), gaining=()):
    dims = frozenset().union(*(term.dims for term in terms)).difference(without).union(gaining)
    return Term(form.format(*(term.text for term in terms)), dims)


class Terms:
    """`shapes` has each input's dimensions, and `largest` the elements of the largest value."""

    def __init__(self, random, sizes, features):
        self.random, self.choice, self.sizes, self.features = random, random.choice, sizes, features
        self.shapes = {name: self.subset(0.5) for name in ("x", "u", "w")}
        self.shapes["x"] |= {"...", "N"}
        self.shapes["u"] |= {"A"}
        self.shapes["v"] = self.subset(0.3) | {"M"}
        self.shapes |= {"ids": self.subset(0.35), "keep": self.subset(0.35), "h": self.subset(0.3)}
        self.terms = [self.input(name) for name in ("w", "u", "v", "x")]
        self.largest, self.lines = max(map(self.count, self.shapes.values())), []

    def input(self, name, dims=()):
        """One that is new is declared with `dims`."""
        return Term(name, self.shapes.setdefault(name, frozenset(dims)))

    def assign(self, name, term):
        self.lines.append(f"{name} = {term.text}")
        return self.measured(Term(name, term.dims))

    def measured(self, term, *beside):
        self.largest = max(self.largest, self.count(term.dims.union(*(t.dims for t in beside))))
        return term

    def chance(self, odds):
        return self.random.random() < odds

    def count(self, dims):
        return math.prod(self.sizes[dim] for dim in dims)

    def subset(self, odds):
        return frozenset(dim for dim in DIMS[:-1] if self.chance(odds / (1 + (dim == "P"))))

    def pick(self):
        return self.terms[-1] if self.chance(0.45) else self.choice(self.terms)

    def some_dim(self, term=None):
        return self.choice([d for d in DIMS[1:] if term and d in term.dims] or DIMS[1:-1])

    def index(self, dim):
        return Term(f"index({dim})", frozenset([dim]))

    def unary(self, a):
        return filled(self.choice(_UNARY), a)

    def binary(self, a, b):
        return self.measured(filled(self.choice(_BINARY), a, b))

    def operand(self):
        if self.chance(0.4):
            return self.pick()
        if self.chance(0.4):
            return filled(self.choice(_UNARY), self.pick())
        return self.measured(filled(self.choice(_BINARY), self.pick(), self.pick()))

    def within_length(self, dim):
        lengths = self.input("lengths", self.choice([["..."], ["..."], ["A"], ["...", "A"]]))
        form = self.choice(["({0} < {1})", "({0} < {1})", "({1} > {0})", "({0} >= {2} - {1})"])
        return filled(form, self.index(dim), lengths, Term(dim))

    def integer(self, depth=0):
        dim, source = self.some_dim(), Term("ids", self.shapes["ids"])
        if depth < 2 and self.chance(0.3):
            return filled(self.choice(_INTEGER), self.integer(depth + 1), self.integer(depth + 1))
        own = self.some_dim(source)
        counted = filled(f"{self.choice(['sum', 'max'])}({{}}, {own})", source, without=[own])
        summed = filled(f"scan({{}}, {own}, add, identity=0)", source)
        return self.choice(
            [
                *[source, self.index(dim)] * 3,
                *(Term("count"), Term("cast(x, int32)", self.shapes["x"])),
                Term("(bitcast(h, int32) & 3)", self.shapes["h"]),
                *(counted, summed) * (own in source.dims),
            ]
        )

    def condition(self, depth=0):
        if "lengths" in self.features and self.chance(0.5):
            return self.within_length(self.some_dim(self.pick()))
        if depth < 2 and self.chance(0.25):
            form = self.choice(["({} & {})", "({} | {})", "({} ^ {})"])
            return filled(form, self.condition(depth + 1), self.condition(depth + 1))
        test, dims = filled("({} > 0.123)", self.pick()), self.random.sample(DIMS[:-1], 2)
        dim, keep = self.some_dim(test), Term("keep", self.shapes["keep"])
        whole = filled(f"{self.choice(['any', 'all'])}({{}}, {dim})", test, without=[dim])
        ordering = f"({{}} {self.choice(['<', '<=', '==', '!=', '>'])} {{}})"
        return self.choice(
            [
                *(test, test, keep, filled("(~{})", keep)),
                filled(ordering, self.index(dim), self.integer()),
                Term(f"(uniform(count, {', '.join(dims)}) < 0.6)", frozenset(dims)),
                *[whole] * (dim in test.dims),
            ]
        )

    def position(self, dim):
        other, shift = self.some_dim(), self.random.randint(-2, 2)
        return self.choice(
            [
                *(self.integer(), self.integer(), Term(str(shift))),
                Term(f"index({dim}) + {shift}", frozenset([dim])),
                Term(f"{dim} - 1 - index({other})", frozenset([other])),
                Term(f"index({dim}) - index({other})", frozenset([dim, other])),
                Term(f"index({dim}) // 2", frozenset([dim])),
                Term(f"(index({dim}) // 2 if flag else count)", frozenset([dim])),
            ]
        )
