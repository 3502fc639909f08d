"""No command ends in a traceback: a valid spec works, and a fault of ours is called that."""

from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen import compiler, load

# The output's shape, its formula, and the same in PyTorch.
ONCE_FATAL = {
    "negated operands": (
        "T[..., N]",
        "exp(-x - max(x, N)) / sum(exp(x - max(x, N)), N) + max(-x, N)",
        lambda x: (-x).exp() / x.exp().sum(-1, True) + (-x).amax(-1, True),
    ),
    "take at a total": ("T[...]", "take(x, N=argmax(x, N))", lambda x: x.amax(-1)),
    "take at a total, for each element": (
        "T[..., N]",
        "x - take(exp(x), N=argmin(x, N))",
        lambda x: x - x.exp().amin(-1, True),
    ),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def write_spec(op, output="T[..., N]", formula="x * 2"):
    Path(f"{op}.yaml").write_text(
        f"op: {op}\ninputs:\n  x: T[..., N]\noutputs:\n  y: {output}\nforward: y = {formula}\n"
    )


@pytest.mark.parametrize("name", ONCE_FATAL)
def test_a_valid_spec_builds_and_is_explained(name):
    output, formula, reference = ONCE_FATAL[name]
    write_spec("valid", output, formula)
    assert run("build valid.yaml").exit_code == run("explain valid.yaml").exit_code == 0
    x = torch.randn(3, 7, generator=torch.Generator().manual_seed(0))
    y, pull_back = torch.func.vjp(reference, x)
    (found,) = load("valid.yaml", "metal").vjp((x.numpy(),), (y.numpy(),))
    np.testing.assert_allclose(found, pull_back(y)[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("command", ["build", "check", "explain", "report -o site", "bench"])
def test_an_internal_error_is_ours_and_names_the_spec(command, monkeypatch):
    monkeypatch.setattr(compiler, "schedule", lambda *_: [][0])
    # `bench` removes it.
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    write_spec("unlucky")
    result = run(f"{command} unlucky.yaml")
    assert result.exit_code == 3
    assert "unlucky.yaml: Internal error. This is a bug in nuvecgen" in result.stderr
    assert "IndexError: list index out of range" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in Path().iterdir()] == ["unlucky.yaml"]
