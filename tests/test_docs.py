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


def run(words):
    if words[0] == "python":
        return subprocess.check_output([sys.executable, *words[1:]], text=True)
    assert words[0] == "nuvecgen"
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.triton
@pytest.mark.parametrize("page", ["tutorial", "state", "vendoring", "native"])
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


def test_the_architecture_page_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    spec, *outputs = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    Path("energy.yaml").write_text(spec, encoding="utf-8")
    run(["nuvecgen", "build", "energy.yaml"])
    files = (path.read_text(encoding="utf-8") for path in Path("generated").glob("*/energy.*"))
    made = "\n".join([stages(Path("energy.yaml")), *files])
    assert len(outputs) == 8
    assert [block for block in outputs if block not in made] == []


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
