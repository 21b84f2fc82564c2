"""The web calculator, in real Chromium. Every server here is this file's own, on loopback."""

import asyncio
import gzip
import http.client
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from oncoverse import survival
from oncoverse.core.errors import InputError
from oncoverse.survival import _app
from oncoverse.survival._model import Model
from oncoverse.survival._nomogram._axes import as_percent

pytest.importorskip("shiny", reason="needs the extra `web`")
playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
expect.set_options(timeout=15_000)

LIMIT_MB = 0.3
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def cohorts():
    return survival.datasets.simulated_cohorts((120, 100, 12), n_genes=150)


@pytest.fixture(scope="module")
def model(cohorts):
    return survival.tl.fit({name: cohorts[name] for name in "AB"})


@pytest.fixture(scope="module")
def nomogram(cohorts, model):
    return survival.tl.nomogram({name: cohorts[name] for name in "AB"}, model, ["age", "stage"])


@pytest.fixture(scope="module")
def genes(cohorts):
    return cohorts["C"].to_df()


@pytest.fixture(scope="module")
def clinical(cohorts):
    return cohorts["C"].obs[["age", "stage"]].astype({"stage": str})


@pytest.fixture(scope="module")
def expected(cohorts, model, nomogram):
    adata = cohorts["C"].copy()
    survival.tl.predict(adata, model)
    return adata.obs.filter(like="risk_").join(nomogram.predict(adata))


@pytest.fixture(scope="module")
def server(model, nomogram, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    model.save(folder / "model")
    nomogram.save(folder / "nomogram")
    with _app.serve(
        folder / "model", nomogram=folder / "nomogram", max_upload_mb=LIMIT_MB, block=False
    ) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=path, args=QUIET) as opened,
    ):
        yield opened.new_context()


@pytest.fixture
def visit(browser, server):
    """Open the calculator in a new session, whose page must throw no error and ask no other host."""
    idle, heard, faults = list(browser.pages), [], []  # A new tab takes seconds, so the tests share theirs.

    def open_page(url=server.url, width=1280):
        page = idle.pop(0) if idle else browser.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        for event, listener in {
            "pageerror": lambda error: faults.append(error),
            "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
            "request": lambda request: request.url.startswith((url, "data:")) or faults.append(request.url),
        }.items():
            page.on(event, listener)
            heard.append((page, event, listener))
        page.goto(url)
        expect(page.locator(".welcome")).to_be_visible()
        return page

    yield open_page
    for page, event, listener in heard:
        page.remove_listener(event, listener)
    assert not faults


def upload(page, content, kind="expression"):
    content = content.to_csv() if isinstance(content, pd.DataFrame) else content
    content = content.encode() if isinstance(content, str) else content
    page.locator(f"#{kind}").set_input_files({"name": "mine.csv", "mimeType": "text/csv", "buffer": content})


def download(page, link="#download"):
    expect(page.locator(link)).to_have_attribute("href", re.compile("session"))
    with page.expect_download() as started:
        page.locator(link).click()
    return pd.read_csv(started.value.path(), index_col=0)


def shows(page, row):
    """Wait until the headline figures are this patient's."""
    chances = [as_percent(row[f"survival_{year}y"]) for year in (1, 3, 5) if f"survival_{year}y" in row]
    figures = [row.risk_group.capitalize(), f"{row.risk_score:.2f}", *chances]
    expect(page.locator(".figures strong")).to_contain_text(figures)


def enter(page, tab, **fields):
    page.get_by_role("tab", name=tab).click()
    page.get_by_label("age (").fill(str(fields["age"]))
    page.get_by_label("stage").select_option(fields["stage"])


