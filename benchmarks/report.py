"""What the benchmarks share: the real data, tables in Markdown, and the verdict on each target."""

import logging
import operator
import os
import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "packages/malignant/training"))
import studies

# The shared copies of the downloads are laid out as the cache is.
os.environ["ONCOVERSE_CACHE"] = str(studies.DATA / "downloads")
logging.getLogger("oncoverse").setLevel(logging.ERROR)  # A licence would be shown at every call.

__all__ = ["check_targets", "print_table", "studies"]
_RELATIONS = {"<": operator.lt, ">=": operator.ge}


def print_table(table: pd.DataFrame, digits: int = 3) -> None:
    def text(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    lines = [list(table.columns), ["---"] * table.shape[1], *table.itertuples(index=False)]
    print("", *("| " + " | ".join(map(text, line)) + " |" for line in lines), sep="\n", flush=True)


def check_targets(targets: list[tuple[str, float, str, float]]) -> None:
    rows = [
        (name, value, f"{relation} {bound:.3g}", "met" if _RELATIONS[relation](value, bound) else "MISSED")
        for name, value, relation, bound in targets
    ]
    table = pd.DataFrame(rows, columns=["measure", "measured", "target", "verdict"])
    print_table(table)
    sys.exit(int((table.verdict == "MISSED").any()))
