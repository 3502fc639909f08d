"""The same specs give the same bytes anywhere, and `generated/` holds those of the registry."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nuvecgen.codegen.spec.library import builtin, builtin_names

ROOT = Path(__file__).resolve().parents[1]


def build(*arguments, folder, seed):
    return subprocess.run(
        [sys.executable, "-m", "nuvecgen.cli", "build", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONHASHSEED": seed},
        capture_output=True,
        text=True,
    )


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_an_op_of_each_family_is_packaged_as_it_builds(tmp_path):
    """`make test` checks them all beforehand, under a hash seed of its own."""
    families = {builtin(name).path.parent: name for name in builtin_names()}
    result = build(*families.values(), "--runtime", "shared", folder=tmp_path, seed="1")
    assert result.returncode == 0, result.stderr
    built = contents(tmp_path / "generated")
    own = [path for path in built if path.stem in families.values()]
    assert len(own) == 5 * len(families)
    assert [path for path in own if built[path] != (ROOT / "generated" / path).read_bytes()] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_packaged_kernels_are_fresh(seed, tmp_path):
    result = build("--check", "-o", ROOT / "generated", folder=tmp_path, seed=seed)
    assert result.returncode == 0, result.stderr


def test_bytes_depend_on_neither_the_hash_seed_nor_the_folder(tmp_path):
    first, second = tmp_path / "first", tmp_path / "deeper/second"
    for project in (first, second):
        shutil.copytree(ROOT / "examples/specs", project / "specs")
    assert build("specs", "layer_norm", "--allow-native", folder=first, seed="1").returncode == 0
    elsewhere = build(
        "layer_norm",
        second / "specs",
        "--allow-native",
        "-o",
        second / "generated",
        folder=tmp_path,
        seed="2",
    )
    assert elsewhere.returncode == 0
    assert Path("triton_ops/snake.py") in contents(first / "generated")
    assert contents(first / "generated") == contents(second / "generated")