def test_uploaded_patients_get_the_numbers_of_the_library(
    visit, model, genes, clinical, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    figures, page = plt.get_fignums(), visit()
    low, high = model.c_index_interval
    expect(page.locator("header")).to_contain_text(f"{model.c_index:.2f} (95% CI {low:.2f} to {high:.2f})")
    expect(page.locator("header")).to_contain_text(
        re.compile("220 patients.*not a clinical device", re.DOTALL)
    )
    upload(page, gzip.compress(genes.T.to_csv(sep="\t").encode()))
    expect(page.locator("#notes")).to_contain_text("'age' is not given")
    upload(page, clinical[::-1], "clinical")
    expect(page.locator("#overview")).not_to_contain_text("not given")
    page.locator("#patient").select_option(label="C7")
    shows(page, expected.loc["C7"])
    parts = model.explain(genes, "C7")
    expect(page.locator(".pair td").first).to_have_text(parts.feature[parts.feature != "(constant)"].iloc[0])
    page.wait_for_function("() => [...document.images].filter((image) => image.naturalWidth).length === 2")
    found = download(page)[expected.columns]
    pd.testing.assert_frame_equal(
        found, expected.astype({"risk_group": str}), check_names=False, check_index_type=False
    )
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert plt.get_fignums() == figures


def test_the_templates_can_be_filled_in(visit, genes, clinical, expected):
    page = visit()
    blank, names = download(page, "#expression_template"), ["patient_1", "patient_2"]
    blank[names] = genes[blank.index][:2].T.to_numpy()
    upload(page, blank)
    blank = download(page, "#clinical_template")
    upload(page, clinical[blank.columns][:2].set_axis(blank.index), "clinical")
    shows(page, expected.iloc[0])


def test_one_patient_can_be_entered_on_a_phone(visit, genes, clinical, expected, nomogram):
    page = visit(width=375)
    enter(page, "One patient", **clinical.loc["C3"])
    page.get_by_label("Gene values").fill(genes.loc["C3"].to_csv(sep="\t"))
    shows(page, expected.loc["C3"])
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_label("Gene values").fill("SIM1 7.5\nSIM2 high")
    expect(page.locator("#problem")).to_contain_text("SIM2 high")
    enter(page, "Known score", age=50, stage="III")
    page.get_by_label("Risk score").fill("-0.4")
    patient = {"risk_score": -0.4, "age": 50, "stage": "III"}
    shows(page, nomogram.predict(patient).assign(risk_group="low", **patient).iloc[0])
    page.get_by_label("age (").fill("630")
    expect(page.locator("#notes")).to_contain_text("extrapolated")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".welcome")).to_be_visible()


def test_bad_uploads_get_a_message_and_leave_the_page_usable(visit, genes, clinical, expected):
    good, random = genes.join(clinical), np.random.default_rng(0)
    with_text = good.astype({"SIM5": object})
    with_text.loc["C2", "SIM5"] = "high"
    crowd = pd.DataFrame(7, [f"P{n}" for n in range(5001)], ["SIM1", "SIM2", "SIM3"])
    uploads = [
        (b"", "is empty"),
        (gzip.compress(b"1,2\n" * 2_000_000), "limit of 0.3 MB"),
        (random.bytes(5000), "not a text table"),
        (genes.rename(columns=lambda gene: gene.replace("SIM", "GENE")), "holds the genes"),
        ("Dear colleague, here are the data.", "expression file"),
        (b"1,2\n" * 2_000_000, "limit of 0.3 MB"),
        (gzip.compress(good.to_csv().encode())[:500], "damaged"),
        (crowd, "limit is 5,000"),
        ("," * 2000 + "\na,1" * 2000, "300,000 cells"),
        (with_text, "high"),
        (good.assign(stage="IV"), "IV"),
        (good.assign(age="old"), "'old'"),
    ]
    upload(page := visit(), good)
    shows(page, expected.iloc[0])
    for content, message in uploads:
        assert message not in page.inner_text("#overview")
        upload(page, content)
        expect(page.locator("#problem")).to_contain_text(message)
        expect(page.locator(".figures, img, #download, #table table")).to_have_count(0)
        assert not re.search(rf"Traceback|Error|{re.escape(tempfile.gettempdir())}", page.inner_text("main"))
    upload(page, clinical.rename(lambda name: f"other {name}"), "clinical")
    upload(page, good)
    expect(page.locator("#problem")).to_contain_text("other C1")
    page.locator("#clinical").set_input_files([])
    shows(page, expected.iloc[0])
    page.get_by_label("Scale").select_option("ratio")
    upload(page, (genes - genes.mean())[:1])
    expect(page.locator("#problem")).to_contain_text("got 1")


