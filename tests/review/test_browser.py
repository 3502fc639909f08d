"""The site in Chromium, opened from file:// as a user would."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen.project.checking import Checked
from nuvecgen.codegen.spec.library import builtin_names

pytestmark = pytest.mark.exhaustive

OPS = ("gelu", "gelu_tanh", "cross_entropy", "less")
PAGES = ("index", *(f"ops/{name}" for name in (*OPS, "wrong")))
WRONG = """\
op: wrong
doc: <img src=x onerror="document.title='run'"> and averyveryveryveryveryveryveryveryverylongword
inputs:
  x: T[...]
outputs:
  y: T[...]
forward: y = sin(x)
vjp: grad_x = grad_y * sin(x)
"""
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    (folder / "wrong.yaml").write_text(WRONG)
    arguments = ["report", *OPS, str(folder / "wrong.yaml"), "-o", str(folder / "site")]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 1
    return folder / "site"


@pytest.fixture(scope="module")
def browser():
    # Imported late, since `make gpu` collects these tests on a machine without it.
    from selenium import webdriver

    chromium, driver = map(shutil.which, ("chromium", "chromedriver"))
    assert driver, "These tests need chromedriver on PATH. `make test-all` installs it."
    options = webdriver.ChromeOptions()
    options.binary_location = chromium or ""
    for flag in (*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def visit(browser, request):
    def visit(page, width=1280, scheme="light", folder=None):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        folder = folder or request.getfixturevalue("site")
        browser.get((folder / f"{page}.html").as_uri())

    return visit


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def press(browser, *keys):
    """A key in capitals is a named one, and any other is text to type."""
    from selenium.webdriver import ActionChains, Keys

    ActionChains(browser).send_keys(
        *(getattr(Keys, k) if k.isupper() else k for k in keys)
    ).perform()


def assert_arrives(browser, ending):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(browser, 20).until(lambda _: browser.current_url.endswith(ending))


def listed(browser):
    return [name.text for name in find(browser, ".ops .name b") if name.is_displayed()]


def test_no_request_leaves_the_folder_and_nothing_fails(browser, visit, site):
    visit("index")
    for log in ("performance", "browser"):
        browser.get_log(log)
    for page in PAGES:
        visit(page)
        assert browser.title.endswith("nuvecgen review")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
    urls = {event["params"]["request"]["url"] for event in sent} - {"data:,"}
    files = ("report.css", "report.js", *(f"{page}.html" for page in PAGES))
    assert urls == {(site / name).as_uri() for name in files}
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(
    ("query", "found", "message"),
    [
        ("GeLu", ["gelu", "gelu_tanh"], "2 of 5"),
        ("class loss", ["cross_entropy"], "1 of 5"),
        ("failed", ["wrong"], "1 of 5"),
        ("sin(x)", ["wrong"], "1 of 5"),
        ("grad_logits", ["cross_entropy"], "1 of 5"),
        ("[zebra", [], "No op matches"),
    ],
)
def test_search(browser, visit, query, found, message):
    visit("index")
    assert len(listed(browser)) == 5
    press(browser, "/", query)
    assert (listed(browser), find(browser, "output")[0].text) == (found, message)
    assert sum(group.is_displayed() for group in find(browser, ".group")) == bool(found)
    press(browser, "ESCAPE")
    assert len(listed(browser)) == 5


def test_the_keyboard_reaches_an_op(browser, visit):
    visit("index")
    press(browser, "/", "gelu", "ENTER")
    assert_arrives(browser, "/gelu.html")
    visit("index")
    press(browser, "/", "gelu", "ARROW_DOWN", "ARROW_DOWN", "ENTER")
    assert_arrives(browser, "/gelu_tanh.html")


@pytest.mark.parametrize("way", ["history", "link"])
def test_a_search_outlasts_a_visit_to_an_op(browser, visit, way):
    visit("index")
    press(browser, "/", "gelu", "ENTER")
    assert_arrives(browser, "/gelu.html")
    browser.back() if way == "history" else find(browser, "a.home")[0].click()
    assert_arrives(browser, "/index.html?q=gelu")
    browser.refresh()
    assert listed(browser) == ["gelu", "gelu_tanh"]


def test_a_line_of_the_vjp_opens_its_kernel(browser, visit):
    visit("ops/cross_entropy")
    find(browser, "#formulas .entry:nth-of-type(2) .result .kernels a")[0].click()
    listing = find(browser, ":target .code")[0]
    assert "def _cross_entropy_vjp" in listing.text
    assert (
        0 < browser.execute_script("return arguments[0].getBoundingClientRect().top", listing) < 800
    )


def test_the_keyboard_opens_every_listing(browser, visit):
    visit("ops/less")
    pairs = find(browser, ".pair")
    for _ in range(60):
        press(browser, "TAB")
        if browser.execute_script("return document.activeElement.matches('.pair:not([open]) *')"):
            press(browser, "ENTER")
    assert len(find(browser, ".pair[open]")) == len(pairs) > 1


def test_formulas_are_typeset_and_plots_are_drawn(browser, visit):
    visit("ops/cross_entropy")
    above, below = (part.rect for part in find(browser, "mfrac > *")[:2])
    assert above["y"] + above["height"] <= below["y"] + 1
    visit("ops/gelu")
    marks = find(browser, ".chart .line, .chart .dots")
    assert len(marks) == 4
    assert all(mark.rect["width"] > 200 and mark.rect["height"] > 20 for mark in marks)


def test_targets_stand_side_by_side_until_the_screen_is_narrow(browser, visit):
    visit("ops/gelu")
    triton, metal = (one.rect for one in find(browser, ".pair[open] .listing"))
    assert triton["y"] == metal["y"]
    assert triton["x"] + triton["width"] < metal["x"]
    assert len({s.value_of_css_property("color") for s in find(browser, ".pair[open] span")}) > 2
    visit("ops/gelu", width=360)
    triton, metal = (one.rect for one in find(browser, ".pair[open] .listing"))
    assert triton["y"] + triton["height"] < metal["y"]


@pytest.mark.parametrize("width", [320, 768, 1280, 1920])
def test_no_page_scrolls_sideways(browser, visit, width):
    for page in PAGES:
        visit(page, width)
        browser.execute_script("for (const d of document.querySelectorAll('details')) d.open = 1")
        overflow = "const e = document.documentElement; return e.scrollWidth - e.clientWidth"
        assert browser.execute_script(overflow) == 0, page


# After two frames, the page has seen which boxes overflow.
CLIPPED = """
for (const details of document.querySelectorAll("details")) details.open = true;
const hint = (box) => {
  const place = box.parentElement.querySelector("h4 span") ?? box.parentElement;
  return getComputedStyle(place, "::after").content.includes("scroll");
};
const isClipped = (box) => {
  const style = getComputedStyle(box);
  const isWide = box.scrollWidth > box.clientWidth + 1;
  const isTall = box.scrollHeight > box.clientHeight + 1;
  if (box === document.documentElement) return isWide;
  if (style.overflowX === "visible" || box instanceof SVGElement) return false;
  const hasBar = box.offsetHeight - box.clientHeight > 4;
  const canScroll = hasBar && hint(box);
  return (isWide && !canScroll) || (isTall && style.overflowY !== "auto");
};
requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](
  [...document.querySelectorAll("html, main *:not(.code *)")]
    .filter(isClipped)
    .map((box) => `${box.tagName}.${box.className}: ${box.textContent.trim().slice(0, 80)}`)
)));
"""
LISTINGS = """
return [...document.querySelectorAll("#launches th a")].map((link) => [
  link.textContent,
  document.getElementById(link.hash.slice(1)).querySelectorAll(".code").length,
]);
"""


@pytest.mark.parametrize("name", builtin_names())
def test_each_launch_has_both_listings_and_nothing_is_clipped(
    name, browser, visit, run, tmp_path, monkeypatch
):
    """The checks take most of a report's time, and test_report.py runs them on every op."""
    checked = Checked(name, ())
    monkeypatch.setattr("nuvecgen.codegen.review.page.check_spec", lambda *_, **__: checked)
    assert run(f"report {name} -o site").exit_code == 0
    for width in (390, 1000):
        visit(f"ops/{name}", width, folder=tmp_path / "site")
        assert browser.execute_async_script(CLIPPED) == [], width
    launches = browser.execute_script(LISTINGS)
    assert launches
    assert [launch for launch, count in launches if count != 2] == []
    # A VJP that is zero, as that of `floor`, has lines and launches nothing.
    has_kernels = browser.find_elements("xpath", "//*[@id='launches']//article[.//h3='VJP']//th/a")
    links = find(browser, "#formulas .entry:nth-of-type(2) .result .kernels a")
    assert bool(links) == bool(has_kernels)


def luminance(colour):
    channels = [float(part) / 255 for part in colour.partition("(")[2][:-1].split(",")[:3]]
    linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(c * weight for c, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(browser, visit, scheme):
    visit("ops/gelu", scheme=scheme)
    paper = luminance(find(browser, "body")[0].value_of_css_property("background-color"))
    assert (paper > 0.5) == (scheme == "light")
    colours = "return [...document.querySelectorAll('main *')].map(e => getComputedStyle(e).color)"
    for ink in map(luminance, set(browser.execute_script(colours))):
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5
