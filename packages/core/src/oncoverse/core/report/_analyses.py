"""Find what tools left in `uns`, under any key, and report it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ._text import count, few

if TYPE_CHECKING:
    from anndata import AnnData

    from ._page import Report, Section

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Analysis:
    """How one tool is reported.

    Attributes
    ----------
    marks
        What only its record has: names in it, in its `params` or in its `input`, or the name of its `tool`.
    column
        The column of `obs` that it needs, with `{}` for the key.
    describe
        Given the report, the section, the data, the key and the record, it adds findings and figures.
    tables
        The caption of each of the record's tables to show.
    """

    title: str
    marks: str
    describe: Callable[[Report, Section, Any, str, Record], None]
    column: str | None = None
    tables: Mapping[str, str] = field(default_factory=dict)

    def wrote(self, record: Record) -> bool:
        names = {*record, *record["params"], *record.get("input", ()), str(record.get("tool"))}
        return names >= set(self.marks.split())


def records(adata: AnnData) -> dict[str, Record]:
    return {
        key: record
        for key, record in adata.uns.items()
        if isinstance(record, Mapping) and isinstance(record.get("params"), Mapping)
    }


def add_analyses(report: Report, adata: AnnData, analyses: Iterable[Analysis], data: Any, tool: str) -> None:
    """Give each result a section, after one on the input. `data` is what their `describe` is given."""
    found = [
        (one, key, record) for one in analyses for key, record in records(adata).items() if one.wrote(record)
    ]
    lost = [key for one, key, _ in found if one.column and one.column.format(key) not in adata.obs]
    found = [(one, key, record) for one, key, record in found if key not in lost]
    if not found:
        raise InputError(
            f"There is nothing to report. Run {tool} first. If you did, keep uns and the columns of obs that "
            "it wrote: anndata.concat drops uns unless given uns_merge='first'."
        )
    if not adata.n_obs:
        raise InputError("The object has no cells or spots. Check the filter or subset that produced it.")
    _describe_input(report, adata, {key: record for _, key, record in found})
    report.caution(lost, f"Left out, as their columns are no longer in obs: {few(lost)}.")
    titles = [one.title for one, _, _ in found]
    for one, key, record in found:
        is_repeated, n_findings = titles.count(one.title) > 1, len(report.findings)
        section = report.section(f"{one.title} ({key})" if is_repeated else one.title)
        one.describe(report, section, data, key, record)
        report.caution(
            _tests_cells(record),
            f"{section.title}: cells were tested, not samples, so p-values say nothing of other patients.",
        )
        if is_repeated:
            report.findings[n_findings:] = [f"{key}: {text}" for text in report.findings[n_findings:]]
        for name, caption in one.tables.items():
            section.table(caption, record.get(name))
        section.chosen({"stored in": f"uns[{key!r}]"}, record["params"], record.get("input", {}))


def _tests_cells(record: Record) -> bool:
    tables = (one for one in record.values() if isinstance(one, pd.DataFrame) and "unit" in one)
    return any(table["unit"].eq("cell").any() for table in tables)


def _describe_input(report: Report, adata: AnnData, found: Mapping[str, Record]) -> None:
    source = adata.uns.get("source")
    section = report.section("Input")
    unit = "spot" if report.package == "oncoverse-spatial" else "cell"
    size = f"{count(adata.n_obs, unit)}, by {count(adata.n_vars, 'feature')}"
    section.facts({"Size": size, "Source": source if isinstance(source, str) else None})
    read = {key: one["input"] for key, one in found.items() if "scale_basis" in one.get("input", ())}
    if not read:
        return
    names = ["source", "source_reason", "scale", "scale_basis", "species", "n_genes", "n_merged_columns"]
    table = pd.DataFrame.from_dict(read, orient="index").reindex(columns=names).rename_axis("read for")
    table = (
        table.reset_index().groupby(names, sort=False, dropna=False)["read for"].agg(", ".join).reset_index()
    )
    headings = ["matrix", "chosen because", "scale", "told by", "species", "genes", "merged columns"]
    section.table("The matrix that was read, and why.", table.set_axis([*headings, "read for"], axis=1))
    report.caution(
        table.scale_basis.eq("assumed").any(),
        "The values look logged, but nothing shows the base. They were read as a natural log. If that is "
        "wrong, run the tools again with scale=.",
    )
    report.caution(
        table.species.eq("mouse").any(),
        "These are mouse genes. The models and signatures were validated on human data only.",
    )


def check_subset(report: Report, n_now: int, n_then: Any, unit: str) -> None:
    report.caution(
        n_now != n_then,
        f"The object has {count(n_now, unit)}, but had {int(n_then):,} when it was analysed. The tables that "
        "the tools stored, and figures drawn from them, are of those.",
    )


def without_expression(adata: AnnData, rows: Any = None, obsm: Iterable[str] = ()) -> AnnData:
    """Copy the annotations of some rows, or of all, into memory. The matrices stay where they are."""
    from anndata import AnnData

    def taken(values: Any) -> Any:
        if hasattr(values, "iloc"):
            return _loaded(values if rows is None else values.iloc[rows]).set_axis(names)
        return _loaded(values if rows is None else values[rows])

    names = adata.obs_names if rows is None else adata.obs_names[rows]
    if not names.is_unique:  # anndata would warn of it again.
        names = pd.Index(np.arange(len(names)).astype(str))
    return AnnData(
        obs=taken(adata.obs),
        var=pd.DataFrame(index=np.arange(adata.n_vars).astype(str)),
        obsm={name: taken(adata.obsm[name]) for name in obsm if name in adata.obsm},
        uns=_loaded(adata.uns),
    )


def _loaded(value: Any) -> Any:
    """`read_lazy` leaves even the tables of `uns` on disk."""
    if hasattr(type(value), "to_memory"):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {name: _loaded(one) for name, one in value.items()}
    return value.compute() if hasattr(type(value), "compute") else value