def test_awkward_patients_are_named_and_the_rest_scored(visit, genes, clinical, expected):
    gaps = genes[:4].rename({"C4": "C3"})
    gaps.loc["C1"] = np.nan
    upload(page := visit(), gaps)
    upload(page, clinical.drop("C3").rename(columns=str.upper), "clinical")
    expect(page.locator("#notes")).to_contain_text(
        re.compile(r"no score: 'C1'.*stands in: 'C3', 'C3 \(2\)'\.", re.DOTALL)
    )
    expect(page.locator("#patient_view")).to_contain_text("too few of the model's genes")
    page.locator("#patient").select_option(label="C2")
    shows(page, expected.loc["C2"])
    upload(page, pd.concat([clinical, clinical[1:2].assign(age=30)]), "clinical")
    expect(page.locator("#problem")).to_contain_text("disagree for 'C2'")


def test_an_unforeseen_failure_shows_no_detail(visit, genes, monkeypatch):
    monkeypatch.setattr(Model, "assess", lambda *_, **__: {}["/srv/secret"])
    upload(page := visit(), genes)
    expect(page.locator("#problem")).to_contain_text("could not be used")
    assert "secret" not in page.content()


def test_names_stay_text_and_with_their_visitor(visit, genes, clinical, expected):
    names = ["<b id=bold>Ann</b>", "=1+1", "@SUM(A1)", "$\\frac{1$", "-2+3"]
    one, other = visit(), visit()
    upload(one, genes.join(clinical)[:5].set_axis(names))
    expect(one.locator("#table td:first-child")).to_have_text(names)
    expect(other.locator(".welcome")).to_be_visible()
    upload(other, genes.join(clinical)[5:])
    one.locator("#patient").select_option(label=names[3])
    shows(one, expected.iloc[3])
    shows(other, expected.iloc[5])
    expect(one.locator("#bold")).to_have_count(0)
    assert download(one).index.tolist() == [names[0], "'=1+1", "'@SUM(A1)", names[3], "'-2+3"]
    assert download(other).index.tolist() == genes.index[5:].tolist()


def test_a_model_with_covariates_and_no_unit_of_time(visit, cohorts, genes, clinical):
    model = replace(survival.tl.fit(cohorts["A"], covariates="stage"), baseline=None)
    with _app.serve(model, block=False) as running:
        upload(page := visit(running.url), genes)
        expect(page.locator("#problem")).to_contain_text("needs 'stage'")
        upload(page, cohorts["A"].to_df().join(cohorts["A"].obs.stage)[:20])
        expect(page.locator("#notes")).to_contain_text("trained on these data")
        upload(page, genes.join(clinical))
        shows(page, survival.tl.predict(genes.join(clinical), model).iloc[0])
        expect(page.locator("main")).to_contain_text("No 1-, 3-, 5-year survival")
        expect(page.locator("img")).to_have_count(1)
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator(".figures")).to_be_hidden()


def test_the_recipe_can_be_served(visit, cohorts, genes):
    quick = {"n_folds": 2, "max_genes": 15, "max_selected": 5, "n_trees": 10, "ensemble": "top5"}
    model = survival.tl.fit({name: cohorts[name] for name in "AB"}, method="3s", options=quick)
    found = survival.tl.predict(genes, model)
    found["survival_3y"] = model.survival(found.risk_score, 3 * 365.25)
    with _app.serve(model, block=False) as running:
        upload(page := visit(running.url), genes)
        shows(page, found.iloc[0])
        expect(page.locator("img")).to_have_count(2)


