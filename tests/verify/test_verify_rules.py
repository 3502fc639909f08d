"""What `build` refuses, and what it must not."""

import re
import subprocess
import sys
from dataclasses import replace

import mpmath
import pytest

from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.errors import SpecError, WrongRuleError
from nuvecgen.codegen.spec.library import builtin, read
from nuvecgen.codegen.verify.rules import check_rules

ROWS = {"inputs": "x: T[..., N]", "outputs": "y: T[..., N]"}
PAIR = {"inputs": "x: T[...]; w: T[...]"}


def params(line):
    return {"more": f"params:\n  {line}"}


def check(path):
    spec = read(path)
    check_rules(spec, elaborate(spec))


def slope(text):
    return f"grad_x = grad_y * ({text})"


# Each has `forward`, a right rule, a wrong one, and the rest of the spec.
CASES = {
    "a thousandth": ("y = sin(x)", slope("cos(x)"), slope("1.001 * cos(x)"), {}),
    "a far branch": ("y = x * x", slope("2 * x"), slope("where(x > 1e15, x, 2 * x)"), {}),
    "a tiny branch": ("y = 3 * x", slope("3"), slope("where(abs(x) < 1e-14, 0, 3)"), {}),
    "a narrow band": ("y = 3 * x", slope("3"), slope("where(abs(x * 7 - 300) < 1e-3, 0, 3)"), {}),
    "a bound inside a primitive": ("y = x**2", slope("2 * x"), slope("2 * minimum(x, 5e12)"), {}),
    "a threshold that is a little off": (
        "y = where(exp(x) > 40, x, 0)",
        slope("where(x > log(40.0), 1, 0)"),
        slope("where(x > 3.68, 1, 0)"),
        {},
    ),
    "nested conditions": (
        "y = where(x > 900, where(w < -700, x * w, x), w)",
        "grad_x = where(x > 900, where(w < -700, w, 1) * grad_y, 0); "
        "grad_w = where(x > 900, where(w < -700, x * grad_y, 0), grad_y)",
        "grad_x = where(x > 900, grad_y, 0); "
        "grad_w = where(x > 900, where(w < -700, x * grad_y, 0), grad_y)",
        PAIR,
    ),
    "one smooth point": (
        "y = x * sigmoid(x)",
        slope("where(x == 0, 0.5, y / x * (1 + x * sigmoid(-x)))"),
        slope("where(x == 0, 0, y / x * (1 + x * sigmoid(-x)))"),
        {},
    ),
    "the tail": ("y = tanh(x)", slope("1 - y**2"), slope("where(x < 19, 1 - y**2, 0)"), {}),
    "NaN where forward is fine": ("y = x**3", slope("3 * x**2"), slope("3 * exp(2 * log(x))"), {}),
    "a forgotten epsilon": ("y = log(x + 1e-9)", slope("1 / (x + 1e-9)"), slope("1 / x"), {}),
    "a flag": (
        "y = 2 * x if double else x",
        slope("2 if double else 1"),
        slope("1"),
        params("double: bool = false"),
    ),
    "a choice": (
        "y = 2 * x if kind == 'c' else x",
        slope("2 if kind == 'c' else 1"),
        slope("1"),
        params("kind: choice[a, b, c] = a"),
    ),
    "a param far from its default": (
        "y = 2 * x if cap > 1e4 else x",
        slope("2 if cap > 1e4 else 1"),
        slope("1"),
        params("cap: float = 0"),
    ),
    "one value of an int param": (
        "y = 2 * x if n == 77 else x",
        slope("2 if n == 77 else 1"),
        slope("1"),
        params("n: int = 0"),
    ),
    "a default of 1": ("y = k * x", slope("k"), slope("1"), params("k: float = 1")),
    "a param's sign is kept": (
        "y = where(abs(x) < delta, x**2 / 2, delta * (abs(x) - delta / 2))",
        slope("clamp(x, -delta, delta)"),
        slope("clamp(x, -1, 1)"),
        params("delta: float = 1"),
    ),
    "an ignored index": (
        "y = where(target == ignored, 0, x)",
        slope("where(target == ignored, 0, 1)"),
        slope("1"),
        {"inputs": "x: T[...]; target: int32[...]", **params("ignored: int = -100")},
    ),
    "an absent input": (
        "y = x * w if given(w) else 2 * x",
        "grad_x = grad_y * (w if given(w) else 2); grad_w = grad_y * x",
        "grad_x = grad_y * w; grad_w = grad_y * x",
        {"inputs": "x: T[...]; w: T[...] = 1"},
    ),
    "a long row": ("y = 2 * x if N > 100 else x", slope("2 if N > 100 else 1"), slope("1"), ROWS),
    "a required size": (
        "y = x * N",
        slope("N"),
        slope("N + 1"),
        {**ROWS, "more": "require: [N % 96 == 0]"},
    ),
    "a mean for a sum": (
        "y = softmax(x, N)",
        "grad_x = y * (grad_y - sum(grad_y * y, N))",
        "grad_x = y * (grad_y - mean(grad_y * y, N))",
        ROWS,
    ),
    "a stopped gradient": ("y = x * stop_gradient(x)", slope("x"), slope("2 * x"), {}),
    "a cast": ("y = cast(x, bfloat16)**2", slope("2 * x"), slope("0"), {}),
    "a domain": (
        "y = abs(x)",
        slope("1"),
        slope("where(x < 4.99, 1, 0)"),
        {"more": "domain: {x: [1, 5]}"},
    ),
    "finite only far out": ("y = sqrt(x - 100)", slope("0.5 / y"), slope("1 / y"), {}),
}

