"""The calls at which `check` tries kernels. Each fault is planted: its kernels are built from
another formula, which ordinary calls cannot tell from the right one."""

from dataclasses import replace

import numpy as np
import pytest

from nuvecgen.codegen import load
from nuvecgen.codegen.project import kernel_check
from nuvecgen.codegen.project.checking import check_spec
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.spec.library import Library, builtin, read
from nuvecgen.codegen.verify.callees import read_function
from nuvecgen.codegen.verify.masks import Masks
from nuvecgen.codegen.verify.subject import read_subjects

ROWS = {"inputs": "x: T[M, N]", "outputs": "y: T[M, N]"}
WINDOW = {**ROWS, "more": "params: {window: int = 2}"}
POISON = "with NaN and inf in the dropped places of x"


def product(extra=""):
    return {"inputs": f"x: T[M, K]; w: T[K, N]{extra}", "outputs": "y: T[M, N]"}


def subjects_of(spec):
    return list(read_subjects(spec, read_function(spec, Library())))


def kernel_findings(spec, *targets):
    found = kernel_check.check_kernels(subjects_of(spec), Library(), targets)
    return {finding.name: finding for finding in found}


# Each has the right formula, the faulty one, the rest of the spec, and words of the complaint.
FAULTS = {
    "a mask on the other operand": (
        "sum(where(keep, x, 0) * w, K)",
        "sum(x * where(keep, w, 0), K)",
        product("; keep: bool[K]"),
        POISON,
    ),
    "a row that a mask of two axes drops whole": (
        "where(keep, sum(x * w, K), 0)",
        "sum(x * w, K) * keep",
        product("; keep: bool[M, N]"),
        POISON,
    ),
    "an ignored id": (
        "where(ids == -100, 0, x * w)",
        "x * w * (ids != -100)",
        {**ROWS, "inputs": "x: T[M, N]; w: T[N]; ids: int32[M]"},
        POISON,
    ),
    "an ignored row of a loss after a product": (
        "cross_entropy(sum(x * w, K), ids, V=N)",
        "cross_entropy(sum(x * w, K), ids, V=N) + 0 * sum(x, K)",
        {**product("; ids: int32[M]"), "outputs": "y: float32[M]"},
        POISON,
    ),
    "a param that is cut to 32 bits": (
        "where(index(N) < window, x, 0)",
        "where(index(N) < cast(window, int32), x, 0)",
        WINDOW,
        f"window={2**63 - 1}",
    ),
    "a bound that overflows": (
        "where(index(N) > window, x, 0)",
        "where(index(N) - 1 - window >= 0, x, 0)",
        WINDOW,
        f"window={-(2**63)}",
    ),
    "a step that overflows float16 alone": ("x", "cast(x * 2**17, T) / 2**17", ROWS, "float16["),
    "a computed operand in float16": (
        "sum(x**2 * w, K)",
        "sum(cast(x**2, T) * w, K)",
        product(),
        "float16[",
    ),
    "a second tile of rows": ("x", "where(index(M) < 128, x, 0)", ROWS, "float32[131, "),
    "a second tile of a product's depth": (
        "sum(x * w, K)",
        "sum(where(index(K) < 128, x, 0) * w, K)",
        product(),
        "131",
    ),
    "a row that takes a loop": (
        "x - mean(x, N)",
        "where(index(N) < 8192, x - mean(x, N), 0)",
        ROWS,
        "8219]",
    ),
    "a step past the formula's constant": (
        "x * (1 + index(M) // 500) - mean(x, N)",
        "x - mean(x, N)",
        ROWS,
        "float32[",
    ),
}


@pytest.mark.triton
@pytest.mark.parametrize("fault", FAULTS)
def test_right_kernels_pass_and_faulty_ones_fail(write_spec, monkeypatch, fault):
    right, faulty, rest, words = FAULTS[fault]
    other = read(write_spec(f"y = {faulty}", **rest))
    spec = read(write_spec(f"y = {right}", **rest))
    assert {own.status for own in kernel_findings(spec, "triton").values()} == {"passed"}

    generate = kernel_check.generate
    monkeypatch.setattr(kernel_check, "generate", lambda _, *rest: generate(other, *rest))
    finding = kernel_findings(spec, "triton")["triton"]
    assert finding.status == "failed"
    assert words in finding.detail


