"""`nuvecgen report` without a browser: what the pages hold, and whose files it touches."""

import contextlib
import os
import pty
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.project.checking import check_spec
from nuvecgen.codegen.review import page
from nuvecgen.codegen.spec.library import builtin, builtin_names

HOSTILE = '<script>alert(1)</script> "><img src=x> {{ 7 * 7 }} &amp;'


class Document(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.words = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def spec(op, formula="x * 2", extra=""):
    return f"op: {op}\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: y = {formula}\n{extra}"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_links_stay_inside(folder):
    for path in Path(folder).rglob("*.html"):
        tags = Document(path).tags
        for link in (own[key] for _, own in tags for key in ("href", "src") if key in own):
            file, _, fragment = link.partition("#")
            target = (path.parent / file if file else path).resolve()
            assert link == "data:," or Path(folder).resolve() in target.parents
            assert link == "data:," or target.is_file()
            assert not fragment or f'id="{fragment}"' in target.read_text(encoding="utf-8")
    for name in ("report.css", "report.js"):
        assert not re.search(r"url\(|@import|https?:|fetch\(", Path(folder, name).read_text())


@pytest.fixture
def without_kernels(monkeypatch):
    """Running kernels takes seconds, and says nothing about text or files."""
    monkeypatch.setattr(page, "check_spec", lambda s, lib, **_: check_spec(s, lib, kernels=False))


def test_a_page_has_formulas_checks_plots_and_both_targets(run):
    result = run("report silu -o site")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == f"1 op in {Path('site/index.html')}\n"
    document = Document("site/ops/silu.html")
    assert document.count("math") >= 6
    assert sum(own.get("role") == "img" for _, own in document.tags) == 3
    for text in ("jvp proved", "triton passed", "metal passed", "Metal kernels, run in the CPU"):
        assert text in document.words
    files = generate(builtin("silu"), runtime="shared")
    for text in (files["triton_ops/silu.py"], files["metal_ops/silu.metal"]):
        assert text in document.text
    for kernel in ("def _silu_vjp(", "inline void vjp("):
        assert document.text.count(kernel) == 2
    assert_links_stay_inside("site")


def test_a_wrong_rule_shows_on_the_site_and_exits_1(run, write, without_kernels):
    write(spec("wrong", "sin(x)", "vjp: grad_x = grad_y * sin(x)"))
    write(spec("right"))
    result = run("report . -o site")
    assert (result.exit_code, result.stderr) == (1, "The check failed for wrong.\n")
    assert "A check failed for wrong." in Document("site/index.html").words
    wrong, right = (Document(f"site/ops/{name}.html").words for name in ("wrong", "right"))
    assert "vjp failed" in wrong
    assert "grad_x = grad_y * sin(x)" in wrong
    assert "does not build" in wrong
    assert "failed" not in right
    assert "from the NumPy reference and not from a kernel" in right
    assert_links_stay_inside("site")


def test_a_check_that_misses_many_sides_of_its_conditions_is_weak(run, write, without_kernels):
    write(spec("unreached", "where(x * x < -1, x, sin(x))"))
    write(spec("reached", "where(x < -1, x, sin(x))"))
    assert run("report . -o site").exit_code == 0
    weak, sound = (Document(f"site/ops/{name}.html").words for name in ("unreached", "reached"))
    assert "vjp weak" in weak
    assert "weak" not in sound
    badges = (own for _, own in Document("site/index.html").tags if own.get("class") == "badge")
    assert [own["data-status"] for own in badges] == ["passed", "weak"]


def test_a_users_text_stays_text(run, write, without_kernels):
    formula = "|\n  y = x * 2  # </pre>" + HOSTILE
    text = spec("index", extra=f"doc: '{HOSTILE} `<i>`'\nkinks: '{HOSTILE}'")
    write(text.replace("y = x * 2", formula))
    assert run("report index.yaml -o site").exit_code == 0
    for path in ("site/index.html", "site/ops/index.html"):
        document = Document(path)
        assert f"{HOSTILE} <i>" in document.text
        assert [document.count(tag) for tag in ("script", "img", "i")] == [1, 0, 0]


def test_a_bad_spec_writes_nothing(run, write):
    write(spec("bad", "x * z"))
    result = run("report relu bad.yaml -o site")
    assert result.exit_code == 2
    assert result.stderr.startswith("bad.yaml:6:")
    assert not Path("site").exists()


@pytest.mark.parametrize("flag", ["", "--force"])
def test_a_file_of_the_users_is_never_overwritten(run, flag):
    Path("site").mkdir()
    Path("site/index.html").write_text("Mine.")
    result = run(f"report less -o site {flag}")
    assert result.exit_code == 2
    assert "index.html: nuvecgen has no record" in result.stderr
    assert contents("site") == {Path("site/index.html"): b"Mine."}


def test_only_its_own_unedited_pages_are_replaced_or_removed(run, without_kernels):
    assert run("report isnan isinf less -o site").exit_code == 0
    for name in ("site/ops/mine.html", "site/ops/less.html", "site/report.css"):
        Path(name).write_text("Mine.")
    before = contents("site")
    assert run("report isnan -o site").exit_code == 2
    assert contents("site") == before

    result = run("report isnan -o site --force")
    assert f"removed: {Path('site/ops/isinf.html')}" in result.stdout
    assert {path.stem for path in Path("site/ops").iterdir()} == {"isnan", "less", "mine"}
    assert Path("site/ops/less.html").read_text() == "Mine."
    assert Path("site/report.css").read_text() != "Mine."


def test_without_a_record_identical_pages_are_adopted(run, without_kernels):
    assert run("report isnan -o site").exit_code == 0
    before = contents("site")
    Path("site/nuvecgen-record.json").unlink()
    assert (run("report isnan -o site").exit_code, contents("site")) == (0, before)


def test_a_site_and_a_build_can_share_a_folder(run, without_kernels):
    for line in ("build isnan -o out", "report isnan -o out"):
        assert run(line).exit_code == 0
    before = contents("out")
    for line in ("build isnan -o out --check", "build isnan -o out", "report isnan -o out"):
        assert run(line).exit_code == 0
    assert contents("out") == before


@pytest.mark.exhaustive
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "nuvecgen.cli", "report", "isnan", "-o", tmp_path]
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"Checking isnan" in shown


@pytest.mark.exhaustive
def test_the_whole_registry_gets_a_site(run):
    assert run("report -o site").exit_code == 0
    assert sorted(path.stem for path in Path("site/ops").iterdir()) == sorted(builtin_names())
    assert_links_stay_inside("site")
