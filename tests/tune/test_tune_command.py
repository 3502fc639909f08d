"""`nuvecgen tune` with a fake clock, its file, and what `build` makes of that."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from tune_clock import FewerIsFaster

from nuvecgen.cli import main
from nuvecgen.codegen.bench import measure
from nuvecgen.codegen.emit.triton.tuning import fingerprint
from nuvecgen.codegen.output.tuning import Entry, read_tuning, update_tuning
from nuvecgen.codegen.project.tuned import timed_module
from nuvecgen.codegen.run.triton_cpu import device, import_text, record_launches
from nuvecgen.codegen.spec.library import Library, find

ROOT = Path(__file__).resolve().parents[2]
FILE = Path("nuvecgen-tuning.json")
MODULE = Path("generated/triton_ops/energy.py")
SPEC = "op: energy\ninputs:\n  x: T[M, N]\noutputs:\n  y: T[M]\nforward: y = sum(x**2, N)\n"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("energy.yaml").write_text(SPEC)


@pytest.fixture
def gpu(monkeypatch):
    gpu = FewerIsFaster()
    monkeypatch.setattr(measure, "find_gpu", lambda: gpu)
    # The command clears TRITON_INTERPRET, which the interpreter here still needs.
    monkeypatch.setattr("nuvecgen.codegen.tune.command.os", type("Os", (), {"environ": {}}))
    return gpu


def nuvecgen(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def build(options="", status=0):
    return nuvecgen(f"build energy.yaml --target triton {options}", status)


def entry(**changes):
    kernel, module = "_energy_forward", timed_module(find("energy.yaml"), Library())
    key = "energy", kernel, "T=float32 M=128 N=64", "ROWS=32 COLS=64 num_warps=4"
    usual = Entry(FewerIsFaster.name, *key, {"ROWS": 64}, 2.0, fingerprint(module, kernel))
    return replace(usual, **changes)


def save(*entries):
    update_tuning(FILE, lambda _: [*entries], print)


def programs(rows, cols, dtype=torch.float32):
    """How many the built module launches. Its results must be right."""
    x = torch.randn(rows, cols, dtype=dtype, device=device())
    op = import_text(MODULE.read_text(), "energy").energy
    with record_launches() as launches:
        for _ in range(3):
            torch.testing.assert_close(op(x), (x**2).sum(1))
    (grid,) = {launch.grid for launch in launches}
    return grid[0]


@pytest.mark.triton
def test_winners_are_saved_beside_other_entries_and_a_crash_loses_only_itself(gpu):
    others = entry(gpu="another"), entry(op="another"), entry(call="T=float32 M=8 N=64")
    save(*others, entry(), entry(kernel="_energy_gone"))
    gpu.crashes_at = 8
    output = nuvecgen("tune energy.yaml --size M=128 --size N=64 --dtype f32")
    assert "_energy_forward: Dropped ROWS=16: it crashed or hung." in output
    entries = read_tuning(FILE)
    new = {own.kernel: (own.winner, own.speedup) for own in entries if own not in others}
    assert len(entries) == 5
    assert new == dict.fromkeys(["_energy_forward", "_energy_vjp"], ({"ROWS": 128}, 4.0))
    assert "warning" not in build()
    assert programs(128, 64) == 1


def test_without_a_gpu_nothing_is_written():
    command = [sys.executable, "-m", "nuvecgen.cli", "tune", "energy.yaml"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, FILE.exists()) == (2, False)
    assert "No GPU" in done.stderr


@pytest.mark.triton
def test_a_winner_serves_its_neighbours_on_its_own_gpu():
    save(entry(), entry(gpu="another", call="T=float32 M=256 N=64"))
    build()
    assert [programs(128, 64), programs(97, 48)] == [2, 2]
    assert [programs(256, 64), programs(128, 64, torch.float64)] == [8, 4]


@pytest.mark.triton
def test_a_shared_module_is_tuned_too_and_so_is_a_traced_call(monkeypatch):
    save(entry())
    build("--runtime shared")
    Path("generated").rename("tuned_kernels")
    monkeypatch.syspath_prepend(os.getcwd())
    op = importlib.import_module("tuned_kernels.triton_ops.energy").energy
    x = torch.randn(128, 64, device=device())
    for function in (op, torch.compile(op, backend="aot_eager", fullgraph=True)):
        with record_launches() as launches:
            torch.testing.assert_close(function(x), (x**2).sum(1))
        assert [launch.grid for launch in launches] == [(2,)]


@pytest.mark.triton
@pytest.mark.parametrize("winner", [{"COLS": 16}, {"ROWS": 48}, {"rows": 1}])
def test_an_unsafe_edit_has_no_effect(winner):
    save(entry(winner=winner))
    build()
    assert programs(128, 64) == 4


@pytest.mark.parametrize("runtime", ["inline", "shared"])
def test_only_the_tuned_module_changes_and_it_passes_ruff(runtime):
    options = f"relu --runtime {runtime}"
    build(options)
    before = {path: path.read_text() for path in Path("generated").glob("*/*.*")}
    save(entry(), entry(gpu='a "long" name ' * 9))
    assert f"stale: {MODULE}" in build(f"{options} --check", status=1)
    build(f"{options} --jobs 2")
    build(f"{options} --check")
    assert [path for path, text in before.items() if path.read_text() != text] == [MODULE]
    for check in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *check, "--config", ROOT / "pyproject.toml", MODULE]
        subprocess.run(ruff, check=True)


def test_an_entry_for_other_code_is_ignored_with_a_warning():
    save(entry(), entry(kernel="_energy_gone"))
    Path("energy.yaml").write_text(SPEC.replace("x**2", "x**3"))
    output = build()
    assert "no longer has that kernel" in output and "rules changed" in output
    FILE.unlink()
    build("--check")


def test_an_entry_fits_a_build_of_fewer_dtypes_or_more_derivatives():
    save(entry())
    for options in ("--dtype f32", "--order 2"):
        assert "warning" not in build(options)
        assert '{"ROWS": 64}' in MODULE.read_text()


def test_the_file_is_beside_the_settings(monkeypatch):
    save(entry(), entry(op="gone"))
    Path("pyproject.toml").write_text('[tool.nuvecgen]\nspecs = ["energy.yaml"]\n')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert "`gone`: no spec makes that op" in nuvecgen("build --target triton")
    assert '{"ROWS": 64}' in (".." / MODULE).read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "Upgrade nuvecgen"),
        ("<<<<<<< HEAD", "damaged"),
        ("[]", "needs `format` and `gpus`"),
        ('{"format": 1, "gpus": {"a": [], "a": []}}', '"a" twice'),
        ('{"format": 1, "gpus": {"a": [{"op": "energy"}]}}', "is not an entry"),
    ],
)
def test_an_unreadable_file_stops_both_commands_and_stays(gpu, text, message):
    FILE.write_text(text)
    for command in ("tune", "build"):
        assert message in nuvecgen(f"{command} energy.yaml", status=2)
    assert FILE.read_text() == text
    assert not MODULE.exists()


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    def fail(descriptor):
        raise OSError("The disk is full")

    save(entry())
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        save()
    assert read_tuning(FILE) == [entry()]


def test_the_documented_file_is_what_tune_writes():
    page = (ROOT / "docs/reference/formats.md").read_text(encoding="utf-8")
    text = page.partition("## The tuning file")[2].partition("```json\n")[2].partition("```")[0]
    Path("shown.json").write_text(text)
    save(*read_tuning(Path("shown.json")))
    assert FILE.read_text() == text
    save()
    assert json.loads(FILE.read_text()) == {"format": 1, "gpus": {}}


@pytest.mark.exhaustive
def test_a_row_above_the_usual_limit_is_tuned_as_it_is_launched(gpu):
    output = nuvecgen("tune softmax --size batch=2 --size N=16384")
    assert "_softmax_forward" in output
    assert "_wide" not in output
