"""The repo's root installs as `nuvecgen`, with everything that it reads at run time."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("codegen", "generated", "nn", "ops", "templates")


def files_under(root):
    paths = (path for folder in FOLDERS for path in (root / folder).rglob("*") if path.is_file())
    names = (path.relative_to(root) for path in paths if not path.name.startswith("."))
    return {name for name in names if "__pycache__" not in name.parts}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An unpacked wheel. It is built from a copy, since setuptools litters its source folder."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for folder in (*FOLDERS, "tests"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in (*ROOT.glob("*.py"), ROOT / "pyproject.toml", ROOT / "README.md"):
        shutil.copy(file, source)
    backend = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", backend], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = (path for top in ("codegen", "nn") for path in (ROOT / top).rglob("*.py"))
    folders = {path.parent.relative_to(ROOT) for path in files}
    assert set(listed) == {"nuvecgen", *(".".join(("nuvecgen", *f.parts)) for f in folders)}


def test_the_wheel_holds_every_needed_file_and_no_other(installed):
    package = installed / "nuvecgen"
    held = {path.relative_to(package) for path in package.rglob("*") if path.is_file()}
    assert held == {*files_under(ROOT), Path("__init__.py"), Path("cli.py")}
    assert Path("generated/triton_ops/rms_norm.py") in held


def test_the_wheel_builds_a_spec_and_offers_its_kernels(installed, tmp_path):
    script = """
from importlib.util import find_spec
from nuvecgen.cli import main
print(find_spec("nuvecgen.generated.triton_ops.rms_norm").origin)
main(["new", "mine"], standalone_mode=False)
main(["build", "mine.yaml"])
"""
    result = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(installed))
    assert (tmp_path / "generated/metal_ops/mine.metal").exists()
