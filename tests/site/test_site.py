"""The built book in a real browser, at the width of a phone. `make site` builds it first."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest

browsers = pytest.importorskip("playwright.sync_api")
SITE = Path(__file__).parents[2] / "_build/html"
WIDTH = 390
SURVEY = """() => ({
    links: [...document.querySelectorAll("a[href], img[src]")].map((e) => e.href || e.src),
    ids: [...document.querySelectorAll("[id]")].map((e) => e.id),
    width: document.documentElement.scrollWidth,
    unlinked: document.querySelectorAll("article img:not(a img, .browser img)").length,
    text: document.querySelector("article").innerText,
    cells: [...document.querySelectorAll("td")].map((e) => e.innerText.toLowerCase()),
    unrendered: document.querySelectorAll("mjx-merror").length,
})"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def page():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chrome"))), None)
    assert program, "these tests need Chromium or Chrome on the path"
    assert SITE.is_dir(), "run make book first"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=SITE))
    Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    with server, browsers.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(base_url=address, viewport={"width": WIDTH, "height": 800})
        # The book must work with no network. A blocked request is an error in the console.
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        yield page
        server.shutdown()


@pytest.fixture(scope="module")
def pages(page):
    """What the browser found on each page, by its path."""
    found, errors = {}, []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    for file in sorted([*SITE.glob("book/*.html"), *SITE.glob("notebooks/*.html")]):
        path = f"/{file.relative_to(SITE)}"
        page.goto(path)
        page.evaluate("window.MathJax?.startup?.promise.then(() => true)")
        found[path] = page.evaluate(SURVEY) | {"errors": errors.copy()}
        errors.clear()
    assert len(found) > 30
    return found


def test_every_internal_link_and_anchor_exists(pages):
    broken = set()
    for source, own in pages.items():
        for link in (urlsplit(link) for link in own["links"] if "//127.0.0.1" in link[:20]):
            path, anchor = unquote(link.path), unquote(link.fragment)
            if not (SITE / path[1:]).is_file() or (anchor and anchor not in pages[path]["ids"]):
                broken.add((source, path, anchor))
    assert not broken


def test_no_page_has_an_error_in_the_console_or_in_a_formula(pages):
    assert not {path: own["errors"] for path, own in pages.items() if own["errors"]}
    assert not [path for path, own in pages.items() if own["unrendered"]]


def test_no_page_is_wider_than_a_phone(pages):
    assert not {path: own["width"] for path, own in pages.items() if own["width"] > WIDTH}


def test_no_page_shows_a_placeholder(pages):
    assert not [
        path for path, own in pages.items() if "{glue" in own["text"] or "nan" in own["cells"]
    ]


def test_a_figure_opens_at_full_size(page, pages):
    assert not [path for path, own in pages.items() if own["unlinked"]]
    page.goto("notebooks/simr-no-cases.html")
    page.locator("article figure img").first.click()
    page.wait_for_url("**/*.png")
    assert page.evaluate("document.images[0].naturalWidth") > 2 * WIDTH


def test_a_wide_table_keeps_its_first_column_in_view(page):
    page.goto("notebooks/re1000.html")
    table = page.locator(".text_html", has_text="from one frame")
    assert table.evaluate("(e) => (e.scrollLeft = 1000, e.scrollLeft)") > 50
    assert table.locator("tbody th").first.bounding_box()["x"] >= table.bounding_box()["x"] - 1


def test_the_slider_shows_one_field_at_a_time(page):
    page.goto("notebooks/browse.html")
    box = page.locator(".browser").first
    before = box.locator(".sample:visible").inner_text()
    box.get_by_role("slider").press("ArrowRight")
    assert box.locator(".sample:visible").count() == 1
    assert box.locator(".sample:visible").inner_text() != before


@pytest.mark.parametrize("name", ["assimilation-results", "re1000"])
def test_the_animation_plays_pauses_and_steps(page, name):
    page.goto(f"notebooks/{name}.html")
    slider = page.get_by_role("slider", name="time")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("document.querySelector('.browser input').value > 1")
    page.get_by_role("button", name="Pause").click()
    stopped = int(slider.input_value())
    page.wait_for_timeout(500)
    slider.press("ArrowLeft")
    assert page.locator(".browser .sample").nth(stopped - 1).is_visible()


def test_search_finds_a_chapter(page):
    page.goto("search.html?q=gappy")
    page.locator("#search-results a", has_text="The sensors that people really have").first.click()
    page.wait_for_url("**/real-sensors.html*")
