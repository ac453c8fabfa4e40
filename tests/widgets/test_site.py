"""The site: a strict build, and every page of it in a browser."""

import functools
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from browser import watched_page
from tinygrad_edu.course.copies import shipped_chapters
from viewing import expect_position, position, press

ROOT = Path(__file__).parents[2]
pytest.importorskip("mkdocs", reason="MkDocs is not installed")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    environment = {"RUN_CHAPTERS": "00_*", **os.environ, "REPOSITORY": "https://example.org/course"}
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def page(built, browser):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=built)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}/"
        page = watched_page(browser, origin, base_url=origin)
        yield page
        page.close()
        server.shutdown()


@pytest.mark.parametrize("of_source", [False, True])
def test_every_page_opens_with_no_complaint(built, page, of_source):
    paths = [path.relative_to(built).as_posix() for path in built.rglob("*.html")]
    assert {f"chapters/{chapter.stem}/index.html" for chapter in shipped_chapters()} < set(paths)
    index = json.loads((built / "search/search_index.json").read_bytes())
    page.route("**/search_index.json", lambda route: route.fulfill(json={**index, "docs": []}))  # It takes a second.
    for path in (path for path in paths if path.startswith("source/") == of_source):
        page.goto(path)
        assert not page.complaints, path
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), path
        assert not page.locator(".arithmatex").count(), path


def test_the_three_explorers_work_with_no_kernel(page):
    page.goto("chapters/00_three_views/")
    frames = page.locator("iframe").all()
    assert len(frames) >= 3
    for frame in frames:
        frame.scroll_into_view_if_needed()
        view = frame.content_frame.locator(".te")
        before = position(view)
        press(view, "Step")
        expect_position(view, before + 1)
    assert not page.complaints


def test_search_finds_a_chapter(page):
    page.goto("")
    page.get_by_placeholder("Search").press_sequentially("roofline")
    page.locator(".md-search-result a[href*='13_the_roofline']").first.wait_for()
    assert not page.complaints


def test_a_link_into_the_source_lands_on_the_definition(page):
    page.goto("tour/")
    page.get_by_role("link", name="Function.apply").click()
    assert "def apply(cls" in page.locator(":target").inner_text()


def test_a_link_to_what_is_gone_is_a_warning(monkeypatch, caplog):
    monkeypatch.syspath_prepend(ROOT / "tools/website")
    from links import Links

    text = "[`Function.gone`](../tinygrad_edu/autograd/function.py) and [this](../tinygrad_edu/gone.py)"
    Links({}).rewrite(text, ROOT / "docs/tour.md", "tour.md")
    assert "Function.gone" in caplog.text and "gone.py" in caplog.text


@pytest.mark.slow
def test_the_reference_has_docstrings_and_the_downloads_know_the_repository(built):
    reference = (built / "reference/te/index.html").read_text(encoding="utf-8")
    assert "break_when" in reference and "Makes a function" in reference
    assert "https://example.org/course" in (built / "chapters" / shipped_chapters()[0].name).read_text(encoding="utf-8")
