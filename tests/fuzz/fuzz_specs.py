"""Writes random valid specs: a formula, its declarations, and how the op is called."""

import random
import re

from fuzz_cycles import carried
from fuzz_masks import masked
from fuzz_rules import ruled
from fuzz_steps import Steps
from fuzz_terms import DIMS, Term, filled
from fuzz_ties import tied

_SIZES = {"...": (1, 2, 3, 6), "A": (1, 3, 4), "M": (1, 2, 5, 9), "N": (1, 3, 7, 16, 40)}
# Each reaches kernels that small calls do not: many tiles, wide rows, and rows cut into pieces.
_LARGE = (
    *({"M": 35, "N": 70}, {"...": 70, "N": 33}, {"A": 36, "M": 33}, {"...": 600}, {"N": 300}),
    *({"N": 2100}, {"N": 4200}, {"N": 8200}, {"...": 8300}, {"N": 66000}),
)
# Every side of a product is past a tile.
_TILED = ({"A": 17, "M": 67, "N": 35}, {"A": 70, "M": 16, "N": 33}, {"A": 20, "M": 19, "N": 131})
_MOST_ELEMENTS = 70000
_NEEDS_ELEMENTS = (
    r"take|put\(|scatter|mean|norm|max\(|min\(|logsumexp|reduce|inclusive|previous|M\*|\*[MN]|N\*"
)
_DTYPES = {"h": "float32", "keep": "bool", "mask": "bool"}
_DTYPES |= dict.fromkeys(["ids", "lengths", "ends", "labels"], "I")

# A spec has at most one feature of each row, by these odds.
_FEATURES = (
    {"masks": 0.36, "rules": 0.17, "views": 0.04},
    {"ties": 0.22},
    {"lengths": 0.2},
    {"axis": 0.08, "axes": 0.04, "placed": 0.05},
    {"lists": 0.1, "overwrites": 0.14},
    {"tiled": 0.15},
    {"state": 0.15},
)


def random_spec(seed):
    draw, features = random.Random(f"features {seed}"), set()
    for row in _FEATURES:
        features |= {*draw.choices([*row, None], [*row.values(), 1 - sum(row.values())])}
    return RandomSpec(seed, features - {None} - ({"overwrites"} if "views" in features else set()))