HARMLESS = {
    "overflow": ("y = sigmoid(x)", slope("exp(-x) / (1 + exp(-x))**2"), {}),
    "cancellation": ("y = sigmoid(x)", slope("y * (1 - y)"), {}),
    "zero over zero": ("y = softplus(x)", slope("sigmoid(x) * sigmoid(-x) / (1 - sigmoid(x))"), {}),
    "zero over tiny": ("y = softplus(x)", slope("sigmoid(x) * (1 - sigmoid(x)) / sigmoid(-x)"), {}),
    "six digits in an exponent": (
        "y = erf(x / sqrt(2))",
        slope("0.797885 * exp(-(0.707107 * x)**2)"),
        {},
    ),
    "decimals that cancel": ("y = 0.1 * x + 0.2 * x - 0.3 * x", slope("0"), {}),
    "a choice at a kink": ("y = relu(x)", slope("where(x >= 0, 1, 0)"), {}),
    "a choice at a tie": (
        "y = maximum(x, w)",
        "grad_x = where(x >= w, grad_y, 0); grad_w = where(x < w, grad_y, 0)",
        PAIR,
    ),
    "a quotient for a product": (
        "y = prod(x, N)",
        slope("y / x"),
        {"inputs": "x: T[..., N]"},
    ),
    "masked outputs": (
        "y = where(index(N) > 0, x**2, -inf)",
        slope("where(index(N) > 0, 2 * x, 0)"),
        ROWS,
    ),
    "a tower of exponentials": ("y = exp(-exp(exp(x)))", slope("-y * exp(exp(x)) * exp(x)"), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_right_rule_builds_and_the_wrong_one_does_not(write_spec, case):
    forward, right, wrong, rest = CASES[case]
    check(write_spec(forward, vjp=right, **rest))
    with pytest.raises(WrongRuleError):
        check(write_spec(forward, vjp=wrong, **rest))


@pytest.mark.parametrize("case", HARMLESS)
def test_a_right_rule_builds_despite(write_spec, case):
    forward, rule, rest = HARMLESS[case]
    check(write_spec(forward, vjp=rule, **rest))
    with pytest.raises(WrongRuleError):
        check(
            write_spec(
                forward, vjp=f"{rule.replace('grad_x', 'own')}; grad_x = own + grad_y / 99", **rest
            )
        )


WHOLE = {"inputs": "x: T[...]; ids: int32[...]"}
GRID = {"inputs": "x: T[M, N]", "outputs": "y: T[M, N]"}
# Each term is 0, or nearly so, in every small call.
FAR_TERMS = [
    ("index(N) // 64", ROWS),
    ("index(N) // 8 // 8 // 8", ROWS),
    ("index(N) // 50000", ROWS),
    ("index(N) >> 9", ROWS),
    ("index(N) & 256", ROWS),
    ("index(N) - index(N) % 100", ROWS),
    ("maximum(index(N), 500) - 500", ROWS),
    ("floor(index(N) * 0.002)", ROWS),
    ("floor(sqrt(index(N)) / 16)", ROWS),
    ("index(N) - cast(index(N), int8)", ROWS),
    ("sigmoid(index(N) - 300)", ROWS),
    ("N // 1000", ROWS),
    ("size(...) // 64", ROWS),
    ("sum(where(x > 0, 1, 0), N) // 64", ROWS),
    ("scan(where(x > 0, 1, 0), N, add, identity=0) // 64", ROWS),
    ("(index(M) // 16) * (index(N) // 16)", GRID),
    ("index(N) // M // 32", GRID),
    ("index(N) // block", {**ROWS, **params("block: int = 128")}),
    ("index(N) // 256", {**ROWS, "more": "require: [N % 6 == 0]"}),
    ("index(N) // 8", {**GRID, "more": "require: [M == N]"}),
    ("U // 64", {**GRID, "more": "sizes: {U: M + N}"}),
    ("U // 64", {**ROWS, "more": "params: {n: int = 2}\nsizes: {U: n}"}),
    ("index(N) // 64", {**ROWS, **params("axis: axis[N] = -1")}),
    (
        "index(N) // 64",
        {"inputs": "x: T[..., N @ at]", "outputs": "y: T[..., N @ at]", **params("at: int")},
    ),
    ("count // 1000", params("count: int = 1")),
    ("floor(scale / 50)", params("scale: float = 1")),
    ("abs(ids) // 4096", WHOLE),
]


@pytest.mark.parametrize(("term", "rest"), FAR_TERMS, ids=[term for term, _ in FAR_TERMS])
def test_a_rule_is_tried_past_the_constants_of_its_formula(write_spec, term, rest):
    factor = f"1 + ({term})"
    check(write_spec(f"y = x * ({factor})", vjp=slope(factor), **rest))
    with pytest.raises(WrongRuleError):
        check(write_spec(f"y = x * ({factor})", vjp="grad_x = grad_y", **rest))
    with pytest.raises(WrongRuleError):
        check(write_spec("y = x", jvp=f"tangent_y = tangent_x * ({factor})", **rest))


def test_a_domain_keeps_a_rule_from_sizes_that_no_call_has(write_spec):
    more = "domain: {N: [1, 64]}"
    check(write_spec("y = x * (1 + index(N) // 64)", vjp="grad_x = grad_y", more=more, **ROWS))


def test_the_message_has_a_counterexample_and_both_values(write_spec):
    path = write_spec("y = sin(x)", vjp=slope("cos(x)"), jvp="tangent_y = tangent_x * sin(x)")
    with pytest.raises(WrongRuleError) as caught:
        check(path)
    pattern = (
        r"gives tangent_y = (\S+) where the derivative is (\S+), at x = (\S+), tangent_x = (\S+)\."
    )
    found, expected, x, tangent = map(float, re.search(pattern, caught.value.message).groups())
    assert found == pytest.approx(tangent * mpmath.sin(x), 1e-7)
    assert expected == pytest.approx(tangent * mpmath.cos(x), 1e-7)
    assert (caught.value.mode, caught.value.exit_status) == ("jvp", 1)


def test_a_primitive_is_held_against_its_meaning():
    spec = replace(builtin("sin"), jvp=builtin("cos").jvp)
    with pytest.raises(WrongRuleError, match=r"SymPy derives: tangent_y = tangent_x\*cos\(x\)"):
        check_rules(spec, elaborate(spec))


def test_a_callees_surrogate_rule_is_what_the_caller_must_match(write_spec):
    write_spec("y = floor(x)", op="step", vjp=slope("1"), more="surrogate: true")
    check(write_spec("y = step(x)**2", vjp=slope("2 * step(x)")))
    with pytest.raises(WrongRuleError):
        check(write_spec("y = step(x)**2", vjp=slope("0")))


@pytest.mark.parametrize(
    ("forward", "more"), [("y = log(-1 - x**2)", ""), ("y = log(x)", "domain: {x: [-2, -1]}")]
)
def test_a_rule_with_no_finite_sample_is_refused(write_spec, forward, more):
    with pytest.raises(SpecError, match="not finite at any sample"):
        check(write_spec(forward, vjp=slope("1 / x"), more=more))


def test_a_usual_rule_needs_neither_sympy_nor_mpmath(write_spec):
    script = (
        "import sys, pathlib\n"
        "from nuvecgen.codegen.elaborate.function import elaborate\n"
        "from nuvecgen.codegen.spec.library import read\n"
        "from nuvecgen.codegen.verify.rules import check_rules\n"
        "spec = read(pathlib.Path(sys.argv[1]))\n"
        "check_rules(spec, elaborate(spec))\n"
        "print(sorted({'sympy', 'mpmath'} & {*sys.modules}))"
    )
    path = write_spec("y = x * sin(x)", vjp=slope("sin(x) + x * cos(x)"))
    done = subprocess.run(
        [sys.executable, "-c", script, path], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
