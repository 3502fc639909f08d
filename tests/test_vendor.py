"""`nuvecgen vendor`, from the first copy to an update by a later nuvecgen."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen.output.record import digest
from nuvecgen.codegen.vendor import packaged

PACKAGED = packaged.PACKAGED
OUT = Path("kernels")
LOCK = OUT / "nuvecgen-lock.json"
KERNEL, FORMULAS = "triton_ops/silu.py", "derivatives/silu.yaml"


def vendor(line=""):
    words = ["vendor", "-o", str(OUT), *line.split()]
    return CliRunner().invoke(main, words, catch_exceptions=False)


def contents(folder=OUT):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def edit(name=KERNEL):
    with (OUT / name).open("a") as file:
        file.write("# Ours.\n")


@pytest.fixture(autouse=True)
def after_one_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert vendor("silu softmax --runtime shared").exit_code == 0


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Turns the package into a later one: each file gains a line, or with None goes."""
    folder = tmp_path / "later"
    record = json.loads((PACKAGED / "nuvecgen-record.json").read_text())
    shutil.copytree(OUT, folder)
    record["files"] = {name: e for name, e in record["files"].items() if (folder / name).exists()}
    monkeypatch.setattr(packaged, "PACKAGED", folder)

    def release(changes):
        for name, line in changes.items():
            if line is None:
                del record["files"][name]
                continue
            with (folder / name).open("a") as file:
                file.write(f"{line}\n")
        (folder / "nuvecgen-record.json").write_text(json.dumps(record))

    return release


def test_an_op_comes_with_all_of_its_files_and_those_that_it_shares():
    everything = contents(PACKAGED)
    wanted = {
        name: content
        for name, content in everything.items()
        if Path(name).stem in ("silu", "softmax") or Path(name).name.startswith("_")
        if "__pycache__" not in name
    }
    found = contents()
    lock = json.loads(found.pop(LOCK.name))
    assert found == wanted
    assert {KERNEL, FORMULAS, "metal_ops/silu.metal", "metal_ops/silu.json"} <= {*found}
    assert (lock["format"], lock["nuvecgen"]) == (1, version("nuvecgen"))
    assert {n: e["sha256"] for n, e in lock["files"].items()} == {
        name: digest(content) for name, content in found.items()
    }


def test_a_later_op_joins_the_lock_and_takes_the_folders_targets():
    shutil.rmtree(OUT)
    assert vendor("silu --target triton").exit_code == vendor("relu").exit_code == 0
    assert not (OUT / "metal_ops").exists()
    assert vendor("--check").stdout == "2 ops, 5 files in kernels: up to date.\n"


def test_check_tells_stale_from_edited_and_missing_and_writes_nothing(release):
    release({FORMULAS: "# Later."})
    edit()
    (OUT / "metal_ops/softmax.metal").unlink()
    before, result = contents(), vendor("--check")
    assert result.exit_code == 1
    for line in (f"stale: {OUT / FORMULAS}", f"edited: {OUT / KERNEL}", "missing: kernels/metal"):
        assert line in result.stderr
    assert "nuvecgen vendor -o kernels --update --force" in result.stderr
    assert contents() == before


def test_check_minds_neither_line_ends_nor_the_teams_files_nor_the_tools_version():
    (OUT / KERNEL).write_bytes((OUT / KERNEL).read_bytes().replace(b"\n", b"\r\n"))
    (OUT / "triton_ops/ours.py").write_text("pass\n")
    LOCK.write_text(LOCK.read_text().replace(version("nuvecgen"), "0.0.1"))
    assert vendor("--check").exit_code == 0


def test_an_update_shows_the_formulas_first_and_can_be_previewed(release):
    release({KERNEL: "# Faster.", FORMULAS: "# Steadier."})
    before = contents()
    assert (vendor("silu").exit_code, contents()) == (2, before)
    preview = vendor("--update --check")
    assert (preview.exit_code, contents()) == (1, before)
    result = vendor("--update")
    assert result.stdout.startswith(preview.stdout)
    assert result.stdout.index("+# Steadier.") < result.stdout.index(f"{KERNEL}: +1 -0 lines")
    assert (OUT / KERNEL).read_text().endswith("# Faster.\n")
    assert vendor("--check").exit_code == 0


def test_an_update_overwrites_an_edit_only_by_force(release):
    release({KERNEL: "# Faster.", "triton_ops/softmax.py": "# Faster."})
    edit()
    before, result = contents(), vendor("--update")
    assert (result.exit_code, contents()) == (2, before)
    assert f"{OUT / KERNEL}: This generated file was edited" in result.stderr
    assert vendor("softmax --update").exit_code == 0
    assert (OUT / KERNEL).read_bytes() == before[KERNEL]
    assert vendor("--update --force").exit_code == vendor("--check").exit_code == 0


def test_a_shared_file_moves_only_with_all_that_share_it(release):
    release({"triton_ops/__init__.py": "# Later."})
    result = vendor("silu --update")
    assert (result.exit_code, "softmax shares it" in result.stderr) == (2, True)
    assert vendor("--update").exit_code == 0