class RandomSpec:
    """`text` is the spec, and `sizes` those of a call that it can afford."""

    def __init__(self, seed, features=()):
        self.random, self.features = random.Random(seed), {*features}
        self.choice = self.random.choice
        self.sizes = {dim: self.choice(own) for dim, own in _SIZES.items()}
        if self.chance(0.15):
            self.sizes = {dim: min(n, 2) for dim, n in self.sizes.items()} | self.choice(_LARGE)
        if "tiled" in features:
            self.sizes = {"...": 1} | self.choice(_TILED)
        self.sizes |= {"P": 2, "U": self.sizes["A"] + self.sizes["M"]}
        for name, odds in (("groups", 0.12), ("stretched", 0.2)):
            if self.chance(odds) and not self.features & {"axis", "axes"}:
                self.features.add(name)
        self.default = self.choice(["", " = 0.5"])
        while not self._write():
            pass
        if self.chance(0.25) and not re.search(_NEEDS_ELEMENTS, self.text):
            self.sizes[self.choice(["...", "M", "N"])] = 0
            self.sizes["U"] = self.sizes["A"] + self.sizes["M"]

    def chance(self, odds):
        return self.random.random() < odds

    def _write(self):
        """Returns whether the spec will do."""
        steps = Steps(self.random, self.sizes, self.features, has_default=bool(self.default))
        self.steps, self.patterns, self.sections = steps, {}, {}
        if "rules" in self.features:
            results, rules = ruled(steps)
            self.sections |= rules
        else:
            results = self._views() if "views" in self.features else self._formula()
        if "overwrites" in self.features and not self._overwrite(results):
            return False
        outputs = {name: self._output(name, term) for name, term in results.items()}
        inputs = self._inputs()
        if "lists" in self.features and not self._join(inputs, outputs):
            return False
        self._print(inputs, outputs)
        return steps.largest <= max(_MOST_ELEMENTS, 2 * steps.count(["...", "N"]))

    def _formula(self):
        steps = self.steps
        forms = {"ties": tied, "masks": masked, "state": carried}
        special = [form for feature, form in forms.items() if feature in self.features]
        count = self.random.randint(0, 2) if special else self.random.randint(1, 5)
        forms = [Steps.step] * count
        for form in special:
            forms.insert(self.random.randint(0, len(forms)), form)
        featured = []
        for form in forms:
            steps.add(form(steps))
            featured += [steps.terms[-1]] * (form in special)
        results = {"y": steps.terms[-1], "z": steps.pick()}
        if featured and featured[-1] != results["y"]:
            # Or else no output might read it.
            return results | {"z": featured[-1]}
        return dict(list(results.items())[: self.random.randint(1, 2)])

    def _views(self):
        results = {}
        for name in "yz"[: self.random.randint(1, 2)]:
            source, at = self.steps.input(self.choice("xxuv")), {}
            for dim in DIMS[1:]:
                if dim in source.dims and self.chance(0.6):
                    form = self.choice(
                        ["{}", "count + {}", "2 * {}", "1 + count * {}", f"{dim} - 1 - {{}}"]
                    )
                    index = self.steps.index(self.choice([dim, self.steps.some_dim()]))
                    at[dim] = self.choice([filled(form, index)] * 4 + [Term("count")])
            words = [f"{dim}={own.text}" for dim, own in at.items()] + self.choice([[], ["fill=0"]])
            gained = frozenset().union(*(own.dims for own in at.values()))
            form = f"take({{}}, {', '.join(words)})" if at else "{}"
            results[name] = filled(form, source, without=at, gaining=gained)
        self.sections["views"] = f"[{', '.join(results)}]"
        return results

    def _overwrite(self, results):
        """Fits `y` to one of the inputs, if it can."""
        steps, y = self.steps, results["y"]
        old = steps.input(self.choice("xxuv"))
        if "rules" not in self.features:
            dim, into = steps.some_dim(y), steps.some_dim(old)
            if dim in y.dims - old.dims and into in old.dims and self.chance(0.6):
                form = f"put({{}}, {{}}, {dim}, {into}=2 * index({dim}) - count, drop=True)"
                y = filled(form, old, steps.summed(y, y.dims - old.dims - {dim} | {into}))
            else:
                y = steps.summed(y, y.dims - old.dims)
                y = steps.binary(old, y) if self.chance(0.6) else y
            results["y"] = Term(y.text, old.dims)
        self.patterns["y"] = self.patterns[old.text] = self._axes(old.dims, may_place=True)
        self.sections["overwrites"] = f"{{y: {old.text}}}"
        return results["y"].dims == old.dims

    def _output(self, name, term):
        steps, is_exact = self.steps, self.features & {"rules", "views"}
        if "rules" not in self.features:
            steps.assign(name, term)
        if name in self.patterns:
            return f"T[{self.patterns[name]}]"
        dims = steps.measured(Term(name, term.dims | steps.subset(0.07 * (not is_exact)))).dims
        is_merged = self.chance(0.15) and "views" not in self.features
        return f"T[{self._axes(dims, is_merged=is_merged, may_place=True)}]"

    def _inputs(self):
        inputs = {}
        for name, dims in self.steps.shapes.items():
            if name != "w":
                is_merged = name in _DTYPES and self.chance(0.2)
                axes = self.patterns.get(name) or self._axes(
                    dims, is_merged=is_merged, may_place=name == "x"
                )
                inputs[name] = f"{_DTYPES.get(name, 'T')}[{axes}]"
        axes = self._axes(self.steps.shapes["w"], mark="?" * ("stretched" in self.features))
        return inputs | {"w": f"T[{axes}]{self.default}"}

    def _axes(self, dims, *, is_merged=False, mark="", may_place=False):
        axes = [dim for dim in DIMS if dim in dims]
        if self.chance(0.3):
            self.random.shuffle(axes)
        whole = {"...", "A" * ("groups" in self.features)}
        whole |= {"N"} if self.features & {"axis", "axes", "placed"} else set()
        if is_merged and len(axes) > 1 and not whole & {*axes[-2:]}:
            axes[-2:] = ["*".join(axes[-2:])]
        text = ", ".join(axis + mark * (axis in ("M", "N")) for axis in axes)
        is_placed = may_place and "placed" in self.features and {"...", "N"} <= dims
        return text.replace("N", "N @ place") if is_placed else text

    def _join(self, inputs, outputs):
        """Makes lists of some inputs, if the outputs share an axis to be joined along."""
        taken = {"A" * ("groups" in self.features), "N" * ("axes" in self.features)}
        axes = ({*re.findall(r"[\[ ]([AMN])(?=[,\] ])", text)} for text in outputs.values())
        shared = sorted(set.intersection(*axes) - taken)
        if not shared:
            return False
        dim = self.sections["joined"] = "N" if "N" in shared and self.chance(0.7) else shared[0]
        # Members can differ in length only if every input that has that dimension is a list.
        is_uneven = self.chance(0.7)
        for name, text in inputs.items():
            is_list = name in ("x", "p", "q") or (is_uneven and dim in self.steps.shapes[name])
            if (is_list or self.chance(0.15)) and "=" not in text:
                inputs[name] = f"list[{text}]"
        return True

    def _print(self, inputs, outputs):
        params = {"scale": "float", "count": "int", "flag": "bool", "kind": "choice[a, b]"}
        for feature, name, kind in (
            ("groups", "shift", "int[R]"),
            ("lengths", "window", "int"),
            ("axis", "axis", "axis[N]"),
            ("axes", "axis", "axes[N]"),
            ("placed", "place", "int"),
        ):
            params |= {name: kind} if feature in self.features else {}
        sections = {
            "dtypes": {"I": "[int32, int64]"},
            "inputs": inputs,
            "params": params,
            "ranks": {"A": "R"} if "groups" in self.features else {},
            "sizes": {"P": "2", "U": "A + M"},
            "outputs": outputs,
            **self.sections,
            "forward": self.steps.lines,
        }
        self.text = "op: sample\n" + "".join(_section(*own) for own in sections.items() if own[1])


def _section(key, body):
    if isinstance(body, str):
        return f"{key}: {body}\n"
    if isinstance(body, list):
        return f"{key}: |\n" + "".join(f"  {line}\n" for line in body)
    return f"{key}:\n" + "".join(f"  {name}: {text}\n" for name, text in body.items())