@pytest.mark.triton
def test_the_rounding_of_a_long_scan_is_no_fault(write_spec):
    """The chance reaches 1, after which its gradient is nothing but rounding."""
    chance = "reduce(sigmoid(x), N, lambda a, b: a + b - a * b, identity=0)"
    spec = read(write_spec(f"y = softmax({chance}, M)", inputs="x: T[M, N]", outputs="y: T[M]"))
    assert kernel_findings(spec, "triton")["triton"].status == "passed"


MASKED = {**ROWS, "inputs": "x: T[M, N]; keep: bool[M]"}


def test_a_written_rule_that_leaks_gets_a_warning(write_spec):
    def checked(rule):
        path = write_spec("y = where(keep, sin(x), 0)", vjp=f"grad_x = {rule}", **MASKED)
        result = check_spec(read(path), targets=[])
        assert not result.has_failed
        return next(finding for finding in result.findings if finding.name == "masks")

    assert checked("where(keep, grad_y * cos(x), 0)").status == "passed"
    leaking = checked("grad_y * keep * cos(x)")
    assert leaking.status == "warning"
    assert leaking.detail.startswith("grad_x[")


def test_a_derived_gradient_that_leaks_in_the_reference_too_fails(write_spec):
    (leaky,) = subjects_of(
        read(
            write_spec(
                "y = where(keep, sin(x), 0)", vjp="grad_x = grad_y * keep * cos(x)", **MASKED
            )
        )
    )
    derived = replace(leaky, has_written_rules=False)
    (finding,) = kernel_check.check_kernels([derived], Library(), ())
    assert (finding.name, finding.status) == ("masks", "failed")


KEEP = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]], bool)


@pytest.mark.parametrize(
    ("forward", "used"),
    [
        ("where(keep, log(x), 0)", "1100 0100 0000"),
        ("where(keep, x, 0) + where(index(N) == 3, x, 0)", "1101 0101 0001"),
        ("where(keep, 0, x)", "0011 1011 1111"),
        ("x * keep", "1111 1111 1111"),
        ("where(keep, softmax(x, N), 0)", "1111 1111 0000"),
        ("where(keep, cumsum(x, N), 0)", "1100 1100 0000"),
        ("where(keep, recurrence(0.5, x, N, reverse=True), 0)", "1111 0111 0000"),
        ("where(keep, take(x, N=(index(N) + 1) % N), 0)", "0110 0010 0000"),
        ("where(keep, take(x, N=index(N) // 2 * 2), 0)", "1101 1101 0000"),
        ("where(keep, scatter_add(x, N, N=index(N) // 2 + 1), 0)", "1100 1100 0000"),
        ("where(keep, take(x, N=argsort(x, N)), 0)", "1111 1111 0000"),
    ],
)
def test_the_places_that_count_as_dropped(write_spec, forward, used):
    path = write_spec(f"y = {forward}", **{**ROWS, "inputs": "x: T[M, N]; keep: bool[M, N]"})
    x = np.random.default_rng(0).random(KEEP.shape) + 1
    call = Call(load(path, "numpy").interface, (x, KEEP), {})
    dropped = Masks(subjects_of(read(path))[0]).dropped(call, "x")
    assert " ".join("".join("10"[int(own)] for own in row) for row in dropped) == used


@pytest.mark.parametrize("name", ["cross_entropy", "causal_softmax", "where"])
def test_built_ins_with_masks_are_poisoned(name):
    assert kernel_findings(builtin(name))["masks"].status == "passed"


@pytest.mark.parametrize(
    "forward",
    [
        "y = recurrence(40 * a, x, N)",
        "y = recurrence(exp(a) + 40 * 0.05, x, N)",
        "y = recurrence(exp(40 * a / 40), x, N)",
        pytest.param("h = 40 * a * previous(h, N) + x; y = tanh(h)", marks=pytest.mark.exhaustive),
    ],
)
def test_a_recurrence_is_tried_where_it_does_not_overflow(write_spec, monkeypatch, forward):
    rest = {"inputs": "x: T[N]; a: T[N]", "outputs": "y: T[N]", "more": "dtypes: {T: [float32]}"}
    late = read(write_spec(forward.replace("40 *", "where(index(N) < N - 2, 40, 30) *"), **rest))
    spec = read(write_spec(forward, **rest))
    assert kernel_findings(spec, "metal")["metal"].status == "passed"

    generate = kernel_check.generate
    monkeypatch.setattr(kernel_check, "generate", lambda _, *rest: generate(late, *rest))
    assert kernel_findings(spec, "metal")["metal"].status == "failed"
