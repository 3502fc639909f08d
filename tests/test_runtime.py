"""The runtime of the Triton modules: inline or shared, and a folder's choice between them."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen.host.private_torch import _PrivateTorch

ROOT = Path(__file__).resolve().parents[1]
OUT = Path("ours")
RUNTIME = OUT / "triton_ops/_runtime.py"
MARKER = "# The rest is nuvecgen's runtime"
COMMANDS = ["build", "vendor"]


def nuvecgen(command, line="", status=0):
    words = [command, *line.split(), "-o", str(OUT), "--target", "triton"]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def module(op):
    return (OUT / f"triton_ops/{op}.py").read_text()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.triton
def test_an_inline_module_works_alone_beside_a_shared_one():
    nuvecgen("vendor", "silu")
    shutil.move(OUT / "triton_ops/silu.py", "alone.py")
    shutil.rmtree(OUT)
    nuvecgen("build", "silu --runtime shared")
    script = """
import sys, torch, alone
from ours.triton_ops import silu as shared
x = torch.randn(7, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
for op in (alone.silu, shared.silu):
    found = [(f(x), *torch.autograd.grad(f(x).sum(), x)) for f in (op, torch.nn.functional.silu)]
    torch.testing.assert_close(*found)
assert "nuvecgen" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_op_comes_first_and_is_the_same_text_either_way():
    nuvecgen("build", "relu")
    own, runtime = module("relu").split(MARKER)
    shared = (ROOT / "generated/triton_ops/relu.py").read_text()
    code = shared[shared.index("def relu(") :].removesuffix("_OP = _declare()\n")
    assert own.endswith(code)
    assert "class _Op(" in runtime and "class _ListOp(" not in runtime
    assert not RUNTIME.exists()


@pytest.mark.parametrize("runtime", ["inline", "shared"])
def test_build_and_vendor_write_the_same_text_and_it_passes_ruff(runtime):
    ops = ["abs", "concatenate", "arange"]
    texts = []
    for command in COMMANDS:
        shutil.rmtree(OUT, ignore_errors=True)
        nuvecgen(command, f"{' '.join(ops)} --runtime {runtime}")
        texts.append({path.name: path.read_text() for path in OUT.glob("triton_ops/*")})
    assert texts[0] == texts[1]
    for check in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *check, "--config", ROOT / "pyproject.toml", OUT]
        subprocess.run(ruff, check=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_keeps_its_choice(command):
    nuvecgen(command, "relu --runtime shared")
    nuvecgen(command, "abs")
    assert "from ._runtime import" in module("abs")
    assert RUNTIME.read_text() == (ROOT / "generated/triton_ops/_runtime.py").read_text()
    nuvecgen(command, "relu abs --check")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("old", "new"), [("inline", "shared"), ("shared", "inline")])
def test_the_choice_changes_for_all_ops_or_none(command, old, new):
    update = "--update" * (command == "vendor")
    nuvecgen(command, f"relu abs --runtime {old}")
    before = module("relu")
    assert f"has the {old} runtime" in nuvecgen(command, f"relu --runtime {new} {update}", status=2)
    assert module("relu") == before

    nuvecgen(command, f"relu abs --runtime {new} {update}")
    nuvecgen(command, "relu abs --check")
    assert RUNTIME.exists() == (new == "shared") == (MARKER not in module("abs"))


def test_a_build_leaves_no_module_on_another_version_of_the_runtime():
    nuvecgen("build", "relu abs --runtime shared")
    record = json.loads((OUT / "nuvecgen-record.json").read_text())
    record["files"]["triton_ops/_runtime.py"]["sha256"] = "0" * 64
    (OUT / "nuvecgen-record.json").write_text(json.dumps(record))
    assert "such as `abs`" in nuvecgen("build", "relu", status=2)
    nuvecgen("build", "relu abs")


def test_the_runtime_stays_for_a_module_whose_record_was_lost():
    nuvecgen("build", "relu abs --runtime shared")
    (OUT / "nuvecgen-record.json").unlink()
    nuvecgen("build", "relu")
    for option in ("", "--check"):
        assert "such as `abs`" in nuvecgen("build", f"relu --runtime inline {option}", status=2)
    assert RUNTIME.exists()


@pytest.mark.triton
def test_an_op_may_be_called_tl():
    Path("tl.yaml").write_text(
        "op: tl\ninputs:\n  x: T[N]\noutputs:\n  y: T[N]\nforward: y = 2 * x\n"
    )
    nuvecgen("build", "tl.yaml")
    script = "import torch; from ours.triton_ops.tl import tl; assert tl(torch.ones(3)).sum() == 6"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_the_project_can_choose():
    Path("pyproject.toml").write_text('[tool.nuvecgen]\nruntime = "shared"\n')
    nuvecgen("build", "relu")
    assert RUNTIME.exists()
    Path("pyproject.toml").write_text('[tool.nuvecgen]\nruntime = "both"\n')
    assert '"inline" or "shared"' in nuvecgen("build", "relu", status=2)


def test_this_pytorch_has_every_private_name():
    private = _PrivateTorch(torch)
    assert not [n for n, found in vars(private).items() if found.__name__ == "<lambda>"]
    assert private.has_duals() is False


def test_a_missing_private_name_is_named(monkeypatch):
    monkeypatch.delattr(torch._C, "_any_requires_grad")
    with pytest.raises(RuntimeError, match=r"need `torch\._C\._any_requires_grad`, which PyTorch"):
        _PrivateTorch(torch).any_requires_grad(torch.ones(1))


def test_private_names_stand_in_one_place():
    def is_private(node):
        is_own = ast.unparse(node.value) in ("self", "super()", "interpreter", "jit")
        return node.attr.startswith("_") and not node.attr.endswith("__") and not is_own

    files = [*(ROOT / "codegen/runtime").glob("*.py"), *(ROOT / "codegen/host").glob("*.py")]
    users = {
        file.name
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and is_private(node)
    }
    assert users == {"private_torch.py"}