def connect(server):
    return closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=20))


def test_the_limit_holds_while_bytes_arrive(visit, server):
    page = visit()
    session = page.evaluate("Shiny.shinyapp.config.sessionId")
    for path, status in (("data/expression", 413), ("upload/1", 404)):
        with connect(server) as connection:
            # No length is declared and the body never ends, so an answer cannot wait for either.
            connection.putrequest("POST", f"/session/{session}/{path}")
            connection.putheader("Transfer-Encoding", "chunked")
            size = int(LIMIT_MB * 1e6) + 1 if status == 413 else 1
            connection.endheaders(b"%x\r\n" % size + b"1" * size)
            assert connection.getresponse().status == status
    expect(page.locator("#problem")).to_contain_text("over the limit")


def test_other_sites_are_refused(server):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    for path, headers, status in [
        ("/websocket/", upgrade | {"Origin": server.url}, 101),
        ("/websocket/", upgrade | {"Origin": "http://other.invalid"}, 403),
        ("/websocket/", upgrade | {"Origin": "http://other.invalid", "Host": "other.invalid"}, 403),
        ("/", {"Host": "other.invalid"}, 400),
        ("/", {"Host": "localhost:80"}, 200),
    ]:
        with connect(server) as connection:
            connection.request("GET", path, headers=headers)
            assert connection.getresponse().status == status


def test_serving_from_a_running_event_loop_returns_at_once(model):
    async def cell():
        return _app.serve(model, allowed_hosts="Lab.invalid")

    # Playwright has a loop of its own on this thread.
    with ThreadPoolExecutor(1) as pool, pool.submit(asyncio.run, cell()).result(30) as running:
        with connect(running) as connection:
            connection.request("GET", "/", headers={"Host": "lab.invalid"})
            assert b"Survival calculator" in connection.getresponse().read()
        with pytest.raises(InputError, match="port=0"):
            _app.serve(model, port=urlsplit(running.url).port)
    socket.create_server(("127.0.0.1", urlsplit(running.url).port)).close()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_script_serves_until_interrupted(model, tmp_path):
    model.save(tmp_path / "model")
    code = "import signal; signal.signal(2, signal.default_int_handler); "
    code += "from oncoverse import survival; print(survival.serve('model'))"
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as script:
        first = script.stdout.readline()
        script.send_signal(signal.SIGINT)
        assert "http://127.0.0.1:" in first
        assert "(stopped)" in script.communicate(timeout=30)[0]


def test_what_cannot_be_served_is_named(cohorts, model, nomogram, monkeypatch):
    with pytest.raises(InputError, match="another model"):
        _app.calculator(survival.tl.fit(cohorts["A"]), nomogram=nomogram)
    with pytest.raises(InputError, match="max_upload_mb"):
        _app.calculator(model, max_upload_mb=0)
    monkeypatch.setitem(sys.modules, "shiny", None)
    with pytest.raises(ModuleNotFoundError, match="pip install shiny"):
        _app.serve(model)


@pytest.mark.parametrize(
    "text",
    [
        "TP53 7.5\nEGFR 2\nMYC NA",
        "gene,value\r\nTP53,7.5\r\nEGFR,2e0\r\nMYC,\r\n",
        "TP53\tEGFR\tMYC\n7.5\t2\tNA",
        "TP53=7.5\n\n EGFR: 2\nMYC",
    ],
)
def test_typed_genes_are_read_in_the_usual_layouts(text):
    from oncoverse.survival._app._reading import read_typed

    np.testing.assert_equal(
        read_typed(text).to_df().iloc[0].to_dict(), {"TP53": 7.5, "EGFR": 2, "MYC": np.nan}
    )
    with pytest.raises(InputError, match="one number"):
        read_typed(text.replace("7.5", "7,5"))
