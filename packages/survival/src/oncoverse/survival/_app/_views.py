"""Show a visitor's results. Figures are drawn without pyplot, whose state all the visitors would share."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from htmltools import Tag, TagChild, TagList, tags
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from shiny import ui

from .._nomogram import Nomogram, survival_key
from .._nomogram._axes import as_percent
from ..pl._nomogram import draw
from ..pl._survival_curves import survival_curves
from ._page import box, hint, table
from ._scoring import Scored

MAX_ROWS = 200
N_CONTRIBUTIONS = 8
PADDING = 34  # Pixels, across a box.


def overview(result: Scored | str | None) -> TagChild:
    if result is None:
        return tags.div("Upload or enter a patient to see their risk and survival.", class_="box welcome")
    if isinstance(result, str):
        return tags.div(
            tags.strong("No results. "), result, id="problem", class_="alert alert-danger", role="alert"
        )
    names = {str(place): name for place, name in enumerate(result.table.index)}
    chooser = (
        ui.input_select("patient", f"Patient ({len(names):,})", names)
        if len(names) > 1
        else tags.h2(names["0"])
    )
    notes = tags.div(
        tags.ul(list(map(tags.li, result.notes))), id="notes", class_="alert alert-warning", role="status"
    )
    download = ui.download_button("download", "Download the table", class_="btn-primary btn-sm")
    return TagList(notes if result.notes else None, tags.div(chooser, download, class_="box toolbar"))


def patients(result: Scored, nomogram: Nomogram) -> Tag:
    figures = [_figures(row, nomogram) for _, row in result.table[:MAX_ROWS].iterrows()]
    rows = [
        [name, *(value for _, value, _ in own)]
        for name, own in zip(result.table.index, figures, strict=False)
    ]
    more = (
        hint(f"These are the first {MAX_ROWS}. The download has all.")
        if len(result.table) > MAX_ROWS
        else None
    )
    return box("All patients", table(["Patient", *(name for name, *_ in figures[0])], rows), more)


def patient(result: Scored, place: int, nomogram: Nomogram, width: int) -> TagChild:
    """`width` is in pixels."""
    row = result.table.iloc[place]
    if np.isnan(row.risk_score):
        return box(str(row.name), "This patient has values for too few of the model's genes to be scored.")
    figures = [
        tags.div(
            tags.span(name), tags.strong(value), tags.small(note), class_=f"box {row.risk_group * (at == 0)}"
        )
        for at, (name, value, note) in enumerate(_figures(row, nomogram))
    ]
    contributions = result.explain(place)
    across = 2 if width > 720 and contributions is not None and nomogram.baseline is not None else 1
    boxes = []
    if nomogram.baseline is not None:
        curve = _image(
            "Predicted survival",
            width // across,
            lambda ax: survival_curves(nomogram, row, ax=ax),
            "constrained",
        )
        has_bars = pd.notna(row.filter(regex="^survival_.*_low$")).any()
        boxes.append(box("Survival", curve, hint("Bars are 95% intervals.") if has_bars else None))
    if contributions is not None:
        boxes.append(box("What makes up the score", _contributions(contributions)))
    drawn = _image(
        "The nomogram with this patient", width, lambda ax: draw(ax, nomogram, row, fills_figure=True)
    )
    return TagList(
        tags.div(figures, class_="figures"),
        tags.div(boxes, class_="pair", style=f"--across: {across}") if boxes else None,
        box("Nomogram", drawn),
    )


def _figures(row: Any, nomogram: Nomogram) -> list[tuple[str, str, str]]:
    """Give each headline's name, value and note."""

    def show(key: str, form: Callable[[Any], str]) -> str:
        return form(row[key]) if pd.notna(row.get(key)) else ""

    with np.errstate(over="ignore"):
        ratio = np.exp(row.risk_score)
    found = [
        ("Risk group", show("risk_group", str.capitalize), "by the score"),
        ("Risk score", show("risk_score", "{:.2f}".format), f"hazard ratio {ratio:.3g}"),
    ]
    if "risk_support" in row:
        found.append(("Support", show("risk_support", "{:.0%}".format), "of the model"))
    for year in nomogram.years:
        chance, low, high = (show(survival_key(year) + end, as_percent) for end in ("", "_low", "_high"))
        found.append((f"{year:g}-year survival", chance, low and f"{low} to {high}"))
    return found


def _contributions(parts: pd.DataFrame) -> TagList:
    main = parts[parts.feature != "(constant)"][:N_CONTRIBUTIONS]
    rest = "All the rest", parts.contribution.sum() - main.contribution.sum()
    rows = [
        (name, f"{part:+.3f}") for name, part in (*zip(main.feature, main.contribution, strict=True), rest)
    ]
    return TagList(table(["Term", "Adds"], rows), hint("A positive term raises the risk."))


def _image(description: str, width: int, paint: Callable[[Axes], object], layout: Any = None) -> Tag:
    """A figure with a `layout` is drawn twice."""
    figure = Figure(figsize=((width - PADDING) / 96, 3.1), layout=layout)
    paint(figure.subplots())
    figure.savefig(file := io.BytesIO(), format="svg")
    return tags.img(
        src=f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}", alt=description
    )
