"""The sections of the report."""

from collections.abc import Callable
from typing import Any

from oncoverse.core.report import (
    FDR,
    Analysis,
    Record,
    Report,
    Section,
    check_subset,
    count,
    few,
    passing,
    share,
)

from .. import pl
from ._report_maps import Maps

MOST_FAILING = 0.1
MOST_UNCERTAIN = 0.2
FEW_GENES = 1000
N_TOP = 15
_ALLOWING = "with a test that allows for the likeness of neighbouring spots."


def _qc(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    table, n_kept_failing = record["slides"], maps.obs[f"{key}_pass"].isin([False]).sum()
    n_pass, n_spots = table.n_pass.sum(), table.n_spots.sum()
    is_filtered = n_pass < n_spots and not n_kept_failing
    fate = " Those that fail were dropped." * bool(is_filtered)
    report.findings.append(
        f"{share(n_pass, n_spots)} of {count(n_spots, 'spot')} pass quality control.{fate}"
    )
    check_subset(report, len(maps.obs), n_pass if is_filtered else n_spots, "spot")
    poor = table.slide[table.n_pass < (1 - MOST_FAILING) * table.n_spots]
    report.caution(
        len(poor),
        f"Over {MOST_FAILING:.0%} of the spots fail quality control in {few(poor)}."
        + (fate or f" The data still hold {count(n_kept_failing, 'failing spot')}."),
    )
    report.caution(
        n := table.n_uncounted.sum(), f"The counts of {count(n, 'spot')} could not be recovered, or checked."
    )
    cuts = [few(sorted(set(table[name].dropna())), 3) for name in ("min_counts", "min_genes", "max_mito")]
    mitochondrial = cuts[2] and f"over a mitochondrial share of {cuts[2]}, "
    report.methods.append(
        f"Spots were {'dropped' if is_filtered else 'flagged'} if off the tissue, in small pieces, "
        f"{mitochondrial}or under {cuts[0]} molecules or {cuts[1]} genes."
    )
    caption = "The depth of the spots that pass." if is_filtered else "Which spots pass, and their depth."
    maps.draw_first(
        section, caption, pl.qc, measures=["reason"] * (not is_filtered) + ["counts", "genes"], key=key
    )
    section.table("The cuts on each slide.", table)
    section.table("Why spots fail.", record["reasons"].query("n_spots > 0"))


def _regions(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    table, calls, params = record["slides"], maps.obs[key], record["params"]
    malignant, uncertain = (calls.isin([call]).sum() for call in ("malignant", "uncertain"))
    report.findings.append(
        f"Of {count(len(calls), 'spot')} on {count(len(maps.slides), 'slide')}, "
        f"{share(malignant, len(calls))} are called malignant and {share(uncertain, len(calls))} uncertain."
    )
    report.caution(
        uncertain > MOST_UNCERTAIN * len(calls),
        f"{share(uncertain, len(calls))} spots are uncertain. Say how you treated them.",
    )
    report.caution(
        n := table.n_unread.sum(), f"{count(n, 'spot')} off the tissue or too shallow could not be read."
    )
    report.caution(
        len(free := table.slide[table.malignant == 0]), f"No spot is called malignant in {few(free)}."
    )
    if "n_model_genes" in table:
        narrow = table.slide[table.n_model_genes < FEW_GENES]
        report.caution(
            len(narrow), f"Under {FEW_GENES:,} of the model's genes are measured in {few(narrow)}."
        )
    if params["method"] == "default":
        how = {
            "spots": "from the estimated share of cancer RNA in each spot and its neighbours",
            "bins": "from the estimated share of cancer RNA in tiles of bins",
            "cells": "from each cell's probability of malignancy and its neighbours'",
        }
        text = "Regions were called " + ", and ".join(how[name] for name in table.resolution.unique())
        text += ", as malignant at a score of 0.6 or more and normal at 0.4 or less."
    else:
        text = f"Regions were called by scMalignantFinder's recipe ({report.cite('scmalignantfinder')})."
        report.caution(
            True,
            "This recipe calls part of every slide malignant, and its model is for non-commercial use only.",
        )
    known = (
        f" Spots labelled {few(params['reference_cat'])} were taken as normal."
        if "reference_cat" in params
        else ""
    )
    report.methods.append(text + known)
    section.text(
        "Tissue that holds a neighbouring tumour's RNA can be called malignant. Check it against the image."
    )
    maps.draw(
        section,
        "The calls, with the tumour outlined.",
        pl.regions,
        key=key,
        score=None if len(maps.slides) == 1 else False,
    )
    section.table("The calls on each slide, and what was used for them.", table)


def _structures(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    found, missing = record["structures"], record["missing_genes"]
    size = f", of {count(found.n_spots.sum(), 'spot')}" if len(found) else ""
    report.findings.append(f"The signature '{key}' marks {count(len(found), 'structure')}{size}.")
    n_genes = len(missing) + len(record["genes"])
    report.caution(
        len(missing) > n_genes / 3,
        f"{len(missing)} of the {n_genes} genes of '{key}' are not measured: {few(missing)}.",
    )
    source = f"{count(len(record['genes']), 'gene')} measured"
    if str(record["params"]["signature"]) == "tls":
        source += f"; mostly from {report.cite('wang')} and {report.cite('cabrita')}"
    report.methods.append(
        f"Structures are patches where the signature '{key}' ({source}) stands out from the slide."
    )
    section.text("A structure is a patch of expression. Confirm it, and any follicle, on the image.")
    maps.draw(section, "The structures.", pl.structures, key=key)
    section.table(f"Each structure. Distances are in {record['unit']}, and areas in their square.", found)
    section.table("Each slide, with the patches that were set aside.", record["slides"])


def _interactions(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    key = key.removesuffix("_info")
    if (table := maps.adata.uns.get(key)) is None:
        return
    hits = table[table.qvalue < FDR]
    report.findings.append(
        f"{len(hits):,} of {count(len(table), 'ligand-receptor test')} across boundaries passed an FDR of 5%."
    )
    report.caution(
        record["n_unmeasured_pairs"] > record["n_pairs"] / 2,
        f"{record['n_unmeasured_pairs']:,} of {record['n_pairs']:,} ligand-receptor pairs are not measured.",
    )
    params = record["params"]
    report.methods.append(
        f"{_pairs(report, record)} were tested across the boundaries of '{params['cluster_key']}'."
    )
    caption = "The best hits. One partner alone can make a hit, which shows expression and not signalling."
    section.figure(caption, pl.boundary_interactions, maps.adata, key=key, n_top=N_TOP)
    section.table("The hits.", hits.loc[:, :"qvalue"], N_TOP)


def _signalling(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    for name, caption in (
        ("interactions", "Signalling between groups"),
        ("differences", "Differences in it"),
    ):
        if len(table := record.get(name, ())):
            report.findings.append(f"{caption}: {passing(table, 'ligand')}")
            section.table(f"{caption}, the surest first.", table, N_TOP)
    report.methods.append(f"{_pairs(report, record)} were tested between groups of cells.")
    caption = "The best hits, which show expression and not signalling."
    section.figure(caption, pl.signalling, maps.adata, key=key, n_top=N_TOP)


def _pairs(report: Report, record: Record) -> str:
    is_consensus = record["params"].get("pairs") == "consensus"
    return "Ligand-receptor pairs" + (
        f" of LIANA's consensus ({report.cite('liana')})" if is_consensus else ""
    )


def _margins(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
    for status, own in record["slides"].query("status != 'measured'").groupby("status", observed=True):
        report.caution(True, f"There is no margin in {few(own.slide)}: {status}.")
    report.methods.append("Zones were named by each spot's signed distance to the tumour's boundary.")
    maps.draw(section, "The tumour's core and margins.", pl.margins, key=key)
    section.table(f"Each slide. Widths are in {record['unit']}.", record["slides"])


def _mapped(
    title: str, tool: str, method: str, caption: str, *, has_many_maps: bool = False, **tables: str
) -> Analysis:
    """A tool whose plot, of the same name, maps what it wrote."""

    def describe(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
        report.methods.append(method.format(**record["params"]))
        if str(record["params"].get("markers")) == "built-in":
            sources = f"{report.cite('sccancer')}; {report.cite('sccancer2')}"
            report.methods.append(f"The markers are those of scCancer and stCancer ({sources}).")
        (maps.draw_first if has_many_maps else maps.draw)(section, caption, getattr(pl, tool), key=key)

    return Analysis(title, f"tl.{tool}", describe, tables=tables)


def _tested(title: str, plot: Callable[..., Any], name: str, method: str, caption: str) -> Analysis:
    """A tool that stores tests in the table `name`, and pools them over slides."""

    def describe(report: Report, section: Section, maps: Maps, key: str, record: Record) -> None:
        table = record[name].sort_values("pvalue", kind="stable")
        report.findings.append(f"{title}: {passing(table, 'key')}")
        is_naive = record["params"].get("test", "spatial") != "spatial"
        report.caution(
            is_naive, f"{title}: the test takes spots as independent, so its p-values are too small."
        )
        report.caution(why := record.get("copy_number_skipped"), f"Copy number was not compared. {why}")
        report.methods.append(
            method.replace(_ALLOWING, f"by the test '{record['params']['test']}'.") if is_naive else method
        )
        section.figure(caption, plot, maps.adata, key=key)
        section.table("Across slides.", record.get("pooled"), N_TOP)
        section.table("Within slides, the surest first.", table, N_TOP)

    return Analysis(title, f"tl.{plot.__name__}", describe)


ANALYSES = [
    Analysis("Quality control", "pp.qc", _qc, "{}_pass"),
    Analysis("Malignant regions", "tl.malignant_regions", _regions, "{}"),
    Analysis("Margins", "tl.margins", _margins, "{}_zone"),
    Analysis("Structures", "tl.structures", _structures, "{}"),
    _mapped(
        "Clusters",
        "clusters",
        "Spots were clustered on their expression by Louvain's method, at a resolution of {resolution}.",
        "Clusters, with their top markers.",
    ),
    _mapped(
        "Programs",
        "programs",
        "Expression programs were found by non-negative matrix factorisation.",
        "Each program's usage, under its top genes.",
        has_many_maps=True,
    ),
    _mapped(
        "Cell type scores",
        "cell_types",
        "Cell types were scored by their markers' mean expression.",
        "Marker scores. Those of two types cannot be compared.",
        has_many_maps=True,
        coverage="The markers that are measured.",
    ),
    _mapped(
        "Composition",
        "composition",
        "Spots were deconvolved against the reference's '{label_key}'.",
        "Shares of RNA, not of cells.",
        has_many_maps=True,
        groups="Shares in each group of spots.",
    ),
    _mapped(
        "Hot spots",
        "local_moran",
        "Hot spots of {key} were found by local Moran's I.",
        "Spots that are high or low, and their neighbours.",
    ),
    _mapped(
        "Boundaries",
        "boundaries",
        "Boundaries were drawn where the groups of '{cluster_key}' touch.",
        "The spots on each boundary.",
        contacts="The groups that touch.",
    ),
    Analysis("Signalling", "interactions min_level", _signalling),
    Analysis("Interactions", "tl.boundary_interactions", _interactions),
    _tested(
        "Regions compared",
        pl.compare_regions,
        "comparisons",
        f"Regions were compared {_ALLOWING}",
        "Differences, with 95% intervals.",
    ),
    _tested(
        "Phenotypes",
        pl.phenotypes,
        "comparisons",
        f"Gene sets were compared between regions {_ALLOWING}",
        "Gene sets in each region.",
    ),
    _tested(
        "Gradients",
        pl.gradients,
        "trends",
        f"Trends with distance from the tumour's boundary were measured {_ALLOWING}",
        "Profiles across the boundary.",
    ),
    _tested(
        "Correlates of structures",
        pl.structure_correlation,
        "correlations",
        f"The structures' score was correlated with phenotypes {_ALLOWING}",
        "Each phenotype's correlation with the score.",
    ),
    _tested(
        "Spatial patterns",
        pl.moran,
        "moran",
        "Clustering in space was measured by Moran's I.",
        "The highest values of Moran's I.",
    ),
]
