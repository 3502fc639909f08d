"""The output folder, as builds, people, git and crashes leave it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen.output.lock import locked
from nuvecgen.codegen.output.record import digest

OUT = Path("generated")
RECORD = OUT / "nuvecgen-record.json"
KERNEL = OUT / "triton_ops/double.py"


def build(line="double.yaml"):
    return CliRunner().invoke(main, ["build", *line.split()], catch_exceptions=False)


def write_spec(file="double.yaml", op="double", factor=2, dtype="T"):
    Path(file).write_text(
        f"op: {op}\ninputs:\n  x: {dtype}[...]\noutputs:\n  y: {dtype}[...]\n"
        f"forward: y = x * {factor}\n"
    )


def files(folder=OUT):
    return [path for path in folder.rglob("*") if path.is_file()]


def snapshot(folder=OUT):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files(folder)}


@pytest.fixture(autouse=True)
def after_one_build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_spec()
    assert build().exit_code == 0


def test_the_record_holds_each_file_and_its_hash():
    record = json.loads(RECORD.read_text())
    assert record["format"] == 1
    assert {OUT / name for name in record["files"]} == {*files()} - {RECORD}
    assert record["files"]["triton_ops/double.py"] == {
        "op": "double",
        "spec": "../double.yaml",
        "sha256": digest(KERNEL.read_bytes()),
    }


def test_a_second_build_and_a_check_touch_nothing():
    before = snapshot(), OUT.stat().st_mtime_ns
    assert build().exit_code == build("double.yaml --check").exit_code == 0
    assert (snapshot(), OUT.stat().st_mtime_ns) == before


def test_check_lists_every_fault_and_the_command_that_mends_them():
    write_spec("gone.yaml", "gone")
    build("gone.yaml")
    Path("gone.yaml").unlink()
    write_spec(factor=3)
    (OUT / "metal_ops/double.json").unlink()
    before = snapshot()
    result = build("double.yaml --check -o generated")
    assert (result.exit_code, snapshot()) == (1, before)
    assert f"stale: {KERNEL}" in result.stderr
    assert "missing: generated/metal_ops/double.json" in result.stderr
    assert "orphaned: generated/triton_ops/gone.py" in result.stderr
    assert result.stderr.endswith("run: nuvecgen build double.yaml -o generated\n")
    assert build().exit_code == build("double.yaml --check").exit_code == 0


def test_check_creates_no_folder():
    assert build("double.yaml --check -o elsewhere").exit_code == 1
    assert not Path("elsewhere").exists()


def test_an_edited_file_stops_the_build_until_it_is_forced():
    KERNEL.write_text("# tuned by hand\n")
    write_spec(factor=3)
    before = snapshot()
    check, refusal = build("double.yaml --check"), build()
    assert (check.exit_code, refusal.exit_code, snapshot()) == (1, 2, before)
    assert f"edited: {KERNEL}" in check.stderr
    assert check.stderr.endswith("--force\n")
    assert str(KERNEL) in refusal.stderr and "--force" in refusal.stderr
    assert build("double.yaml --force").exit_code == 0
    assert "x * 3" in KERNEL.read_text()


def test_the_teams_own_files_are_left_alone():
    own = [OUT / "__init__.py", OUT / ".DS_Store", OUT / "triton_ops/copied.py"]
    for path in own:
        shutil.copy(KERNEL, path)
    original = KERNEL.read_bytes()
    write_spec(op="renamed")
    assert build("double.yaml --force").exit_code == build("double.yaml --check").exit_code == 0
    assert [path.read_bytes() for path in own] == [original] * 3


def test_a_foreign_file_at_a_wanted_path_stops_even_a_forced_build():
    (OUT / "triton_ops/relu.py").write_text("mine")
    before = snapshot()
    result = build("relu --force")
    assert (result.exit_code, snapshot()) == (2, before)
    assert "triton_ops/relu.py" in result.stderr


@pytest.mark.parametrize("name", ["triton_ops/__init__.py", "metal_ops/double.json"])
def test_a_foreign_file_stops_a_first_build_even_if_forced(name):
    Path("src", name).parent.mkdir(parents=True)
    Path("src", name).write_text("{\n}\n")
    before = snapshot(Path("src"))
    assert (build("double.yaml -o src --force").exit_code, snapshot(Path("src"))) == (2, before)


def test_the_output_imports_with_no_package_file_of_its_own():
    find = "import importlib.util as u; print(u.find_spec('generated.triton_ops.double').origin)"
    result = subprocess.run([sys.executable, "-c", find], capture_output=True, text=True)
    assert Path(result.stdout.strip()).samefile(KERNEL)


@pytest.mark.parametrize(
    "line", ["relu", "double.yaml --target metal", "double.yaml --dtype float64"]
)
def test_a_partial_build_keeps_everything_else(line):
    before = {*files()}
    assert build(line).exit_code == build(f"{line} --check").exit_code == 0
    assert before <= {*files()}
    assert build().exit_code == 0


@pytest.mark.parametrize("change", [Path("double.yaml").unlink, lambda: write_spec(op="other")])
def test_files_go_with_their_spec(change):
    change()
    assert f"removed: {KERNEL}" in build("relu").stdout
    assert not list(OUT.rglob("double.*"))
    assert "double" not in RECORD.read_text()


def test_a_file_that_its_spec_no_longer_makes_is_pruned():
    write_spec(dtype="float64")
    assert "removed: generated/metal_ops/double.metal" in build().stdout


def test_a_moved_spec_keeps_its_files_of_other_targets():
    Path("double.yaml").rename("moved.yaml")
    assert build("moved.yaml --target metal").exit_code == build("relu").exit_code == 0
    assert KERNEL.exists()


@pytest.mark.parametrize("place", ["src/deep/kernels", "specs/generated"])
@pytest.mark.parametrize("spec", ["double.yaml", "relu", "new.yaml"])
def test_a_partial_build_into_a_moved_folder_keeps_the_other_ops(place, spec):
    Path("specs").mkdir()
    write_spec("specs/triple.yaml", "triple")
    write_spec("new.yaml", "new")
    build("specs/triple.yaml")
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    moved = OUT.rename(place)
    before = {*files(moved)}
    result = build(f"{spec} -o {place}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert before <= {*files(moved)}
    # The record has found the spec again, and so sees it go.
    Path("specs/triple.yaml").unlink()
    assert f"removed: {place}/triton_ops/triple.py" in build(f"{spec} -o {place}").stdout


def test_files_stay_if_their_specs_are_out_of_reach(tmp_path_factory, monkeypatch):
    Path("specs").mkdir()
    write_spec("specs/triple.yaml", "triple")
    build("specs/triple.yaml -o kernels")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    Path("kernels").rename(elsewhere / OUT)
    monkeypatch.chdir(elsewhere)
    before = {*files()}
    assert "The spec of `triple` is no longer at ../specs/triple.yaml" in build("relu").stderr
    assert before <= {*files()}
    # Settings list every spec of a project.
    Path("pyproject.toml").write_text('[tool.nuvecgen]\nspecs = ["relu"]\n')
    assert "removed: generated/triton_ops/triple.py" in build("").stdout


def test_an_edited_orphan_becomes_the_users_own():
    KERNEL.write_text("mine")
    Path("double.yaml").unlink()
    assert str(KERNEL) in build("relu --force").stderr
    assert KERNEL.read_text() == "mine"
    assert build("relu --check").exit_code == 0


def test_a_bad_spec_or_an_empty_selection_prunes_nothing():
    Path("double.yaml").write_text("op: [")
    assert build("relu").exit_code == 0
    Path("double.yaml").rename("broken.yaml")
    Path("empty").mkdir()
    assert build("broken.yaml relu").exit_code == build("empty").exit_code == 2
    assert KERNEL.exists()


def test_an_input_is_never_overwritten():
    spec = OUT / "metal_ops/double.json"
    write_spec(spec)
    assert build(f"{spec} --force").exit_code == 2
    assert spec.read_text().startswith("op: double")


def test_the_folder_may_be_a_link():
    Path("a/b").mkdir(parents=True)
    Path("a/b/link").symlink_to(OUT.resolve())
    assert build("relu -o a/b/link").exit_code == 0
    assert KERNEL.exists() and (OUT / "triton_ops/relu.py").exists()


@pytest.mark.parametrize("linked", [KERNEL, KERNEL.parent, RECORD])
def test_nothing_is_written_through_a_link_inside(linked):
    Path("outside").mkdir()
    linked.symlink_to(linked.rename(Path("outside", linked.name)).resolve())
    before = snapshot(Path("outside"))
    write_spec(factor=3)
    result = build("double.yaml --force")
    assert (result.exit_code, snapshot(Path("outside"))) == (2, before)
    assert f"{linked}: This is a link" in result.stderr


def test_nothing_is_pruned_through_a_link():
    KERNEL.parent.symlink_to(KERNEL.parent.rename("outside").resolve())
    Path("double.yaml").unlink()
    assert build("relu --target metal").exit_code == 0
    assert Path("outside/double.py").exists()


def test_a_record_cannot_name_a_file_outside():
    Path("mine.py").write_bytes(b"mine")
    entry = {"op": "gone", "spec": "gone.yaml", "sha256": digest(b"mine")}
    RECORD.write_text(json.dumps({"format": 1, "files": {"../mine.py": entry}}))
    assert build().exit_code == 0
    assert Path("mine.py").exists()


@pytest.mark.parametrize("damage", [None, "<<<<<<< HEAD\n{}", "[]", '{"format": 1, "files": 3}'])
def test_without_a_record_identical_files_are_adopted_and_nothing_is_pruned(damage):
    write_spec("gone.yaml", "gone")
    build("gone.yaml")
    Path("gone.yaml").unlink()
    RECORD.unlink() if damage is None else RECORD.write_text(damage)
    assert build("double.yaml --check").exit_code == 1
    result = build()
    assert result.exit_code == 0
    assert "prunes nothing" in result.stderr
    assert (OUT / "triton_ops/gone.py").exists()
    write_spec(factor=3)
    assert build().exit_code == 0


def test_without_a_record_a_differing_file_needs_force():
    RECORD.unlink()
    write_spec(factor=3)
    assert build().exit_code == 2
    assert build("double.yaml --force").exit_code == 0


def test_a_newer_record_is_refused():
    RECORD.write_text('{"format": 2}')
    result = build("double.yaml --force")
    assert result.exit_code == 2
    assert "format 2" in result.stderr


@pytest.mark.parametrize("out", ["double.yaml", "double.yaml/inside"])
def test_a_file_in_place_of_the_folder_is_named(out):
    result = build(f"relu -o {out}")
    assert result.exit_code == 2
    assert "double.yaml" in result.stderr


def test_a_second_build_waits_for_the_first():
    command = [sys.executable, "-m", "nuvecgen.cli", "build", "relu"]
    with locked(OUT, print):
        second = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "Waiting" in second.stderr.readline()
        assert not (OUT / "triton_ops/relu.py").exists()
        assert build("double.yaml --check").exit_code == 0
    second.communicate(timeout=60)
    assert second.returncode == 0


def test_crlf_from_git_is_no_change():
    for path in (*files(), Path("double.yaml")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = snapshot()
    assert build("double.yaml --check").exit_code == build().exit_code == 0
    assert snapshot() == before
    write_spec(factor=3)
    assert build().exit_code == 0


def test_the_umask_is_honoured():
    previous = os.umask(0o027)
    try:
        build("relu -o masked")
    finally:
        os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in files(Path("masked"))} == {0o640}


def test_a_loop_of_links_is_named():
    Path("loop").symlink_to("loop")
    for result in (build("double.yaml -o loop"), build("loop")):
        assert result.exit_code == 2
        assert "loop: " in result.stderr


def test_a_folder_that_is_its_own_output_builds_again_without_its_record():
    assert build(". -o .").exit_code == 0
    Path(RECORD.name).unlink()
    assert build(". -o .").exit_code == 0


def test_taking_over_the_op_of_another_spec_is_noted():
    write_spec("rival.yaml", factor=3)
    assert "`double` was last built from generated/../double.yaml" in build("rival.yaml").stderr
    assert build("rival.yaml").stderr == ""
