"""The page that every package's report is written through."""

import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from oncoverse.core.errors import InputError
from oncoverse.core.report import Report, add_warnings

MARKUP = '</title><script>document.title="ran"</script><b id="ours" title="{{ 7 * 7 }}">&amp;'


def line():
    ax = plt.subplots(figsize=(9, 1))[1]
    ax.plot([0, 1])
    return ax


def refuse():
    plt.figure()
    raise InputError(MARKUP)


@pytest.fixture
def report(tmp_path):
    return Report("core", tmp_path / "report.html", "Title")


def written(report):
    report.write()
    return report.path.read_text("utf-8")


@pytest.fixture
def marked_up(tmp_path):
    """A page with markup wherever a user's text can go."""
    report = Report("core", tmp_path / "report.html", MARKUP)
    report.findings.append(MARKUP)
    report.methods.append(MARKUP + "x" * 200)
    report.caution(True, MARKUP)
    section = report.section(MARKUP)
    section.text(MARKUP)
    section.chosen({MARKUP: MARKUP})
    section.table(MARKUP, pd.DataFrame({f"{MARKUP}{n}": [MARKUP] for n in range(9)}))
    section.figure(MARKUP, line)
    section.figure(MARKUP, refuse)
    return report


def test_users_text_is_escaped(marked_up):
    page = written(marked_up)
    assert not re.search("<script|<b ", page)
    assert page.count("{{ 7 * 7 }}") == page.count("&lt;script&gt;") > 30
    add_warnings(marked_up.path, [MARKUP])
    assert marked_up.path.read_text("utf-8").count("&lt;script&gt;") == page.count("&lt;script&gt;") + 1


def test_in_a_browser_it_asks_for_nothing_and_fits_a_phone(marked_up):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    marked_up.write()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        page, requests, messages = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("request", lambda request: request.url.startswith("data:") or requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(marked_up.path.as_uri())
        assert page.title() == page.inner_text("h1") == page.get_attribute("img", "alt") == MARKUP
        assert page.locator("script, #ours").count() == 0
        assert page.evaluate("document.images[0].naturalWidth") > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
    assert requests == [marked_up.path.as_uri()]
    assert not messages


def test_pyplot_is_left_as_it_was(report):
    first, second = plt.figure(), plt.figure()
    plt.figure(first)
    with plt.rc_context({"text.usetex": True, "savefig.format": "pdf"}), plt.ion():
        before = dict(plt.rcParams), plt.get_fignums(), plt.get_backend()
        section = report.section("Figures")
        section.figure("Drawn", line)
        section.figure("Refused", refuse)
        assert (dict(plt.rcParams), plt.get_fignums(), plt.get_backend()) == before
        assert plt.gcf() is first
    plt.close(first)
    plt.close(second)
    assert [kind for kind, _ in section.parts] == ["picture", "note"]


def test_a_long_table_is_cut_and_counted(report):
    report.section("Table").table("Wide", pd.DataFrame(np.zeros((100_000, 20))))
    page = written(report)
    assert "The first 30 of 100,000 rows and 16 of 20 columns." in page
    assert page.count("<td") == 30 * 16


def test_values_are_written_for_reading_and_paths_lose_their_folders(report, tmp_path):
    values = {"/home/a user/sets.gmt": "sets.gmt", r"C:\Users\me\m.npz": "m.npz", tmp_path / "a.tsv": "a.tsv"}
    values |= {
        "T/NK": "T/NK",
        "../me/b.gmt": "b.gmt",
        0.9996: "1.00",
        1.0: "1",
        1234567: "1,234,567",
        3e-20: "3.00e-20",
        np.inf: "inf",
    }
    section = report.section("Values")
    section.chosen(dict(enumerate(values)))
    assert list(section.settings.values()) == list(values.values())


def test_only_what_was_cited_is_listed(report):
    assert "doi:" not in written(report)
    assert report.cite("tirosh") == report.cite("tirosh") == "Tirosh et al. 2016"
    assert re.findall(r"doi:([^<]+)", written(report)) == ["10.1126/science.aad0501"]


def test_a_failed_write_keeps_the_old_report(report, monkeypatch):
    old = written(report)
    report.findings.append("New")

    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        report.write()
    assert [file.read_text("utf-8") for file in report.path.parent.iterdir()] == [old]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cells.h5ad", "ends in .html"),
        ("folder.html", "must be a file"),
        ("no/report.html", "does not exist"),
    ],
)
def test_a_path_that_is_a_slip_is_refused(tmp_path, name, message):
    (tmp_path / "folder.html").mkdir()
    with pytest.raises(InputError, match=message):
        Report("core", tmp_path / name, "Title")
