"""The demo, and its reports in a real browser with the network off."""

import json
import shutil
from contextlib import contextmanager

import pytest
from helpers import cli

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    done = cli("demo", "--patients", 1500, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout
    return folder / "phenoweave-demo"


def test_both_papers_grids_run_from_raw_records_and_notes(demo):
    first, second = (json.loads((demo / name / "results.json").read_text()) for name in ("mortality", "cough"))
    grid = first["prediction"]["grid"]
    assert [sum(row["views"].startswith(n) for row in grid) for n in "123"] == [8, 6, 6]
    assert first["data"]["graph"]
    rows = second["subtypes"]["grid"]["rows"]
    assert {row["k"] for row in rows} == {2, 5, 9, 13, 17, 21}
    assert (len({row["method"] for row in rows}), len({row["alpha"] for row in rows} - {None})) == (7, 11)
    assert second["subtypes"]["case_control"]
    assert second["subtypes"]["survival"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-component-update"]
        )


@contextmanager
def opened(browser, page, width):
    """A tab whose charts are drawn, and which must end with no error and no request."""
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}) as context:
        tab, faults = context.new_page(), []
        tab.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        tab.on("pageerror", faults.append)
        tab.on(
            "request",
            lambda request: None if request.url.startswith(("file:", "data:")) else faults.append(request.url),
        )
        tab.goto(page.as_uri())
        tab.wait_for_function(
            "() => [...document.querySelectorAll('.chart')].every(chart => chart.querySelector('.trace, .hm'))"
        )
        yield tab
        assert faults == []


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("page", ["mortality/report.html", "cough/report.html", "cough/private/explorer.html"])
def test_pages_draw_offline_and_fit(browser, demo, page, width):
    with opened(browser, demo / page, width) as tab:
        assert tab.locator(".chart").count() >= (1 if "explorer" in page else 8)
        tab.evaluate("() => document.querySelectorAll('details').forEach(one => one.open = true)")
        assert tab.evaluate("() => document.documentElement.scrollWidth") <= width
        spilling = """() => [...document.querySelectorAll('.chart text')].filter(text => {
            const own = text.getBoundingClientRect(), frame = text.closest('.chart').getBoundingClientRect();
            return own.width && (own.left < frame.left - 2 || own.right > frame.right + 2);
        }).map(text => text.textContent)"""
        assert tab.evaluate(spilling) == []
        if "report" in page:
            with tab.expect_download() as download:
                tab.locator("a[download='table-1.csv']").click()
            assert "Sex: female" in download.value.path().read_text("utf-8-sig")


@pytest.mark.parametrize("page", ["mortality/report.html", "cough/report.html"])
def test_charts_fill_their_frames_on_paper_and_after_it(browser, demo, page):
    fitting = """() => [...document.querySelectorAll('.chart')].every(chart => {
        const own = chart.querySelector('.main-svg').getBoundingClientRect(), frame = chart.getBoundingClientRect();
        return own.height > 50 && Math.abs(own.width - frame.width) < 2 && Math.abs(own.height - frame.height) < 2;
    })"""
    with opened(browser, demo / page, 800) as tab:
        for event, media in (("beforeprint", "print"), ("afterprint", "screen")):
            tab.emulate_media(media="screen")
            tab.evaluate("name => dispatchEvent(new Event(name))", event)
            tab.emulate_media(media=media)
            assert tab.evaluate(fitting), media
