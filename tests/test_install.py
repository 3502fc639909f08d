"""A wheel and a git URL, each installed by pip into a clean environment with no extras."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "TRITON", "GIT_"))}
PIP = (sys.executable, "-m", "pip", "-q")


def run(*words, cwd=None, status=0, **variables):
    command = list(map(str, words))
    result = subprocess.run(command, cwd=cwd, env=CLEAN | variables, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def commit(folder):
    run("git", "init", "-q", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", *author, "-c", "commit.gpgsign=false", "commit", "-qnm", "All", cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that what git ignores is left out, and its hash."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("codegen", "generated", "nn", "ops", "templates"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, folder)
    return folder, commit(folder)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It starts empty, and between installs keeps only what nuvecgen depends on."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


@pytest.fixture(params=["wheel", "git"])
def installed(request, repository, environment, tmp_path_factory):
    requirement, python = f"git+{repository[0].as_uri()}", environment / "bin/python"
    if request.param == "wheel":
        wheels = tmp_path_factory.mktemp("wheels")
        run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", wheels, repository[0])
        (requirement,) = wheels.glob("*.whl")
    run(*PIP, "--python", python, "install", "--no-compile", requirement)
    yield python, environment / "bin/nuvecgen"
    run(*PIP, "--python", python, "uninstall", "-y", "nuvecgen")


def test_the_commands_work_without_the_extras(installed, tmp_path):
    (python, nuvecgen), work = installed, tmp_path
    assert "No module named 'torch'" in run(python, "-c", "import torch", cwd=work, status=1)

    run(nuvecgen, "new", "mine", cwd=work)
    run(nuvecgen, "build", "mine.yaml", cwd=work)
    assert "def mine(" in (work / "generated/triton_ops/mine.py").read_text()
    assert "grad_weight" in run(nuvecgen, "explain", "mine.yaml", cwd=work)
    run(nuvecgen, "vendor", "rms_norm", "-o", "kernels", "--runtime", "shared", cwd=work)
    for name in ("triton_ops/rms_norm.py", "metal_ops/rms_norm.metal"):
        assert (work / "kernels" / name).read_text() == (ROOT / "generated" / name).read_text()
    assert '"forward"' in run(nuvecgen, "schema", cwd=work)
    assert ".[run]" in run(nuvecgen, "build", "relu", "--target", "ttir", cwd=work, status=2)


def test_the_hook_definitions_are_valid():
    run(sys.executable, "-m", "pre_commit", "validate-manifest", ROOT / ".pre-commit-hooks.yaml")


@pytest.mark.exhaustive
def test_pre_commit_installs_and_runs_the_hooks(repository, tmp_path):
    guide, work = (ROOT / "docs/reference/cli.md").read_text(), tmp_path / "work"
    config = re.search(r"(?s)```yaml\n(.*?)```", guide)[1].replace("COMMIT", f'"{repository[1]}"')
    config += "      - id: nuvecgen-build-check\n      - id: nuvecgen-build\n"
    work.mkdir()
    (work / ".pre-commit-config.yaml").write_text(
        config.replace("NUVECGEN_URL", str(repository[0]))
    )
    (work / "pyproject.toml").write_text('[tool.nuvecgen]\nspecs = ["relu"]\n')
    for line in ("build", "vendor silu -o my_model/kernels"):
        run(
            sys.executable,
            "-m",
            "nuvecgen.cli",
            *line.split(),
            cwd=work,
            PYTHONPATH=os.pathsep.join(sys.path),
        )
    commit(work)

    hooks, home = (sys.executable, "-m", "pre_commit", "run", "-a"), str(tmp_path / "hooks")
    assert run(*hooks, cwd=work, PRE_COMMIT_HOME=home).count("Passed") == 3
    (work / "my_model/kernels/triton_ops/silu.py").write_text("")
    (work / "generated/triton_ops/relu.py").unlink()
    output = run(*hooks, cwd=work, status=1, PRE_COMMIT_HOME=home)
    assert "edited: my_model/kernels/triton_ops/silu.py" in output
    assert "missing: generated/triton_ops/relu.py" in output
