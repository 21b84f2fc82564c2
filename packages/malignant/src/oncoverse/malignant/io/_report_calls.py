"""The report's sections on calls, copy number and clones."""

import pandas as pd

from oncoverse.core.report import Analysis, Cells, Record, Report, Section, check_subset, count, few, share
from oncoverse.core.slots import obs_groups

from .. import pl
from .._calls import CALLS
from .._models.network import PANEL_GENES

MOST_UNCERTAIN = 0.1
MOST_DIFFERING = 0.2
LEAST_COVERAGE = 0.5


def _among(samples: pd.Series) -> str:
    """Say which samples a doubt is about, unless none were named."""
    listed = few(samples)
    return "" if listed == "all cells" else f" in {listed}"


def _calls(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    obs, sample_key = cells.obs, record["params"].get("sample_key")
    sample_key = sample_key if sample_key in obs else None
    samples = obs_groups(cells.adata, sample_key, "sample_key")
    table = (
        pd.DataFrame({call: obs[key].isin([call]).to_numpy() for call in CALLS}).groupby(samples.codes).sum()
    )
    table.insert(0, "sample", samples.categories)
    sizes = samples.value_counts().to_numpy()
    table["malignant (%)"] = 100 * table.malignant / sizes
    malignant, normal, uncertain = (table[call].sum() for call in CALLS)
    where = f" in {count(len(table), 'sample')}" if sample_key else ""
    report.findings.append(
        f"Of {count(len(obs), 'cell')}{where}, {share(malignant, len(obs))} are called malignant, "
        f"{share(normal, len(obs))} normal and {share(uncertain, len(obs))} uncertain."
    )
    check_subset(report, len(obs), record["calls"][list(CALLS)].to_numpy().sum(), "cell")
    unsure = table["sample"][table.uncertain > MOST_UNCERTAIN * sizes]
    report.caution(len(unsure), f"Over {MOST_UNCERTAIN:.0%} of the cells are uncertain{_among(unsure)}.")
    free = table["sample"][table.malignant == 0]
    report.caution(
        len(free),
        f"No cell is called malignant{_among(free)}. A tumour that changes no chromosome arm can be missed.",
    )
    _doubt_the_model(report, record)
    report.methods.append(_how_called(report, record))

    section.text(
        "Cultured or unfamiliar normal cells can be called malignant. Check the calls against markers."
    )
    cells.embed(section, "The calls, on the data's own embedding.", pl.embedding, key=key)
    grouped = cells.grouped(sample_key, key, f"{key}_score")
    section.figure("The share of each call. Cells are counted in brackets.", pl.composition, grouped, key=key)
    section.figure("The scores. Clear calls gather at 0 and at 1.", pl.scores, grouped, key=key)
    if "genes" in record:
        caption = "The genes that drove the calls. This explains the model, and is no test of expression."
        section.figure(caption, pl.genes, grouped, key=key, n_genes=15)
    if "samples" in record and sample_key:
        table = table.merge(record["samples"], "left", on="sample")
    section.table("Calls in each sample.", table)


def _doubt_the_model(report: Report, record: Record) -> None:
    params, read = record["params"], record["input"]
    is_network, n_genes = "uncertain_band" in params, read["n_model_genes_measured"]
    if is_network and n_genes < PANEL_GENES:
        effect = "With so few, normal epithelium is often called malignant."
    else:
        effect = "Calls are then less sure." if is_network else "This model then misses many malignant cells."
    report.caution(
        read["coverage"] < LEAST_COVERAGE,
        f"Only {n_genes:,} of the model's genes ({read['coverage']:.0%}) are measured. {effect} If the data "
        "were cut to variable genes, give the full matrix.",
    )
    report.caution(
        n := read["n_empty_cells"], f"{count(n, 'cell')} had none of the model's genes, and got no score."
    )
    report.caution(
        is_network and "sample_key" not in params,
        "No samples were named, so each cell was called alone. With sample_key the calls are more accurate.",
    )
    if "samples" in record:
        bare = record["samples"].query("n_reference_cells == 0")["sample"]
        report.caution(
            len(bare),
            f"There were too few normal cells for a copy-number baseline of its own{_among(bare)}.",
        )
    report.caution("licence" in record, f"The licence of {params['model']}: {record.get('licence')}")


def _how_called(report: Report, record: Record) -> str:
    params, read = record["params"], record["input"]
    model = params["model"]
    measured = f"{read['n_model_genes_measured']:,} of its genes ({read['coverage']:.0%}) were measured."
    if "uncertain_band" not in params:
        papers = [report.cite(name) for name in ("scmalignantfinder", "sccancer2") if name in model]
        source = f" ({papers[0]})" if papers else ""
        return (
            f"Cells were called malignant with the model '{model}'{source}, cut at a score of 0.5; {measured}"
        )
    low, high = params["uncertain_band"]
    arms = " and chromosome-arm copy number" if params.get("n_copy_number_genes") else ""
    refined = ", refined within each sample" if "samples" in record else ""
    return (
        f"Each cell's probability of being malignant was estimated from its expression{arms} with the model "
        f"'{model}' (partly distilled from aeacus){refined}; {measured} Cells were called "
        f"malignant at {high:g} or more, normal at {low:g} or less, and uncertain in between or if they "
        f"detected under {params['min_detected_genes']} of those genes."
    )


def _copy_number(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    params, table, calls = record["params"], record["samples"], cells.obs[f"{key}_call"]
    aneuploid, uncalled = (calls.isin([call]).sum() for call in ("aneuploid", "uncertain"))
    rest = f", and {share(uncalled, len(calls))} have no call" if uncalled else ""
    report.findings.append(f"By copy number, {share(aneuploid, len(calls))} cells are aneuploid{rest}.")
    check_subset(report, len(calls), table.n_cells.sum(), "cell")
    for status, own in table[table.status != "bimodal"].groupby("status", observed=True):
        report.caution(True, f"Copy number calls no cell{_among(own['sample'])}: {status}.")
    report.caution(
        n := record["input"]["n_shallow_cells"], f"{count(n, 'cell')} had too few genes for copy number."
    )
    if "malignancy" in cells.obs:
        _compare_calls(report, cells, calls)
    reference = "cells that the default model called normal with confidence"
    if "reference_key" in params:
        reference = f"cells labelled {few(params['reference_cat'])}"
    report.methods.append(
        f"Copy number was inferred from {record['input']['n_genes_placed']:,} autosomal genes, in windows of "
        f"{params['window_size']}, against {reference}{' in the same sample' * ('sample_key' in params)}."
    )
    drawn, remark = cells.some(f"X_{key}")
    if "subclone" in drawn.obs and drawn.obs["subclone"].nunique() > 12:
        del drawn.obs["subclone"]  # The plot would give each clone a band.
    caption = f"Gains (red) and losses (blue), inferred from expression and not from DNA.{remark}"
    section.figure(caption, pl.cnv_heatmap, drawn, key=key)


def _compare_calls(report: Report, cells: Cells, calls: pd.Series) -> None:
    model, samples = cells.obs["malignancy"], obs_groups(cells.adata, cells.sample_key, "sample_key")
    is_malignant, is_aneuploid = model.isin(["malignant"]), calls.isin(["aneuploid"])
    differs = (is_malignant & calls.isin(["diploid"])) | (is_aneuploid & model.isin(["normal"]))
    counts = pd.DataFrame({"differing": differs, "either": is_malignant | is_aneuploid})
    counts = counts.groupby(samples.codes).sum().set_axis(samples.categories)
    split = counts[counts.differing > MOST_DIFFERING * counts.either]
    listed = few(f"{name} ({differing:,} of {either:,})" for name, differing, either in split.itertuples())
    report.caution(
        len(split), f"The model and copy number disagree on many cells that either suspects, in {listed}."
    )


def _clones(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    sizes = record["clones"].groupby("sample", observed=True).size()
    report.findings.append(
        f"The malignant cells form {count(sizes.sum(), 'clone')}, with more than one in "
        f"{(sizes > 1).sum():,} of {count(len(sizes), 'sample')}."
    )
    report.caution(
        "is_outdated" in record, "The clones are older than the copy number. Run tl.subclones again."
    )
    report.methods.append("Clones were split where a clear gap divided the cells' arm-level copy number.")


CALLS_AND_COPY_NUMBER = [
    Analysis("Malignant calls", "calls model", _calls, "{}"),
    Analysis(
        "Copy number",
        "chr_pos samples",
        _copy_number,
        "{}_call",
        {"samples": "The reference and calls of each sample."},
    ),
    Analysis("Clones", "clones cnv_key", _clones, "{}", {"clones": "Each clone's changed arms."}),
]
