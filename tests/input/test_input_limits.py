"""Past a limit the refusal is clear and takes few resources. Up to it, the build works."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from input_growth import GROWING, chained, nested_calls, spec
from input_specs import GOOD, built, elaborated, saved

from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.spec import limits

LAUGHS = "doc:\n  - &a0 [x, x, x, x]\n" + "".join(
    f"  - &a{at + 1} [{f'*a{at}, ' * 4}]\n" for at in range(14)
)
K = "params:\n  k: int = 1\n"

PAST = {
    "file": (GOOD + "#" * 2**20, "bytes in the file: 1,048,7"),
    "YAML depth": (GOOD + f"doc: {'[' * 20}{']' * 20}", "levels of YAML: 21, and the limit is 20"),
    "YAML stack": (GOOD + "doc:\n " + " -" * 100_000, "levels of YAML"),
    "aliases": (GOOD + LAUGHS, "YAML nodes"),
    "aliased text": (GOOD + f"doc: [&a {'x' * 10_000}{', *a' * 1000}]", "characters"),
    "an alias in itself": (GOOD + "doc: &a [*a]", "alias of itself"),
    "assignments": (GROWING["shared"](2001), "assignments: 2,001, and the limit is 2,000"),
    "brackets": (GROWING["brackets"](101), "brackets: 101, and the limit is 100"),
    "terms": (GROWING["terms"](1001), "terms in one expression: 1,001, and the limit is 1,000"),
    "factors": (GROWING["factors"](1001), "terms in one expression: 1,001"),
    "operators": (spec([f"y = x{'+x' * 50_000}"]), "operators in one expression: 50,000"),
    "signs": (spec([f"y = {'-' * 9000}x"]), "nested too deeply"),
    "digits": (spec([f"y = x * {'9' * 5000}"]), "digits"),
    "tensors": (GROWING["tensors"](65), "inputs and outputs: 65, and the limit is 64"),
    "params": (GROWING["floats"](49), "params: 49"),
    "dimensions": (
        GROWING["dimensions"](16).replace("w: T[D1]", "w: T[M]"),
        "dimensions: 17, and the limit is 16",
    ),
    "variants": (GROWING["variants"](6), "dtypes: 4,096, and the limit is 1,024"),
    "stack": (GROWING["stacked"](257), "`stack`: 257, and the limit is 256"),
    "passes": (GROWING["reductions"](67), "wait for the last: 65, and the limit is 64"),
    "cases": (GROWING["cases"](101), "stands under: 101, and the limit is 100"),
    "host steps": (chained("{0} * {0}", 60, "k", "x if {} > 0 else w", more=K), "steps in a size"),
    "host depth": (chained("{0} + {1}", 103, "k", "x if {} > 0 else w", more=K), "levels in a"),
}

AT = {
    **dict.fromkeys(("assignments", "shared", "selects", "branches", "products", "ruled"), 2000),
    **dict.fromkeys(("terms", "factors", "conditions", "sums"), 1000),
    **{
        "on the host": 2000,
        "brackets": 100,
        "cases": 100,
        "floats": 48,
        "switches": 48,
        "dimensions": 16,
    },
    **{"variants": 5, "stacked": 256, "tensors": 15},
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(tmp_path, name):
    with pytest.raises(SpecError) as caught:
        elaborated(tmp_path, PAST[name][0])
    (error,) = caught.value.parts
    assert PAST[name][1] in error.message
    assert len(str(error)) < 1000


@pytest.mark.parametrize(
    ("depth", "body", "words"),
    [(33, "{0}(x)", "calls: 33, and the limit is 32"), (30, "{0}({0}(x))", "3,221,225,470")],
)
def test_calls_past_a_limit(tmp_path, depth, body, words):
    with pytest.raises(SpecError, match=words):
        elaborated(tmp_path, nested_calls(tmp_path, depth, body))


@pytest.mark.exhaustive
def test_every_refusal_fits_small_caps(tmp_path):
    for number, (text, _) in enumerate(PAST.values()):
        saved(tmp_path, re.sub(r"op: \w+", f"op: past{number}", text), f"past{number}.yaml")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "nuvecgen.cli", "build", tmp_path, "-o", tmp_path / "out"]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert len(re.findall(r"(?m)^\S+:\d+:\d+: ", result.stderr)) == len(PAST)


def test_calls_as_deep_as_they_may_go(tmp_path):
    op = load(saved(tmp_path, nested_calls(tmp_path, 32, "{0}(x) + 1")), "numpy")
    assert op(np.float32([0])).tolist() == [32]


def test_a_tower_of_powers_is_not_folded(tmp_path):
    op = load(saved(tmp_path, spec(["y = x**65 + w / 9**9**9"])), "numpy")
    assert op(np.float32([-1]), np.float32([1])).tolist() == [-1]


def test_metal_refuses_by_name_what_triton_builds(tmp_path):
    with pytest.raises(SpecError, match=r"Metal kernel `vjp` would bind 33 buffers.*--target"):
        built(tmp_path, GROWING["tensors"](16))
    assert built(tmp_path, GROWING["tensors"](16), targets=["triton"])


@pytest.mark.exhaustive
@pytest.mark.triton
def test_as_many_tensors_as_there_may_be(tmp_path):
    inputs = list(np.linspace(0, 1, 63 * 2, dtype=np.float32).reshape(63, 2))
    op = load(saved(tmp_path, GROWING["tensors"](64)), "triton")
    np.testing.assert_allclose(op(*inputs), np.sin(inputs).sum(0), rtol=1e-5)
    np.testing.assert_allclose(op.vjp(inputs, [np.ones(2, np.float32)]), np.cos(inputs), rtol=1e-5)
    compiled = torch.compile(op.module.grown, backend="aot_eager", fullgraph=True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    found = compiled(*(torch.tensor(x, device=device) for x in inputs))
    np.testing.assert_allclose(found.cpu(), np.sin(inputs).sum(0), rtol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", AT)
def test_at_a_limit(tmp_path, name):
    assert len(built(tmp_path, GROWING[name](AT[name]))) == 5


@pytest.mark.parametrize(
    "name",
    ["branches", *(pytest.param(n, marks=pytest.mark.exhaustive) for n in ("takes", "selects"))],
)
def test_the_text_grows_in_step_with_the_spec(tmp_path, name):
    small, large = (sum(map(len, built(tmp_path, GROWING[name](n)).values())) for n in (20, 60))
    assert large < 4 * small


@pytest.mark.parametrize("target", [pytest.param("triton", marks=pytest.mark.triton), "metal"])
@pytest.mark.parametrize(
    ("name", "size"), [("branches", 40), ("selects", 40), ("stencil", 8), ("conditions", 60)]
)
@pytest.mark.exhaustive
def test_what_is_shortened_or_stored_keeps_its_values(tmp_path, name, size, target):
    steps = {
        "branches": lambda v, at, x, w: v * w if at < 30 else v,
        "selects": lambda v, at, x, w: torch.where(v > at, v * w, x),
        "stencil": lambda v, at, x, w: v[:, [1, 2, 3, 3]] - v[:, [3, 0, 1, 2]] * w,
        "conditions": lambda v, at, x, w: torch.where(x == at, w, v),
    }

    def reference(x, w):
        v = x
        for at in range(2, size + 2 * (name == "conditions")):
            v = steps[name](v, at, x, w)
        return v

    inputs = np.float32([[1, 7, 45.5, 100], [-3, 30, 2.5, 61]]), np.float32([1, 1.05, 0.9, 1.1])
    point, params = tuple(map(torch.tensor, inputs)), {"k": 30} if name == "branches" else {}
    op = load(saved(tmp_path, GROWING[name](size)), target)
    y, pull_back = torch.func.vjp(reference, *point)
    found = [op(*inputs, **params), *op.vjp(inputs, inputs[:1], **params)]
    found += [*op.jvp(inputs, inputs, **params), *op.jvp(inputs, (None, inputs[1]), **params)]
    expected = [y, *pull_back(point[0])]
    expected += [torch.func.jvp(reference, point, (point[0] * on, point[1]))[1] for on in (1, 0)]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-2)


def test_the_page_has_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
    amounts = [own.most for own in vars(limits).values() if isinstance(own, limits.Limit)]
    assert all(f"| {most:,} " in page or f"| {most // 1024} KiB " in page for most in amounts)
