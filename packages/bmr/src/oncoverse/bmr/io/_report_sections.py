"""The sections of the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from oncoverse.core.report import FDR, Report, count, few

from .. import get, pl
from .._burden.calibration import doubts
from .._cohort import INTERGENIC

if TYPE_CHECKING:
    from mudata import MuData

FEW_DONORS = 3
MOST_FROM_ONE_DONOR = 0.2
MAX_HITS = 100
N_LOLLIPOPS = 3
_WITH_LOCAL_RATE = ("emet", "intergenic", "element")
_MODELS = {
    "emet": "eMET-style boosted trees, trained on intergenic intervals and fine-tuned on elements",
    "intergenic": "boosted trees trained on intergenic intervals",
    "element": "boosted trees trained on each type of element",
    "published": "eMET's published recipe",
    "forest": "a random forest",
    "poisson_network": "a neural network with a Poisson loss",
    "squared_network": "a neural network with a squared loss",
    "local": "the rate within 50 kb",
}


def add_input(report: Report, mdata: MuData) -> None:
    cohort, section = mdata.uns["cohort"], report.section("Input")
    donors = count(cohort["n_donors"], "exome" if cohort["is_exome"] else "genome")
    build = mdata.uns.get("genome", {}).get("name")
    section.facts({"Cohort": donors, "Genome build": build, "Features": mdata.n_vars})
    rows = [(name, one.n_obs, int(one.obs["n_mutations"].sum())) for name, one in mdata.mod.items()]
    types = pd.DataFrame(rows, columns=["type", "intervals", "mutations"])
    section.table("What was counted. A mutation counts in each element that holds it.", types)
    listed = few(f"{row.intervals:,} {row.type}" for row in types.itertuples())
    report.findings.append(f"The mutations of {donors} were counted in {listed} intervals.")
    named_build = "" if build in (None, "custom") else f" ({build})"
    report.methods.append(f"Somatic mutations of {donors}{named_build} were counted in {listed} intervals.")
    if "ledger" in mdata.uns:
        section.table("What became of the rows of the input.", ledger := mdata.uns["ledger"])
        lost = ledger[~ledger.fate.str.match("counted|gave") & ledger.filter(like="n_").any(axis=1)]
        reasons = few(
            f"{fate} ({n:,})" for fate, n in zip(lost.fate, lost.filter(like="n_").max(axis=1), strict=True)
        )
        report.caution(len(lost), f"Mutations that were not counted: {reasons}.")
    if "donors" in mdata.uns:
        _add_donors(report, mdata.uns["donors"])
    report.caution(
        len(empty := cohort.get("unobserved", ())),
        f"Stretches left out as too empty to have been sequenced: {len(empty):,}.",
    )
    dropped = sum(len(mdata.uns.get(step, {}).get("dropped", ())) for step in ("intervals", "tables"))
    report.caution(
        dropped, f"Elements that were dropped for want of callable bases or of features: {dropped:,}."
    )
    report.caution(
        not mdata.n_vars,
        "There are no features, so the background knows nothing of chromatin or replication.",
    )
    section.chosen(cohort["params"], mdata.uns.get("intervals", {}).get("params", {}))


def _add_donors(report: Report, donors: pd.DataFrame) -> None:
    by_status = donors.groupby("status", observed=True).n_mutations.agg(["size", "min", "median", "max"])
    table = by_status.rename(columns={"size": "donors"}).reset_index()
    report.sections[-1].table("Donors, and the mutations of each.", table)
    left_out = table[table.status != "included"]
    report.caution(
        len(left_out),
        f"Donors left out: {few(f'{row.status} ({row.donors:,})' for row in left_out.itertuples())}.",
    )
    burdens = donors.n_mutations[donors.status == "included"]
    report.caution(
        len(burdens) > 2 / MOST_FROM_ONE_DONOR and burdens.max() > MOST_FROM_ONE_DONOR * burdens.sum(),
        f"One donor has {burdens.max() / max(burdens.sum(), 1):.0%} of all the mutations.",
    )


def add_background(report: Report, mdata: MuData) -> None:
    params, section = mdata.uns["fit"]["params"], report.section("Background")
    method = params["method"]
    model = _MODELS.get(method, method)
    if method == "emet" and mdata.uns["cohort"]["is_exome"]:
        model = "eMET-style boosted trees, trained on the elements alone"
    source = f" ({report.cite('emet')})" if method in ("emet", "published") else ""
    inputs = [count(mdata.n_vars, "feature")] * bool(mdata.n_vars)
    inputs += ["the rate around each interval"] * (
        method in _WITH_LOCAL_RATE and bool(params.get("local_rate"))
    )
    features = f" from {' and '.join(inputs)}" if inputs and method != "local" else ""
    report.methods.append(f"Background rates were estimated{features} by {model}{source}.")
    report.caution(
        params.get("is_transferred"),
        "The background was learnt in another cohort, and transferred to this one.",
    )
    if set(mdata.mod) - {INTERGENIC}:
        caption = "Mutations against the background. The binned means should lie on the diagonal."
        section.figure(caption, pl.observed_expected, mdata)
    if mdata.n_vars and "group" in (var := next(iter(mdata.mod.values())).var):
        section.table("The features.", var["group"].value_counts().rename("features").reset_index())
    section.chosen(params)


def add_calls(report: Report, mdata: MuData) -> None:
    params, calibration = mdata.uns["burden_test"]["params"], get.calibration(mdata)
    results = get.results(mdata)
    hits = results[results.qvalue < FDR]
    named = few(_names(hits), 10)
    n_tested = calibration.n_tested[calibration["type"].isin(results.type.unique())].sum()
    report.findings.insert(
        0,
        f"At an FDR of 5%, {len(hits):,} of {count(n_tested, 'element')} have more mutations than the "
        f"background explains{': ' * bool(named)}{named}.",
    )
    report.caution(doubt := doubts(calibration), str(doubt))
    controls = calibration.n_hits[calibration["type"] == INTERGENIC].sum()
    report.caution(
        controls,
        f"Hits in intergenic intervals, which are a negative control: {controls:,}. Look for artefacts.",
    )
    thin = hits[hits.n_donors <= FEW_DONORS]
    report.caution(len(thin), f"Hits that rest on {FEW_DONORS} donors or fewer: {few(_names(thin))}.")
    if params["method"] == "binomial":
        report.caution(True, "The binomial test takes the background to be exact, and so gives false hits.")
        test = f"Elements were tested by eMET's binomial test ({report.cite('emet')})."
    else:
        test = (
            "Elements were tested for an excess of mutated donors, allowing for the error of the background."
        )
        if (calibration.test == "consequences").any():
            test += " Coding elements were tested on their protein-altering changes, given the silent ones."
    report.methods += [
        test,
        "The false discovery rate was controlled over all elements by Benjamini and Hochberg's method.",
    ]

    section = report.section("Calibration")
    section.figure(
        "P-values against chance. Only the tail of each type should rise above the band.", pl.qq, mdata
    )
    section.table(
        "Inflation is near 1 if the test is calibrated, or a little more where there are drivers.",
        calibration,
    )
    section.chosen(params)
    section = report.section("Driver calls")
    section.text("A call is an excess of mutations, which local hypermutation and artefacts also cause.")
    if "genome" in mdata.uns:
        section.figure("P-values along the genome.", pl.manhattan, mdata)
    columns = ["element", "type", "gene", "n_mutations", "n_donors", "expected", "pvalue", "qvalue"]
    section.table("The hits.", hits[columns], MAX_HITS)
    section.table("The next elements, which are not hits.", results[columns].iloc[len(hits) : len(hits) + 10])
    for row in hits.head(N_LOLLIPOPS).itertuples():
        if "mutations" in mdata.mod[row.type].uns:
            section.figure(
                f"The mutations of {row.element}.", pl.lollipop, mdata, row.element, types=row.type
            )


def _names(hits: pd.DataFrame) -> list[str]:
    names = hits.gene.where(hits.gene.fillna("") != "", hits.element)
    return [f"{name} ({kind})" for name, kind in zip(names, hits.type, strict=True)]
