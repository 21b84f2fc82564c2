"""A genome build: its chromosomes, laid end to end on one axis."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

from ._text import TextTable, plain_name, read_table, table_of

_HUMAN = tuple(f"chr{name}" for name in (*range(1, 23), "X", "Y"))
# fmt: off
_SIZES = {
    "hg19": (
        249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
        141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
        81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560, 59373566,
    ),
    "hg38": (
        248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636,
        138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345,
        83257441, 80373285, 58617616, 64444167, 46709983, 50818468, 156040895, 57227415,
    ),
}
# fmt: on
_ALIASES = {
    "hg18": r"hg18|ncbi36|b36|36",
    "hg19": r"hg19|grch37(p\d+|lite)?|ncbi37|b37|hs37(d5)?|g1kv37|v37|assembly19|37",
    "hg38": r"hg38|grch38(p\d+|d1vd1)?|b38|hs38(dh|d1)?|assembly38|38",
    "chm13": r"hs1|(t2t)?chm13(v\d+)?",
    "mouse": r"mm(9|10|39)|grcm3[89]",
}
MAX_CHROMS = 1_000_000


def build_named(name: object) -> str | None:
    """The build that a name such as `GRCh37.p13` stands for."""
    plain = plain_name(re.sub(r"^(3\d)\.\d+$", r"\1", str(name)))
    return next((build for build, aliases in _ALIASES.items() if re.fullmatch(aliases, plain)), None)


def build_sized(sizes: Mapping[str, int]) -> str | None:
    """The build whose main chromosomes, of those that are given, have these sizes."""
    given = {plain_chrom(name): size for name, size in sizes.items()}
    for build, known in _SIZES.items():
        pairs = zip(map(plain_chrom, _HUMAN), known, strict=True)
        if (agree := [given[name] == size for name, size in pairs if name in given]) and all(agree):
            return build
    return None


def plain_chrom(name: object) -> str:
    """The spelling that `chr1`, `Chr1`, `1` and `1.0` share."""
    plain = str(name).strip().upper().removeprefix("CHR").removesuffix(".0")
    return "M" if plain == "MT" else plain


@dataclass(frozen=True, eq=False)
class Genome:
    name: str
    chroms: tuple[str, ...]
    sizes: NDArray[np.int64]

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each chromosome starts on the axis, and then where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def is_human(self) -> bool:
        return self.name in _SIZES

    def chrom_at(self, positions: NDArray[np.integer]) -> NDArray[np.intp]:
        return np.searchsorted(self.offsets, positions, side="right") - 1

    def codes(self, names: Iterable[object]) -> NDArray[np.int32]:
        """Give each name's place in `chroms`, however it is spelt, or -1."""
        if isinstance(getattr(names, "dtype", None), pd.CategoricalDtype):
            labels = pd.Categorical(names)  # type: ignore[call-overload]
            return np.append(self.codes(labels.categories.tolist()), np.int32(-1))[labels.codes]
        code_of = cache(lambda name: self._places.get(plain_chrom(name), -1))
        return np.fromiter(map(code_of, names), np.int32)

    @cached_property
    def _places(self) -> dict[str, int]:
        known = {plain_chrom(name): code for code, name in enumerate(self.chroms)}
        if self.is_human or ("22" in known and "23" not in known):
            known |= {number: known.get(name, -1) for number, name in (("23", "X"), ("24", "Y"))}
        return known


def _from_table(table: TextTable) -> Genome:
    if len(table.names) < 2 or not 0 < len(table) <= MAX_CHROMS:
        raise InputError(
            f"{table.source} must list from 1 to {MAX_CHROMS:,} chromosomes, each with its name and its size."
        )
    by_name = {plain_name(name): name for name in table.names}
    chrom = by_name.get("chrom", table.names[0])
    size = next((by_name[name] for name in ("size", "length", "end") if name in by_name), table.names[1])
    names, sizes = table.strings(chrom).to_pylist(), table.integers(size)
    plain = pd.Index(map(plain_chrom, names))
    table.refuse(np.asarray(plain == ""), chrom, "not the name of a chromosome")
    table.refuse(
        plain.duplicated(), chrom, "which is listed twice. Give each chromosome's name and size once"
    )
    table.refuse((sizes < 1) | (sizes >= 2**32), size, "not the size of a chromosome")
    if build := build_sized(dict(zip(names, sizes, strict=True))):
        is_main = plain.isin(list(map(plain_chrom, _HUMAN)))  # As when the build is given by name.
        return Genome(build, tuple(np.array(names, dtype=object)[is_main]), sizes[is_main])
    return Genome("custom", tuple(names), sizes.copy())


def as_genome(genome: object) -> Genome:
    """Read a name, a file or table of chromosome sizes, or a Genome."""
    if isinstance(genome, Genome):
        return genome
    if isinstance(genome, Mapping | pd.Series):
        genome = pd.DataFrame(list(genome.items()), columns=["chrom", "size"])
    if isinstance(genome, pd.DataFrame):
        return _from_table(table_of(genome.reset_index() if genome.shape[1] == 1 else genome, "the genome"))
    is_path = isinstance(genome, str | os.PathLike) and Path(genome).expanduser().is_file()
    if (build := build_named(genome)) in _SIZES and not (is_path and isinstance(genome, os.PathLike)):
        return Genome(build, _HUMAN, np.array(_SIZES[build]))
    if is_path:
        return _from_table(read_table(genome, is_header=None, what="chromosome sizes"))
    raise InputError(
        "genome must be 'hg19', 'hg38', a dict of chromosome sizes, or a chrom.sizes or .fai file; "
        f"got {genome!r}."
    )
