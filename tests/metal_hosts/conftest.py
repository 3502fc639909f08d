"""On a Mac these tests use the GPU. Elsewhere, stand-ins launch in the emulator."""

import functools
import importlib
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from hosts_frameworks import ON_A_MAC, Mlx, Mps
from hosts_mps import EmulatedShaders

from nuvecgen.cli import main

PACKAGED = Path(__file__).resolve().parents[2] / "generated/metal_ops"


@pytest.fixture
def mlx(monkeypatch):
    framework = Mlx()
    if not ON_A_MAC:
        from hosts_mlx import EmulatedKernel

        monkeypatch.setattr(framework.module.fast, "metal_kernel", EmulatedKernel)
    return framework


@pytest.fixture
def mps(monkeypatch):
    if not ON_A_MAC:
        monkeypatch.setattr(torch.mps, "compile_shader", EmulatedShaders)
    return Mps()


@pytest.fixture(params=["mlx", "mps"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def copied(tmp_path_factory):
    """Imports an op's launcher from a package of its own. `spec` is a built-in's name, or text."""
    root = tmp_path_factory.mktemp("packages")

    def copied(spec, order=1):
        package = root / f"kernels_{len([*root.iterdir()])}"
        package.mkdir()
        name, source = spec, PACKAGED
        if "\n" in spec:
            name, spec, text = spec.split()[1], package / "spec.yaml", textwrap.dedent(spec)
            spec.write_text(text)
        if order > 1 or isinstance(spec, Path):
            options = ["--target", "metal", "--order", str(order), "-o", str(package / "built")]
            result = CliRunner().invoke(main, ["build", str(spec), *options, "--allow-native"])
            assert result.exit_code == 0, result.output
            source = package / "built/metal_ops"
        for file in ("_host.py", f"{name}.py", f"{name}.json", f"{name}.metal"):
            shutil.copy(source / file, package)
        importlib.invalidate_caches()
        return importlib.import_module(f"{package.name}.{name}")

    sys.path.append(str(root))
    yield copied
    sys.path.remove(str(root))


@pytest.fixture(scope="session")
def launcher(copied):
    """The same, imported once."""
    return functools.cache(copied)


@pytest.fixture
def op(launcher):
    def op(spec, order=1):
        module = launcher(spec, order)
        return getattr(module, module.__name__.rpartition(".")[2])

    return op
