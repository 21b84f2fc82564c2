"""What every analysis does around its work: check the files, keep a log, and write tables."""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from oncoverse.core.errors import InputError

from ._folder import whole_folder
from ._messages import collected, flags_of, say, with_flags

if TYPE_CHECKING:
    import pandas as pd
    import typer

_PACKAGES = ("core", "malignant", "subtype", "spatial", "survival", "bmr")
DISTRIBUTIONS = ("oncoverse", *(f"oncoverse-{name}" for name in _PACKAGES))


def check_input(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} may not be read. Check its permissions.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    if not (path.stat().st_size if path.is_file() else any(path.iterdir())):
        raise InputError(f"{path} is empty. Check the step that wrote it.")


def files_among(*sources: str) -> list[Path]:
    """Pick the files from values that may also be names, such as `default` or `hg19`."""
    return [Path(source) for source in sources if Path(source).is_file()]


@contextmanager
def results(
    context: typer.Context, inputs: Iterable[Path | None], *, warnings_name_people: bool = False
) -> Iterator[Path]:
    """Give the folder to write to, for a command with `--out` and `--overwrite`.

    Warnings wait for the end, so that a failure is one line. The reports repeat them, but name no one.
    """
    paths, out = [path for path in inputs if path is not None], Path(context.params["out"])
    for path in paths:
        check_input(path)
    record = {
        "command": context.command_path,
        "arguments": context.obj,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": {name: version(name) for name in DISTRIBUTIONS},
    }
    with (
        whole_folder(out, paths, record, overwrite=context.params["overwrite"]) as folder,
        collected() as notes,
    ):
        yield folder
        notes[:] = [(level, with_flags(text, flags_of(context.command))) for level, text in notes]
        lines = [f"{logging.getLevelName(level).lower()}: {text}" for level, text in notes]
        log = "\n".join([shlex.join(["oncoverse", *context.obj]), *lines, ""])
        (folder / "log.txt").write_text(log, "utf-8", "replace")
        if warnings := [text for level, text in notes if level >= logging.WARNING]:
            from oncoverse.core.report import add_warnings, count

            shown = [_without_folders(text, [*paths, folder]) for text in warnings]
            if warnings_name_people:
                shown = [f"Read log.txt: it has {count(len(warnings), 'warning')}, which may name donors."]
            for report in folder.glob("*.html"):
                add_warnings(report, shown)
    for text in warnings:
        say(f"warning: {text}")


def _without_folders(text: str, paths: Iterable[Path]) -> str:
    """The folders may name the user."""
    for path in sorted(paths, reverse=True):  # A file before its folder.
        text = text.replace(str(path), path.name or str(path))
    return text


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame | None]) -> None:
    """Write each table twice: as CSV that is safe in a spreadsheet, and as Parquet with exact values."""
    from pandas.api.types import infer_dtype

    from oncoverse.core.export import csv_chunks

    (folder / "parquet").mkdir(exist_ok=True)
    for name, table in tables.items():
        if table is None:
            continue
        with (folder / f"{name}.csv").open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(csv_chunks(table))
        mixed = {key: "str" for key, column in table.items() if infer_dtype(column).startswith("mixed")}
        table.astype(mixed).to_parquet(folder / "parquet" / f"{name}.parquet", index=False)


def by_row(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Make the index the first column, under a name that no column has."""
    while name in table:
        name += "_id"
    return table.rename_axis(name).reset_index()
