"""The pages in a real browser, opened as files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from foreframe.reports import pages
from foreframe.runs.folder import Config

HOSTILE = "<img src=x onerror=alert(1)> & 雨 #{{7*7}}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
READ_BACK = "--allow-file-access-from-files"  # Only the tests read pixels back from a canvas.
PIXELS = "tiles => tiles.map(c => Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data))"


@pytest.fixture
def visit():
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    trouble = []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser, args=[*QUIET, READ_BACK]).new_page(offline=True)
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what: trouble.append(what))

        def go(path):
            page.goto(path.absolute().as_uri())
            page.wait_for_function(
                "document.querySelector('#samples canvas').getContext('2d').getImageData(0, 0, 1, 1).data[3]"
            )
            return page

        yield go
    assert not trouble


def test_a_copied_run_plays_every_step_and_its_name_stays_text(visit, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / HOSTILE)
    pages.write_page(run, Config.read(run))
    run = run.rename(tmp_path / "moved")

    page = visit(run / "index.html")
    page.locator("#samples .training").fill("0")
    page.wait_for_function(
        "document.querySelector('#samples canvas').getContext('2d').getImageData(0, 0, 1, 1).data[3]"
    )
    page.locator("#samples .frame").fill("3")

    drawn = np.array(page.locator("#samples td canvas").evaluate_all(PIXELS)).reshape(-1, 16, 4)[..., :3]
    np.testing.assert_array_equal(drawn, np.asarray(Image.open(run / "review" / "step-00000002.png"))[:, 48:])
    assert page.locator("h1").inner_text() == HOSTILE
    text = page.locator("body").inner_text()
    shown = (
        "future +2",
        "step 2,",
        "smoothed target",
        "spread",
        "worst:",
        "optical flow",
        "Learning rate",
        "--kernel=",
    )
    assert [words for words in shown if words not in text] == []


def test_compare_shows_the_same_clips_and_the_settings_that_differ(cli, visit, trained):
    other = shutil.copytree(trained, Path(HOSTILE))
    (other / "config.json").write_text(
        (other / "config.json").read_text().replace('"reg_penalty": 1.0', '"reg_penalty": 2.0')
    )

    cli("compare", trained, other, "--max_clips=3", "--output=both.html")
    page = visit(Path("both.html"))
    page.locator("#samples .frame").fill("3")

    assert page.locator("#samples th").all_inner_texts() == ["", "truth", "digits", HOSTILE]
    truth, first, second = page.locator("#samples td canvas").evaluate_all(PIXELS)[:3]
    assert truth != first == second
    assert page.locator("table").last.locator("td").all_inner_texts() == ["--reg_penalty", "1.0", "2.0"]