def test_an_inline_copy_takes_a_later_runtime_on_its_own(release):
    release({})
    assert vendor("--runtime inline --update").exit_code == 0
    runtime = packaged.PACKAGED / "triton_ops/_runtime.py"
    runtime.write_text(runtime.read_text().replace("not on a GPU", "and not on a GPU"))
    assert vendor("silu --update").exit_code == 0
    assert "and not on a GPU" in (OUT / KERNEL).read_text()
    assert "and not on a GPU" not in (OUT / "triton_ops/softmax.py").read_text()


def test_an_op_that_a_later_nuvecgen_drops_stays(release):
    before = contents()
    release({name: None for name in before if "softmax" in name})
    result = vendor("--update")
    assert (result.exit_code, contents()) == (0, before)
    assert "`softmax` no longer comes with nuvecgen" in result.stderr
    edit("triton_ops/softmax.py")
    assert vendor("--check").exit_code == 1


def test_remove_spares_an_edited_file():
    edit()
    assert vendor("silu --remove").exit_code == 0
    assert [name for name in contents() if "silu" in name] == [KERNEL]
    assert "silu" not in LOCK.read_text()
    assert vendor("--check").exit_code == 0


def test_a_file_of_the_teams_is_never_overwritten():
    (OUT / "triton_ops/relu.py").write_text("ours")
    assert vendor("relu --force").exit_code == 2
    assert (OUT / "triton_ops/relu.py").read_text() == "ours"


def test_a_build_into_the_same_folder_leaves_the_copies_alone():
    assert CliRunner().invoke(main, ["build", "relu", "-o", str(OUT)]).exit_code == 0
    assert vendor("--check").exit_code == vendor("--update").exit_code == 0
    assert (OUT / "triton_ops/relu.py").exists()


def test_a_first_copy_overwrites_nothing_of_the_teams_even_if_forced():
    shutil.rmtree(OUT)
    (OUT / "triton_ops").mkdir(parents=True)
    (OUT / "triton_ops/__init__.py").write_text("ours")
    assert (vendor("relu --force").exit_code, contents()) == (
        2,
        {"triton_ops/__init__.py": b"ours"},
    )


def test_a_forced_build_spares_a_vendored_file():
    before = contents()
    result = CliRunner().invoke(main, ["build", "silu", "--dtype", "bf16", "-o", OUT, "--force"])
    assert (result.exit_code, contents()) == (2, before)
    assert "is vendored" in result.stderr


def test_remove_spares_the_shared_files_that_a_build_needs():
    line = ["build", "relu", "-o", str(OUT)]
    assert CliRunner().invoke(main, line).exit_code == 0
    assert vendor("silu softmax --remove").exit_code == 0
    assert CliRunner().invoke(main, [*line, "--check"]).exit_code == 0


def test_a_lock_with_a_merge_conflict_is_mended_by_naming_the_ops():
    before = contents()
    LOCK.write_text("<<<<<<< ours\n" + LOCK.read_text())
    assert "unreadable" in vendor("--check").stderr
    assert (vendor("silu softmax").exit_code, contents()) == (0, before)


def test_a_newer_lock_is_refused():
    LOCK.write_text(LOCK.read_text().replace('"format": 1', '"format": 2'))
    result = vendor("--update")
    assert (result.exit_code, "Upgrade nuvecgen" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("relu rms_nrom", "Did you mean `rms_norm`?"),
        ("relu --target ttir", "not packaged"),
        ("relu --remove", "not vendored"),
        ("--check --force", "--check"),
    ],
)
def test_bad_usage_writes_nothing(line, message):
    before, result = contents(), vendor(line)
    assert (result.exit_code, message in result.stderr, contents()) == (2, True, before)


TWO_COPIES = """
import sys
sys.modules["nuvecgen"] = None  # Importing it now raises.
import torch
from first.anything import silu as first
from first.twin import silu as twin
from second.deep.renamed import silu as second

x = torch.linspace(-2, 2, 9, requires_grad=True)
def both(x):
    return (first(x) + twin(x)) / 2 + 2 * second(x)
for run in (both, torch.compile(both, backend="aot_eager")):
    found, expected = run(x), torch.nn.functional.silu(x) + 2 * torch.nn.functional.silu(x + 1)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))
"""


@pytest.mark.triton
def test_two_versions_of_a_file_work_alone_in_one_process_under_any_name():
    assert vendor("--runtime inline --update").exit_code == 0
    Path("silu.yaml").write_text(
        "op: silu\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: y = silu(x + 1)\n"
    )
    assert CliRunner().invoke(main, ["build", "silu.yaml", "--target", "triton"]).exit_code == 0
    copies = {"first/anything.py": OUT, "first/twin.py": OUT, "second/deep/renamed.py": "generated"}
    for name, source in copies.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(source, KERNEL), name)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", TWO_COPIES], env=environment, check=True)
