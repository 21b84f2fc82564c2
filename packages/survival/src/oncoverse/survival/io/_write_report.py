from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from oncoverse.core.errors import InputError
from oncoverse.core.report import Report

if TYPE_CHECKING:
    from .._model import Model


def write_report(
    model: Model | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    cohorts: Any = None,
    times: Any = None,
    time_key: Any = None,
    event_key: Any = None,
    time_unit: Any = None,
    event_value: Any = None,
    reference: str | None = None,
    layer: Any = None,
    scale: Any = None,
    title: str = "Prognostic model",
) -> None:
    """Write a model, and how well it does in other cohorts, as one HTML file, which needs no network.

    It names no patient, and holds no one's expression. See :doc:`/reports`.

    Parameters
    ----------
    model
        From :func:`~oncoverse.survival.tl.fit`, or the path of a saved one.
    path
        The file, whose name ends in `.html`. It is written whole or not at all, in place of an earlier one.
    cohorts
        Cohorts to test it in: a MuData, a dict of AnnData or DataFrames, or one of those. They are not
        changed. Those that trained the model are marked, and count for nothing in the findings.
    times, reference, layer, scale
        As in :func:`~oncoverse.survival.tl.evaluate`.
    time_key, event_key, time_unit, event_value
        The follow-up of `cohorts`, as in :func:`~oncoverse.survival.tl.fit`. By default the columns are those
        that the model was fitted on, or else `time` and `event`.
    title
        The heading of the page.
    """
    # Here, because the sections import the tools and plots, and some of those import the readers.
    from .._model import Model
    from ._report_model import add_model
    from ._report_tests import add_tests

    report = Report("survival", path, title)
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    if not isinstance(model, Model):
        raise InputError(
            f"model must come from survival.tl.fit, or be the path of one, not a {type(model).__name__}."
        )
    # The invented names last through any file, as a mark in uns would not.
    if all(re.fullmatch(r"SIM\d+", gene) for gene in model.genes):
        report.simulated = "The genes and the patients are invented."
    add_model(report, model)
    if cohorts is None:
        report.caution(True, "This report holds no test in an external cohort.")
    else:
        follow_up = {
            "time_key": time_key,
            "event_key": event_key,
            "time_unit": time_unit,
            "event_value": event_value,
        }
        add_tests(
            report, model, cohorts, times, follow_up, {"reference": reference, "layer": layer, "scale": scale}
        )
    report.write()
