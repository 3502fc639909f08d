"""The README's first screen and the docs' examples work as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen import load

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.triton
def test_the_first_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec, rule = blocks("README.md", "yaml")
    Path("scaled_norm.yaml").write_text(spec)
    commands = re.findall(r"(?m)^nuvecgen ([^#\n]+)", (ROOT / "README.md").read_text())
    for command in commands:
        assert CliRunner().invoke(main, command.split()).exit_code == 0, command
    assert Path("review/index.html").exists()

    _, excerpt, use = blocks("README.md", "python")
    kernels = re.sub(r"(?m)^ +", "", Path("generated/triton_ops/scaled_norm.py").read_text())
    assert excerpt in kernels
    assert rule in Path("generated/derivatives/scaled_norm.yaml").read_text()
    script = f"{use}\nassert x.grad.shape == x.shape and x.grad.isfinite().all()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_load_example():
    exec(blocks("docs/guides/pytorch.md", "python")[-1], names := {})
    assert names["grad_w"].tolist() == pytest.approx([2] * 8, rel=1e-4)


def test_the_emulator_example():
    (example,) = (text for text in blocks("docs/guides/metal.md", "python") if "Library" in text)
    exec(example, names := {})
    assert (names["x"] == 2).all()


def test_the_excerpts_of_the_review_guide():
    (rule,) = blocks("docs/guides/review.md", "yaml")
    assert rule in (ROOT / "generated/derivatives/layer_norm.yaml").read_text()
    command, shown = blocks("docs/guides/review.md", "console")[0].split("\n", 1)
    assert shown in CliRunner().invoke(main, command.split()[2:]).stdout


def test_the_specs_of_the_language_reference(tmp_path):
    def op(name):
        (text,) = (t for t in blocks("docs/reference/spec.md", "yaml") if f"op: {name}\n" in t)
        (tmp_path / f"{name}.yaml").write_text(text)
        return load(tmp_path / f"{name}.yaml", "numpy")

    y, power = op("phase_shift")(np.complex64([2]), np.float32([np.pi]))
    assert (y.item(), power.item()) == pytest.approx((-2, 4))
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(op("roll")(x, shift=(1, 2)), np.roll(x, (1, 2), (0, 1)))
    joined = op("gated_join")([x, x], np.ones(2, np.float32))
    np.testing.assert_allclose(joined, np.tile(x / (1 + np.exp(-x)), 2), rtol=1e-6)
    cache = np.zeros((1, 3, 3), np.float32)
    op("cache_update")(cache, np.int32([2, 0]), x[None])
    np.testing.assert_array_equal(cache[0], [x[1], [0, 0, 0], x[0]])
