"""Compares a rule with its mutant on a dense grid, with no code of the checks.

The NumPy target finds where they seem to differ. There, an interpreter of the formulas' text in
mpmath tells rounding from a real difference, and a real difference from one at a point that has
no derivative.
"""

import ast
import operator
from collections import ChainMap
from dataclasses import replace
from operator import attrgetter

import numpy as np
from arrays_cases import CASES
from harness.arrays import draw, is_inexact, map_arrays, widened
from mpmath import mp

from nuvecgen.codegen.derive.programs import derive
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.elaborate.primitives import primitive_rule
from nuvecgen.codegen.run.numpy_op import NumpyOp
from nuvecgen.codegen.spec.formula import parse_formula
from nuvecgen.codegen.spec.library import builtin
from nuvecgen.codegen.spec.source import Source, Text

EQUIVALENT = "is equivalent"
OPEN = "differs only where there is no derivative"

GRID_POINTS = 200_000
SECOND_LOOKS = 60

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: mp.floor(a / b),
    ast.Pow: operator.pow,
    ast.BitAnd: lambda a, b: int(a) & int(b),
    ast.BitOr: lambda a, b: int(a) | int(b),
    ast.USub: operator.neg,
    ast.Invert: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
PARTS = {"real": mp.re, "imag": mp.im, "conjugate": mp.conj, "complex": mp.mpc}


def compare_on_grid(original, mutant, key):
    random = np.random.default_rng(0)
    ops = [reference(original), reference(mutant)]
    verdict = EQUIVALENT
    for inputs in grids(original, key):
        values = ops[0](*inputs)
        for tensor, moving in zip(original.inputs, inputs, strict=True):
            if moving.dtype.kind == "i":
                continue
            tangent = random.uniform(1, 2, moving.shape) * (
                1 + 0.5j if moving.dtype.kind == "c" else 1
            )
            tangents = [tangent if x is moving else None for x in inputs]
            a, b = (op.jvp(inputs, tangents)[0] for op in ops)
            a, b = (np.zeros_like(values) if t is None else t for t in (a, b))
            differs = np.isfinite(values) & np.isfinite(a) & ~np.isclose(b, a, 1e-6, 1e-30)
            if moving.ndim > 1 and differs.any():
                return f"survives, and differs at {inputs[0][differs.argmax()]}"
            for at in random.permutation(np.flatnonzero(differs))[:SECOND_LOOKS]:
                point = {t.name: x[at].item() for t, x in zip(original.inputs, inputs, strict=True)}
                with mp.workprec(3000):
                    found = second_look(
                        original, mutant, key, point, tensor.name, tangent[at].item()
                    )
                if found not in (EQUIVALENT, OPEN):
                    return found
                verdict = found if found == OPEN else verdict
    return verdict


def compare_on_cases(original, mutant):
    """An op that moves elements has no grid, so the calls of tests/arrays stand for one."""
    ops = [reference(original), reference(mutant)]
    for case in (case for case in CASES if case.op == original.name):
        inputs = map_arrays(widened, case.inputs)
        value = ops[0](*inputs, **case.params)
        if is_inexact(value):
            seed = draw(value.shape, value.dtype, 1)
            tangents = [draw(x.shape, x.dtype, 2) if is_inexact(x) else None for x in inputs]
            right, found = (
                (*op.vjp(inputs, [seed], **case.params), *op.jvp(inputs, tangents, **case.params))
                for op in ops
            )
            for a, b in zip(right, found, strict=True):
                if not np.allclose(*(0 if d is None else d for d in (a, b)), equal_nan=True):
                    return f"survives, and differs for {case.params}"
    return EQUIVALENT


def reference(spec):
    if spec.primitive and spec.primitive.combine:
        text = f"y = {spec.name}(x, N)"
        formula = parse_formula(
            [Text(text, Source("", text), (*range(len(text) + 1),))], spec.location
        )
        spec = replace(spec, primitive=None, forward=formula)
    function = elaborate(spec)
    programs = [derive(function.signature, o, primitive_rule) for o in function.overloads]
    return NumpyOp(function.signature, programs)


