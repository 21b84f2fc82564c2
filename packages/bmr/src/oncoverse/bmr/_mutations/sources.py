"""Find the files that were meant, and read each by its format."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from oncoverse.core.compute import ordered_map, progress
from oncoverse.core.errors import InputError

from .._inputs import each
from .._text import NoHeaderError, find_layout, local_file
from . import tables, vcf
from .calls import Calls, Options
from .columns import roles_of
from .vcf_samples import check_names

type Source = tuple[Path | pd.DataFrame, str | None]  # With the sample's name, where the user gave one.

_NAME = re.compile(r"(?i)[^.].*\.(vcf|maf)(\.b?gz)?")
_WHAT = "mutations (a MAF, a VCF, or a table with chrom, pos, ref, alt and donor)"


def _files(source: Any) -> list[Path | pd.DataFrame]:
    if isinstance(source, pd.DataFrame):
        return [source]
    if not (
        isinstance(source, str | os.PathLike) and source and (folder := Path(source).expanduser()).is_dir()
    ):
        return [local_file(source, _WHAT)]
    files = [file for file in sorted(folder.iterdir()) if _NAME.fullmatch(file.name)]
    if not files:
        raise InputError(f"The folder {folder} holds no .vcf or .maf files. Pass the files in a list.")
    return [local_file(file, _WHAT) for file in files]


def _read(source: Source, options: Options) -> Calls:
    origin, name = source
    if isinstance(origin, pd.DataFrame):
        return tables.read_frame(origin, options, name)
    try:
        layout = find_layout(
            origin, lambda names: len({"chrom", "position", "ref", "alt"} & set(roles_of(names))) > 1, _WHAT
        )
    except NoHeaderError:
        layout = find_layout(origin, None, _WHAT)
        first = next(layout.records(), (0, []))[1]
        if len(first) < 6 or not re.fullmatch(r"(?i)(\d\S* ){2}([ACGTN-]+ ){2}", " ".join(first[1:5]) + " "):
            raise
    return (vcf.read_file if vcf.is_vcf(layout.names) else tables.read_file)(layout, options, name)


def read_calls(mutations: Any, options: Options) -> list[Calls]:
    sources = [(file, name or None) for source, name in each(mutations) for file in _files(source)]
    if not sources:
        raise InputError(f"The list of files is empty. Give {_WHAT}.")
    if len(sources) == 1:
        return [_read(sources[0], options)]
    serial = replace(options, threads=1)
    reading = ordered_map(lambda source: _read(source, serial), sources, options.threads)
    parts = list(progress(reading, total=len(sources), unit="file"))
    if unnamed := [part.samples for part in parts if "path" in part.samples]:
        check_names(pd.concat(unnamed, ignore_index=True))
    return parts
