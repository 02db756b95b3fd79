"""The page in a real browser."""

import shutil

import pandas as pd
import pytest

from downwind.report.page import write_report
from report.browser import chromium, visit
from report.fabricated import HOSTILE, fabricate

LOAD_ALL = """async () => {
    document.querySelectorAll('details').forEach(fold => fold.open = true);
    await Promise.all([...document.images].map(image => (image.loading = 'eager', image.decode())));
    return document.images.length;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def cells(table):
    """Each row's cells, without their small print."""
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild?.textContent))"
    )


def value(text):
    return float(text.replace("−", "-").removesuffix(" %"))


def test_the_page_alone_opens_with_the_runs_numbers_and_asks_for_nothing(browser, finished, tmp_path):
    page = visit(browser, shutil.copy(finished.output / "report.html", tmp_path / "alone.html").as_uri(), offline=True)
    table = page.locator("#answer table").first
    assert table.locator("tbody tr").first.bounding_box()["y"] < 800
    assert page.get_by_text("Synthetic data.").is_visible()
    r2 = pd.read_csv(finished.output / "leaderboard.csv").query("split == 'test'").set_index("station")
    changes = pd.read_csv(finished.output / "scenarios.csv").query("scenario == 'moderate-cut'").set_index("station")
    for station, _, own, raw, _, change, verdict in (rows := cells(table)):
        assert value(own) == round(r2.query("champion")["r2"][station], 2)
        assert value(raw) == round(r2.query("method == 'raw'")["r2"][station], 2)
        assert value(change) == round(changes["change_pct"][station], 1)
        assert verdict == "Use with care"  # two members of one year
    assert len(rows) == 2

    air, climate = (half.bounding_box() for half in page.locator(".half").all())
    assert air["y"] == climate["y"] and air["x"] + air["width"] < climate["x"]
    figure = page.get_by_alt_text("Test period: synthetic-suburb · PM2.5", exact=True)
    assert not figure.is_visible()
    table.get_by_role("link", name="synthetic-suburb").click()
    assert figure.is_visible()
    with page.expect_download() as saving:
        page.locator("figure").filter(has=figure).locator("a.save").click()
    assert (
        saving.value.path().read_bytes() == (finished.output / "figures" / saving.value.suggested_filename).read_bytes()
    )
    assert page.evaluate(LOAD_ALL) == len(list((finished.output / "figures").iterdir()))
    assert [url for url in page.requests if not url.startswith("data:")] == [(tmp_path / "alone.html").as_uri()]
    assert not page.troubles


@pytest.mark.parametrize("width", [360, 768])
def test_a_narrow_window_needs_no_sideways_scrolling_for_the_answer(browser, finished, width):
    page = visit(browser, (finished.output / "report.html").as_uri(), width)
    page.evaluate(LOAD_ALL)
    verdict = page.locator("#answer td.verdict").first.bounding_box()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert verdict["x"] + verdict["width"] <= width


@pytest.mark.parametrize("more", [22, pytest.param(492, marks=pytest.mark.slow)])
def test_many_stations_with_hostile_names_are_paged_sorted_and_filtered_as_text(browser, tmp_path, monkeypatch, more):
    names = [*HOSTILE, *(f"s{index}" for index in range(more))]
    if more < 100:
        monkeypatch.setattr("downwind.report.run.MOST_STATIONS", 2)
    write_report(fabricate(tmp_path, names, days=200, group=HOSTILE[0]))
    assert (tmp_path / "report.html").stat().st_size < 10e6
    page = visit(browser, (tmp_path / "report.html").as_uri())
    table = page.locator("#answer .table").first
    assert [row[0] for row in cells(table)] == names[:25]
    assert table.get_by_role("status").inner_text() == f"25 of {len(names)} rows"

    table.get_by_role("button", name="Change in cut").click()
    while (button := table.get_by_role("button", name="Show more")).is_visible():
        button.click()
    changes = [value(row[5]) for row in cells(table)]
    assert changes == sorted(changes) and len(changes) == len(names)
    table.get_by_role("searchbox").fill("zürich")
    assert [row[0] for row in cells(table)] == ["../Zürich/東京"]
    assert page.evaluate(LOAD_ALL) > 15 and page.locator("script").count() == 1 and not page.troubles
