"""What both analyses read from a scored cohort: its patients and their immune scores."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.slots import naming

from .._input.samples import sample_names
from .._scored import Scored, as_groups
from .panel import Features, Panel


def patient_table(cohort: Scored) -> pd.DataFrame:
    names, group = sample_names(cohort.clinical), as_groups(cohort.is_high)
    return pd.DataFrame({"cohort": cohort.name, "sample": names, "score": cohort.score, "group": group})


def score_panel(panel: Panel, cohort: Scored, *, is_optional: bool) -> Features:
    """A table of scores without expression will do if no option asked for any."""
    try:
        profiles = cohort.profiles()
    except InputError as error:
        if not (is_optional and cohort.layer is None and "There is no expression" in str(error)):
            raise
        families: Mapping[str, Any] = panel.families
        reason = "There is no expression."
        rows = [
            {"family": one, "feature": name, "reason": reason} for one in families for name in families[one]
        ]
        return Features.of(rows, len(cohort.score))
    with naming(cohort.name):
        return panel.score(profiles)
