"""`--target ttir`: the same machine code and launches as the Python kernels."""

import json
import multiprocessing
import os
import re
import shlex
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner
from ttir_host import compare

from nuvecgen.cli import main
from nuvecgen.codegen.spec.library import builtin_names

ROOT = Path(__file__).parents[2]

SPEC = """
op: gate
inputs:
  x: T[...]
params:
  cap: float = 0
  flip: bool = false
outputs:
  y: T[...]
no_grad: [x]
forward: |
  capped = minimum(x, cap) if cap > 0 else x
  y = -capped if flip else capped
"""


def _invoke(folder, line):
    os.chdir(folder)
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture(scope="module")
def compiling():
    """Calls a function in a process whose Triton compiles, as this one's cannot."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ):
            os.environ.pop("TRITON_INTERPRET", None)
            pool.submit(os.getpid).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture
def run(compiling, tmp_path):
    def run(line, status=0):
        found, output = compiling(_invoke, tmp_path, line)
        assert found == status, output
        return output

    return run


def variants(folder, op):
    return json.loads((folder / f"ttir_ops/{op}.json").read_text())["variants"]


def test_the_guides_example_matches_the_python_kernels(run, compiling, tmp_path):
    section = (ROOT / "docs/reference/formats.md").read_text().partition("## Triton IR")[2]
    command, paths = re.findall(r"(?s)```\w+\n(.*?)```", section)
    run(command.removeprefix("nuvecgen") + "--target triton")
    assert all((tmp_path / path).is_file() for path in paths.split())
    folder = tmp_path / "my_kernels"
    found = variants(folder, "rms_norm")
    assert [variant["mode"] for variant in found] == ["forward", "forward_saving", "vjp", "jvp"]
    assert ["less_equal", ["size", "N"], 1024] in found[0]["when"]
    assert compiling(compare, folder, "rms_norm", 2) == (5, 8)
    texts = "".join(path.read_text() for path in folder.rglob("*.ttir"))
    assert ('"/' in texts, '"triton_ops/rms_norm.py":' in texts) == (False, True)


def test_params_that_pick_code_get_variants_and_settings_keep_them_fresh(run, tmp_path):
    (tmp_path / "gate.yaml").write_text(SPEC)
    settings = '[tool.nuvecgen]\nspecs = ["."]\ntargets = ["ttir"]\nsizes = ["batch=4096"]\n'
    (tmp_path / "pyproject.toml").write_text(settings + 'params = ["cap=0", "cap=3", "cap=4"]')
    run("build")
    folder, is_capped = tmp_path / "generated", ["greater", ["param", "cap"], 0]
    plain, capped = variants(folder, "gate")
    assert (["not", is_capped] in plain["when"], is_capped in capped["when"]) == (True, True)
    assert plain["params"] == {"flip": False}
    assert not (folder / "triton_ops").exists()
    run("build --check")
    assert "removed: " in run("build --param cap=0 --dtype float32")
    assert len([*folder.rglob("*.ttir")]) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("relu --size batch=4", "--target ttir"),
        ("relu --target ttir --size N=4", "No op of this build has `N`"),
        ("relu --target ttir --size batch=0", "positive"),
        ("transpose --target ttir", "no groups of axes"),
    ],
)
def test_bad_usage_writes_nothing(run, tmp_path, line, message):
    assert message in run(f"build {line}", status=2)
    assert not os.listdir(tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", builtin_names())
def test_every_op_at_the_default_calls(run, compiling, tmp_path, op):
    output = run(f"build {op} relu --target ttir --target triton")
    if f"`{op}` gets no file for ttir" in output:
        pytest.skip(output)
    files, _ = compiling(compare, tmp_path / "generated", op, 2)
    assert files == len([*tmp_path.glob(f"generated/ttir_ops/{op}/*.ttir")])


def test_a_product_has_files(run, tmp_path):
    run(f"build {ROOT}/benchmarks/specs/linear_gelu.yaml --target ttir --dtype bfloat16")
    assert [*tmp_path.glob("generated/ttir_ops/linear_gelu/*.ttir")]


@pytest.mark.exhaustive
def test_the_default_calls_reach_every_kernel(run, tmp_path):
    run("build rms_norm --target ttir --target triton")
    source = (tmp_path / "generated/triton_ops/rms_norm.py").read_text()
    found = variants(tmp_path / "generated", "rms_norm")
    reached = {launch["kernel"] for variant in found for launch in variant["launches"]}
    assert reached == {*re.findall(r"(\w+)\[grid\]", source)}