def grids(spec, key):
    """Every combination of some values for each input, or for each element of a row of three."""
    row = (3,) * (len(spec.inputs[0].dims) - 1)
    has_complex = "complex128" in spec.choices("T")
    kinds = [True] if key.startswith("complex") else [False, True] if has_complex else [False]
    for is_complex in kinds:
        parts = 1 + is_complex
        width = len(spec.inputs) * parts * int(np.prod(row))
        count = round(GRID_POINTS ** (1 / width))
        sizes = np.geomspace(1e-6, 1e4, count // 3)
        round_numbers = [0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 2.0**25, -(2.0**25), 1.5, -1.5, 2.5]
        values = [*sizes, *-sizes, *round_numbers[: count // 3 + 1]]
        points = np.stack(np.meshgrid(*[values] * width), -1).reshape(-1, width)
        points = points.view(complex) if is_complex else points
        columns = points.reshape(-1, len(spec.inputs), *row).swapaxes(0, 1)
        yield [
            column.astype(np.int64)
            if "int64" in spec.choices(t.dtype) and t.dtype != "T"
            else column
            for t, column in zip(spec.inputs, columns, strict=True)
        ]


def second_look(original, mutant, key, point, moving, tangent):
    (output,) = (tensor.name for tensor in original.outputs)
    point = {name: mp.convert(value) for name, value in point.items()}
    seeds = {f"tangent_{name}": mp.convert(tangent) if name == moving else 0 for name in point}
    step = mp.mpf(2) ** -100

    def value(shift):
        return scope_of(original, point | {moving: point[moving] + shift * tangent})[output]

    def rule(spec):
        scope = Scope(attrgetter(key)(spec).text, ChainMap(seeds, scope_of(spec, point)))
        return scope[f"tangent_{output}"]

    def are_close(a, b):
        return abs(a - b) <= 1e-12 * abs(a) + 1e-30

    if are_close(rule(original), rule(mutant)):
        return EQUIVALENT
    ahead, behind = ((value(shift) - value(0)) / shift for shift in (step, -step / 3))
    return f"survives, and differs at {point}" if are_close(ahead, behind) else OPEN


def scope_of(spec, arguments):
    """The names of a spec's `forward`, or a primitive's `mpmath` spelling, at these arguments."""
    if not spec.primitive:
        return Scope(spec.forward.text, arguments)
    code = spec.primitive.spelling("mpmath", "float").format_map({n: n for n in arguments})
    y = defined(lambda: eval(code, {"mp": mp, **arguments}), *arguments.values())
    return arguments | {spec.outputs[0].name: y}


def defined(compute, *operands):
    try:
        value = compute()
    except (ArithmeticError, ValueError):
        return mp.nan
    has_left_reals = isinstance(value, mp.mpc) and not any(isinstance(x, mp.mpc) for x in operands)
    return mp.nan if has_left_reals else value


class Scope(dict):
    """Evaluates each name of a formula when it is asked for."""

    def __init__(self, text, outer):
        self.outer = outer
        self.trees = {line.targets[0].id: line.value for line in ast.parse(text).body}

    def __missing__(self, name):
        if name in self.trees:
            return self.setdefault(name, self.evaluate(self.trees[name]))
        return getattr(mp, name) if name in ("inf", "nan", "pi") else self.outer[name]

    def evaluate(self, tree):
        match tree:
            case ast.Constant(number):
                return mp.convert(number)
            case ast.Name(name):
                return self[name]
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.evaluate(operand))
            case ast.BinOp(left, op, right):
                a, b = self.evaluate(left), self.evaluate(right)
                # An input that stands still has the tangent 0, which contributes nothing.
                if isinstance(op, ast.Mult | ast.Div) and a == 0 and type(a) is int:
                    return 0
                return defined(lambda: OPERATORS[type(op)](a, b), a, b)
            case ast.Compare(first, ops, rest):
                values = list(map(self.evaluate, (first, *rest)))
                return all(OPERATORS[type(op)](*values[at : at + 2]) for at, op in enumerate(ops))
            case ast.Call(ast.Name("where"), [condition, chosen, other]):
                side = chosen if self.evaluate(condition) else other
                return 0 if ast.unparse(side) == "0" else self.evaluate(side)
            case ast.Call(ast.Name(name), operands):
                values = list(map(self.evaluate, operands))
                if name in PARTS:
                    return PARTS[name](*values)
                callee = builtin(name)
                arguments = {
                    t.name: mp.convert(x) for t, x in zip(callee.inputs, values, strict=True)
                }
                return scope_of(callee, arguments)[callee.outputs[0].name]
        raise AssertionError(ast.unparse(tree))
