"""Random steps of a formula, over all the forms of the language.

A form takes an operand and a dimension, and gives nothing if they do not suit it.
"""

from fuzz_terms import DIMS, Term, Terms, filled

_COMPLEX = (
    "real(exp(complex(tanh({0}), {1})))",
    "imag(complex({0}, {1}) * conjugate(complex({1}, 0.5)))",
    "abs(complex({0}, 1 + {1}**2))",
    "real(({0} + 1j) / complex(2 + cos({1}), {1}))",
)
_STATIC = ("scale > 0", "flag", "not flag", "N > 5", 'kind == "b"', "flag and count > 1")
_COMBINERS = (
    ("{}", "add", "0"),
    ("{}", "logaddexp", "-inf"),
    ("cos({})", "multiply", "1"),
    ("sigmoid({})", "lambda a, b: a + b - a * b", "0"),
)


class Steps(Terms):
    def __init__(self, random, sizes, features, *, has_default):
        super().__init__(random, sizes, features)
        self.has_default = has_default

    def add(self, term):
        """Names the term, and offers it to later steps."""
        self.terms.append(self.assign(f"t{len(self.lines)}", term))

    def forms(self):
        forms = [self.reduce] * 4 + [self.take, self.select, self.product] * 3
        forms += [self.call, self.scatter, self.scan, self.choose, self.mix] * 2
        forms += [self.stack, self.concat, self.recur, self.sort, self.chain, self.complex]
        forms += [self.roll] * 6 * ("groups" in self.features)
        return forms + [self.shorten, self.attend] * 8 * ("lengths" in self.features)

    def step(self):
        forms = self.forms()
        while True:
            a = self.operand()
            if term := self.choice(forms)(a, self.some_dim(a)):
                return self.measured(term, a)

    def reduce(self, a, dim):
        over = [d for d in DIMS if d in a.dims and (d == dim or self.chance(0.2))]
        over = ["..."] if "..." in a.dims and self.chance(0.15) else over
        form = self.choice(["sum({}", "sum({}", "mean({}", "max({}", "min({}", "prod(cos({})"])
        return over and filled(f"{form}, {', '.join(over)})", a, without=over)

    def product(self, a, _):
        pairs = [(p, q) for p in (a, *self.terms) for q in self.terms if p.dims & q.dims]
        sided = [(p, q) for p, q in pairs if p.dims - q.dims and q.dims - p.dims]
        p, q = self.choice(sided or pairs)
        shared = [dim for dim in DIMS if dim in p.dims & q.dims]
        over = self.random.sample(shared, min(len(shared), self.choice([1, 1, 2])))
        self.largest = max(self.largest, self.count(p.dims | q.dims))
        form = self.choice(["sum({} * {}", "sum({} * {}", "mean(tanh({}) * {}", "sum(-{} * {} / 3"])
        return filled(f"{form}, {', '.join(over)})", p, q, without=over)

    def chain(self, a, dim):
        """Attention, and its relatives."""
        scores, values = self.product(a, dim), self.pick()
        keys, rows = self.some_dim(scores), self.some_dim(scores)
        if keys not in scores.dims:
            return None
        visible = f"index({keys}) <= index({rows}) + {self.random.randint(0, 2)}"
        form = self.choice(
            [
                f"softmax({{}}, {keys})",
                f"softmax(where({visible}, {{}}, -inf), {keys})",
                f"where({visible}, sigmoid({{}}), 0)",
            ]
        )
        self.largest = max(self.largest, self.count(scores.dims | values.dims))
        return filled(f"sum({form} * {{}}, {keys})", scores, values, without=[keys])

    def attend(self, a, dim):
        """Attention within a length or a window. The first key is always seen by a softmax."""
        scores, values = self.product(a, dim), self.pick()
        keys, rows = self.some_dim(scores), self.some_dim(scores)
        key, row = self.index(keys), self.index(rows)
        ahead = filled(self.choice(["({} - {} <= window)", "({} - window <= {})"]), key, row)
        behind = filled("(({0} <= {1}) & ({0} > {1} - window))", key, row)
        within = self.within_length(keys)
        if self.chance(0.5):
            seen = self.choice([ahead, filled("({} | ({} == 0))", within, key)])
            weights = filled(f"softmax(where({{}}, {{}}, -inf), {keys})", seen, scores)
        else:
            seen = self.choice([ahead, behind, within, filled("({} & {})", behind, within)])
            weights = filled("where({}, sigmoid({}), 0)", seen, scores)
        term = filled(f"sum({{}} * {{}}, {keys})", self.measured(weights, values), values)
        return keys in scores.dims and Term(term.text, term.dims - {keys})

    def shorten(self, a, dim):
        """A step over the start of each row."""
        if dim not in a.dims:
            return None
        kept = self.measured(filled("where({}, {}, 0)", self.within_length(dim), a))
        return self.choice([self.reduce, self.product, self.scan, self.scatter])(kept, dim)

    def take(self, a, dim):
        dims = [d for d in DIMS if d in a.dims and (d == dim or self.chance(0.1))]
        at = [self.integer() if d == "..." else self.position(d) for d in dims]
        words = [f"{'_' if d == '...' else d}={own.text}" for d, own in zip(dims, at, strict=True)]
        words += self.choice([[], ["fill=0"], ["fill=0.25"]])
        gained = frozenset().union(*(own.dims for own in at))
        form = f"take({{}}, {', '.join(words)})"
        return dims and filled(form, a, without=dims, gaining=gained)

    def roll(self, a, _):
        return "A" in a.dims and filled("take({}, A=(position(A) - shift) % shape(A))", a)

    def scatter(self, a, dim):
        base = self.pick()
        into, at = self.some_dim(base), self.position(dim)
        if dim not in a.dims or into in (a.dims | at.dims) - {dim}:
            return None
        drop = self.choice(["", ", drop=True"])
        self.largest = max(self.largest, self.count(a.dims | at.dims | base.dims))
        if self.chance(0.4) or into not in base.dims or dim in base.dims - {into}:
            form = f"scatter_add({{}}, {dim}, {into}={{}}{drop})"
            return filled(form, a, at, without=[dim], gaining=[into])
        kind = self.choice(["set", "add", "maximum", "minimum"][: 4 if self.sizes[dim] < 99 else 2])
        if kind == "set":
            # Of two updates to one place, either might win.
            at, drop = Term(f"2 * index({dim}) - 1", frozenset([dim])), ", drop=True"
        combine = "" if kind == "set" else f", combine={kind}"
        form = f"put({{}} + 0.31, {{}}, {dim}, {into}={{}}{drop}{combine})"
        return filled(form, base, a, at, without=[dim], gaining=[into])

    def beside(self, a):
        """The other side of a selection, which often shares a value with the first."""
        return self.choice([filled("0.1 * {}", a), self.pick(), Term("0.0")])

    def select(self, a, _):
        return filled("where({}, {}, {})", self.condition(), a, self.beside(a))

    def choose(self, a, _):
        test = "given(w)" if self.has_default and self.chance(0.3) else self.choice(_STATIC)
        return filled(f"{{}} if {test} else {{}}", a, self.choice([self.operand(), self.beside(a)]))

    def mix(self, a, _):
        rounded = Term(f"cast(h, {self.choice(['float16', 'T'])})", self.shapes["h"])
        other = self.choice([self.integer(), self.condition(), rounded, Term("h", rounded.dims)])
        return filled(self.choice(["{} * cast({}, float32)", "{} + 0.25 * {}"]), a, other)

    def complex(self, a, _):
        return filled(self.choice(_COMPLEX), a, self.pick())

    def stack(self, a, _):
        b = self.operand()
        return "P" not in a.dims | b.dims and filled("stack(P, {}, {})", a, b, gaining="P")

    def concat(self, a, _):
        b = self.operand()
        if a.dims & {"A", "M", "U"} != {"A"} or b.dims & {"A", "M", "U"} != {"M"}:
            a, b = (self.summed(term, {"U", dim}) for term, dim in ((a, "M"), (b, "A")))
        is_valid = "A" in a.dims and "M" in b.dims
        return is_valid and filled("concat(U, A={}, M={})", a, b, without="AM", gaining="U")

    def summed(self, term, dims):
        over = sorted(term.dims & dims)
        return filled(f"mean({{}}, {', '.join(over)})", term, without=over) if over else term

    def call(self, a, dim):
        name = self.choice(["softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm"])
        form = f"{name}({{}}, {'eps=0.1, N=' * name.endswith('norm')}{dim})"
        return dim in a.dims and filled(form, a, without=[dim] * (name == "logsumexp"))

    def recur(self, a, dim):
        options = self.choice(["", ", reverse=True", ", initial=pi", ", reverse=flag, initial=1"])
        form = f"recurrence(sigmoid({{}}), {{}}, {dim}{options})"
        return dim in a.dims and filled(form, a, self.pick())

    def scan(self, a, dim):
        operand, combiner, identity = self.choice(_COMBINERS)
        arguments = f"{operand}, {dim}, {combiner}, identity={identity}"
        if self.chance(0.25):
            return dim in a.dims and filled(f"reduce({arguments})", a, without=[dim])
        options = self.choice(["", ", reverse=True", ", reverse=flag"])
        options += ", inclusive=False" * (identity != "-inf" and self.chance(0.4))
        return dim in a.dims and filled(f"scan({arguments}{options})", a)

    def sort(self, a, dim):
        # Computed keys that nearly tie would be ordered by their rounding.
        name = self.choice(["x", "u", "ids"])
        keys = Term(name, self.shapes[name])
        form = f"take({{}}, {dim}=argsort({{}}, {dim}))"
        return dim in a.dims & keys.dims and filled(form, a, keys)
