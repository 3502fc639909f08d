"""The guides work as they are written: their files are saved, and their commands run in order."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from stages import stages

from nuvecgen.cli import main

ROOT = Path(__file__).parents[1]
GENERATED = ROOT / "docs/ops.md"
PAGES = sorted({*ROOT.glob("docs/**/*.md")} - {GENERATED})


def run(words):
    if words[0] == "python":
        return subprocess.check_output([sys.executable, *words[1:]], text=True)
    assert words[0] == "nuvecgen"
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.triton
@pytest.mark.parametrize("page", ["tutorial", "guides/recurrences", "guides/native"])
def test_a_guide(page, tmp_path, monkeypatch):
    """A block that starts with a file's name is that file, and a text block is output."""
    monkeypatch.chdir(tmp_path)
    text, outputs = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"), []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            outputs += [run(shlex.split(line, comments=True)) for line in block.splitlines()]
        elif language == "text":
            assert block.strip() in outputs[-1]
        elif language != "json":
            path = Path(re.match(r"# (\S+)\n", block)[1])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, encoding="utf-8")
    assert outputs


def test_the_vendoring_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/reference/cli.md").read_text(encoding="utf-8")
    for line in re.findall(r"(?m)^nuvecgen vendor .*", text):
        run(shlex.split(line, comments=True))
    assert [path.stem for path in Path("my_model/kernels/derivatives").iterdir()] == ["rms_norm"]


def test_the_architecture_page_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    spec, *outputs = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    Path("energy.yaml").write_text(spec, encoding="utf-8")
    run(["nuvecgen", "build", "energy.yaml"])
    files = (path.read_text(encoding="utf-8") for path in Path("generated").glob("*/energy.*"))
    made = "\n".join([stages(Path("energy.yaml")), *files])
    assert len(outputs) == 7
    assert [block for block in outputs if block not in made] == []


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *PAGES, GENERATED], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", prose(page))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    assert not [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_pages_that_the_source_names_exist():
    folders = ("benchmarks", "codegen", "examples", "ops", "templates", "tests")
    files = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    assert not [
        f"{path.name}: {page}"
        for path in files
        if path.suffix in (".py", ".yaml", ".jinja", ".json")
        for page in re.findall(r"docs/[\w/]+\.md", path.read_text(encoding="utf-8"))
        if not (ROOT / page).exists()
    ]


def test_the_manual_is_short_and_the_readme_lists_it():
    readme = ROOT / "README.md"
    assert len(PAGES) <= 15
    words = sum(len(page.read_text(encoding="utf-8").split()) for page in (readme, *PAGES))
    assert words <= 20_000
    assert {page.resolve() for page in PAGES} <= {target for target, _ in links(readme)}
