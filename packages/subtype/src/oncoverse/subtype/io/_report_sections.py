"""The sections of the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from oncoverse.core.report import (
    MAX_GROUPS,
    Analysis,
    Cells,
    Record,
    Report,
    Section,
    count,
    few,
    passing,
    share,
)
from oncoverse.core.slots import obs_groups

from .. import pl, tl

if TYPE_CHECKING:
    from anndata import AnnData

MOST_UNKNOWN = 0.1
LEAST_COVERAGE = 0.5
LOW_CONFIDENCE = 0.7
MAX_LABELS = 80


def _labels(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    names = ["lineage", "subtype", "confidence", "reason"]
    obs = cells.obs.reindex(columns=[f"{key}_{name}" for name in names]).set_axis(names, axis=1)
    lineages, reasons = (obs[name].value_counts().loc[lambda n: n > 0] for name in ("lineage", "reason"))
    by_label = obs.groupby(["lineage", "subtype"], observed=True).confidence.agg(["size", "median"])
    table = by_label.set_axis(["cells", "median confidence"], axis=1).reset_index()
    table = table.sort_values(["lineage", "cells"], ascending=[True, False])
    known = table[table.subtype != "unknown"]
    listed = few((f"{name} {share(n, len(obs))}" for name, n in lineages.items()), 7)
    report.findings.append(f"The lineages of {count(len(obs), 'cell')}: {listed}.")
    if len(known):
        largest = few(f"{row.subtype} ({row.cells:,})" for row in known.nlargest(3, "cells").itertuples())
        report.findings.append(
            f"Cells got {count(known.subtype.nunique(), 'subtype')}, most often {largest}."
        )
    samples = obs_groups(cells.adata, cells.sample_key, "sample_key")
    unknown = obs.reason.notna().groupby(samples.codes).mean().set_axis(samples.categories)
    unknown = unknown[unknown > MOST_UNKNOWN].sort_values(ascending=False)
    listed = few(f"{name} ({part:.0%})" for name, part in unknown.items())
    where = f"in {listed}" if cells.sample_key else f"({unknown.max():.0%})"
    report.caution(len(unknown), f"Many cells have no subtype {where}. Reasons: {few(reasons.index)}.")
    unsure = known[known["median confidence"] < LOW_CONFIDENCE].sort_values("cells", ascending=False)
    report.caution(
        len(unsure),
        f"The median confidence is under {LOW_CONFIDENCE} for {few(unsure.subtype)}. Check their markers.",
    )
    references = record["references"]
    for row in references.drop_duplicates("reference").itertuples():
        report.caution(
            row.n_genes_measured < LEAST_COVERAGE * row.n_genes,
            f"Only {row.n_genes_measured:,} of the {row.n_genes:,} genes of '{row.reference}' are "
            "measured. If the data were cut to variable genes, give the full matrix.",
        )
    report.methods.append(_how_labelled(report, record["params"]))

    section.text(
        "Subtypes are much less sure than lineages, most of all in shallow cells. No label says that a "
        "cell is malignant."
    )
    for name in ("lineage", "subtype"):
        cells.embed(
            section,
            f"Each cell's {name}, on the data's own embedding.",
            pl.embedding,
            labels=f"{key}_{name}",
            key=key,
        )
    if "composition" not in cells.adata.uns and f"{key}_lineage" in cells.obs:
        counted = cells.grouped(cells.sample_key, f"{key}_lineage", f"{key}_subtype")
        tl.composition(counted, sample_key=cells.sample_key, key=key)
        section.figure("The share of each lineage.", pl.composition, counted)
    section.table("The cells of each label.", table, MAX_LABELS)
    section.table("Why cells have no subtype.", reasons.rename("cells").reset_index())
    section.table("The references, and how many of their genes are measured.", references)


def _how_labelled(report: Report, params: Record) -> str:
    known = {"builtin": "the built-in reference"}
    if "sccancer2" in params["references"]:
        known["sccancer2"] = f"the atlases of scCancer2 ({report.cite('sccancer2')})"
    references = few(known.get(name, f"the reference '{name}'") for name in params["references"])
    given = (
        f"Within the lineages of '{params['lineage_key']}', cells were given a subtype"
        if "lineage_key" in params
        else "Cells were given a lineage and a subtype"
    )
    text = f"{given} with {references}."
    if "builtin" in params["references"]:
        text += (
            " The built-in reference is a neural network over a tree of labels, and gave the finest one "
            f"with a probability of {params['min_confidence']:g} or more."
        )
    if "cluster_key" in params:
        text += f" Cells then took the majority label of their cluster in '{params['cluster_key']}'."
    return text + (f" Excluded labels: {few(params['exclude'], 20)}." if "exclude" in params else "")


def _holding(key: str, record: Record) -> AnnData:
    from anndata import AnnData

    return AnnData(uns={key: record})


def _composition(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    lineages = record["lineages"]
    sizes = lineages.groupby("sample", observed=True, sort=False).n_cells.sum()
    if len(sizes) > 1:
        report.findings.append(
            f"The {len(sizes):,} samples hold {sizes.min():,} to {sizes.max():,} cells each."
        )
    report.methods.append("Each sample's composition is of all its cells, unknown ones included.")
    kept, tables = sizes.nlargest(MAX_GROUPS).index, {}
    for name in ("labels", "lineages"):
        own = record[name][record[name]["sample"].isin(kept)]
        tables[name] = own.assign(sample=pd.Categorical(own["sample"], own["sample"].unique().tolist()))
    remark = f" The {len(kept)} largest of {len(sizes):,} samples." * (len(kept) < len(sizes))
    drawn = _holding(key, {**record, **tables})
    section.figure(f"What each sample is made of.{remark}", pl.composition, drawn, key=key)
    wide = lineages.pivot_table("n_cells", "sample", "lineage", "sum", observed=True, sort=False)
    section.table("Cells of each lineage.", wide.reset_index(allow_duplicates=True))


def _markers(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    report.caution(
        len(missing := record["missing"].gene.unique()), f"Markers that are not measured: {few(missing)}."
    )
    caption = (
        "Markers in each label: area is the share of cells that detect a gene, and colour its relative mean."
    )
    section.figure(caption, pl.marker_expression, cells.adata, key=key)


def _preference(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    table, tissue = record["table"], record["params"]["tissue_key"]
    is_tested = "qvalue" in table
    if is_tested:
        report.findings.append(f"Differences by '{tissue}': {passing(table, 'label')}")
    report.caution(
        not is_tested, "Ro/e pools cells, so one large sample can decide it. Give sample_key to test it."
    )
    report.methods.append(
        f"Preference for each '{tissue}' is the ratio of observed to expected cells (Ro/e)"
        + (", and differences in share were tested across patients." if is_tested else ".")
    )
    section.figure(
        "Ro/e. Above 1, a label is commoner there than expected.", pl.tissue_preference, cells.adata, key=key
    )
    ranked = table.sort_values("pvalue") if is_tested else table.sort_values("ro_e", ascending=False)
    section.table("The strongest preferences.", ranked, 15)


def _similarity(report: Report, section: Section, cells: Cells, key: str, record: Record) -> None:
    report.methods.append(
        f"Labels were compared by the Jaccard index of their cells ({report.cite('sccancer2')})."
    )
    pairs = record["pairs"]
    pairs = pairs[pairs.reference.astype(str) < pairs.other_reference.astype(str)]  # Each is there both ways.
    section.figure("The labels of the lineage with the most cells.", pl.similarity, cells.adata, key=key)
    section.table("The most similar labels.", pairs.sort_values("jaccard", ascending=False), 15)


ANALYSES = [
    Analysis("Labels", "references min_confidence", _labels, "{}_subtype"),
    Analysis("Composition", "labels lineages", _composition),
    Analysis("Markers", "table missing left_out", _markers),
    Analysis("Tissue preference", "table tissue_key", _preference),
    Analysis("Similar labels", "pairs tree maps", _similarity),
]
