"""Every single slip that a written rule of the registry could have, and who notices it.

Run this file to print the counts that docs/guides/review.md quotes.
"""

import ast
import copy
import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter

from arrays_cases import CASES
from verify_equivalence import compare_on_cases, compare_on_grid

from nuvecgen.codegen.errors import SpecError, WrongRuleError
from nuvecgen.codegen.spec.formula import parse_formula
from nuvecgen.codegen.spec.library import REGISTRY, Library, builtin
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.source import Source, Text
from nuvecgen.codegen.verify.callees import read_function
from nuvecgen.codegen.verify.derivatives import check_derivatives
from nuvecgen.codegen.verify.findings import Status
from nuvecgen.codegen.verify.rules import check_rules
from nuvecgen.codegen.verify.subject import read_subjects

SPECS = [builtin(path.stem) for path in sorted(REGISTRY.glob("*/*.yaml"))]
RULES = [
    (spec.name, key)
    for spec in SPECS
    for key in ("vjp", "jvp", "complex.vjp", "complex.jvp")
    if attrgetter(key)(spec)
]


@dataclass(frozen=True)
class Mutant:
    spec: Spec
    key: str
    slip: str

    def __str__(self):
        return f"{self.spec.name} with {self.slip}"


def slips(node, operands):
    """What `node` might have been written as."""
    yield "a sign", ast.UnaryOp(ast.USub(), node)
    yield "a factor", ast.BinOp(ast.Constant(1.01), ast.Mult(), node)
    match node:
        case ast.BinOp(left, op, right):
            if isinstance(op, ast.Add | ast.Sub | ast.BitAnd | ast.BitOr | ast.Mult):
                yield "a dropped term", left
                is_negated = isinstance(op, ast.Sub)
                yield "a dropped term", ast.UnaryOp(ast.USub(), right) if is_negated else right
            else:
                yield "a dropped term", left
            if not isinstance(op, ast.Add | ast.Mult | ast.BitAnd | ast.BitOr):
                yield "a swapped operand", ast.BinOp(right, op, left)
        case ast.Compare(left, [op], [right]) if not isinstance(op, ast.Eq | ast.NotEq):
            yield "a swapped operand", ast.Compare(right, [op], [left])
        case ast.Call(ast.Name("where") as where, [condition, chosen, other]):
            yield "a swapped operand", ast.Call(where, [condition, other, chosen], [])
            yield from (("a missing branch", side) for side in (chosen, other))
        case ast.IfExp(_, chosen, other):
            yield from (("a missing branch", side) for side in (chosen, other))
        case ast.Call(function, [first, second], keywords):
            yield "a swapped operand", ast.Call(function, [second, first], keywords)
        case ast.Name(name):
            for names in (names for names in operands if name in names):
                yield from (("a swapped operand", ast.Name(n)) for n in names if n != name)


class Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def with_rule(spec, key, formula):
    block, _, mode = key.rpartition(".")
    changes = {"complex": replace(spec.complex, **{mode: formula})} if block else {mode: formula}
    return replace(spec, **changes)


def mutants(name, key, seed=None):
    """Those that are still valid specs: `-where` or `1.01 * N` would never get to a check.

    A seed shuffles the places where the slips are made.
    """
    spec = builtin(name)
    tensors = [tensor.name for tensor in (*spec.inputs, *spec.outputs)]
    operands = [[prefix + name for name in tensors] for prefix in ("", "grad_", "tangent_")]
    tree = ast.parse(attrgetter(key)(spec).text)
    seen = {ast.unparse(tree)}
    places = list(enumerate(ast.walk(tree)))
    if seed is not None:
        random.Random(seed).shuffle(places)
    for position, node in places:
        if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            continue
        for slip, new in slips(node, operands):
            twin = copy.deepcopy(tree)
            text = ast.unparse(Replace([*ast.walk(twin)][position], new).visit(twin))
            if text in seen:
                continue
            seen.add(text)
            source = Text(text, Source(str(spec.path), text), tuple(range(len(text) + 1)))
            mutated = with_rule(spec, key, parse_formula([source], spec.location))
            try:
                read_function(mutated, Library())
            except SpecError:
                continue
            yield Mutant(mutated, key, f"{slip}: {ast.unparse(node)} -> {ast.unparse(new)}")


def stops_build(spec):
    try:
        check_rules(spec, read_function(spec, Library()))
    except WrongRuleError:
        return True
    return False


def users_of_rule(spec, key):
    """The overloads that take their derivative from this rule, as the checks see them."""
    return [
        subject.wherever_defined()
        for subject in read_subjects(spec, read_function(spec, Library()))
        if subject.written(key.rpartition(".")[2]) is attrgetter(key)(spec)
    ]


def complaint(spec, key):
    """The first failure or warning that `check` has for them."""
    findings = itertools.chain.from_iterable(map(check_derivatives, users_of_rule(spec, key)))
    return next((f for f in findings if f.status in (Status.FAILED, Status.WARNING)), None)


@cache
def is_clean(name, key):
    return complaint(builtin(name), key) is None


def fate(mutant):
    if stops_build(mutant.spec):
        return "stops build"
    if found := complaint(mutant.spec, mutant.key):
        assert is_clean(mutant.spec.name, mutant.key), "The rule itself draws a complaint."
        return "fails check" if found.status == Status.FAILED else "gets a warning at an edge"
    original = builtin(mutant.spec.name)
    if any(case.op == original.name for case in CASES):
        return compare_on_cases(original, mutant.spec)
    return compare_on_grid(original, mutant.spec, mutant.key)


if __name__ == "__main__":
    everything = itertools.chain.from_iterable(mutants(*rule) for rule in RULES)
    counts = Counter(map(fate, everything))
    print(f"{counts.total()} mutants of {len(RULES)} rules")
    print(*(f"{count:6} {name}" for name, count in counts.most_common()), sep="\n")
