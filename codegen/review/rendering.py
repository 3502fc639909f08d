"""Fills the site's templates. They escape every string that is not `Markup`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup

from nuvecgen.codegen.emit.text import TEMPLATES, new_environment
from nuvecgen.codegen.errors import counted
from nuvecgen.codegen.review import charts, curves
from nuvecgen.codegen.review.execution import CAVEAT
from nuvecgen.codegen.review.page import Page, standing, tally

INDEX = "index.html"
_ASSETS = ("report.css", "report.js")
PAGES = "ops/"

_FOLDER = TEMPLATES / "report"


def page_path(op: str) -> str:
    return f"{PAGES}{op}.html"


def site_texts(pages: Sequence[Page]) -> dict[str, str]:
    """Each file's text, by its path in the site."""
    pages = sorted(pages, key=lambda page: (page.is_builtin, page.group, page.name.lower()))
    groups: dict[str, list[Page]] = {}
    for page in pages:
        groups.setdefault(page.group, []).append(page)

    texts = {name: (_FOLDER / name).read_text(encoding="utf-8") for name in _ASSETS}
    texts[INDEX] = _render(
        "index.html.jinja",
        root="",
        size=counted(len(pages), "op"),
        groups=groups,
        failed=[page for page in pages if page.checked.has_failed],
        counts=tally(finding for page in pages for finding in page.checked.findings),
    )
    for before, page, after in zip([None, *pages], pages, [*pages[1:], None], strict=False):
        texts[page_path(page.name)] = _render(
            "op.html.jinja", root="../", page=page, before=before, after=after
        )
    return texts


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = new_environment(_FOLDER, autoescape=True)
    environment.filters |= {"prose": _prose, "href": page_path, "standing": standing}
    environment.globals |= {"canvas": charts, "sampling": curves, "byte_caveat": CAVEAT}
    return environment


def _prose(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    parts = re.split(r"`([^`]+)`", text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if at % 2 else part for at, part in enumerate(parts))
