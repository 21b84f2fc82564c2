"""Which of a VCF's columns are tumours, and what they are called."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning

from .samples import TCGA_DONOR

_NORMAL = re.compile(rf"(?i)(.*[\W_])?(normal|germline|control)\d*([\W_].*)?|{TCGA_DONOR.pattern}[-.]1\d.*")
_ROLE = re.compile(r"(?i)((tumou?r|primary|cancer|sample|unknown|none|default|dna|bam|variant)[\W_]*)+|t")
# The words of a path that callers add, and that differ between the files of one sample.
_STAGE = re.compile(
    r"(?i)(?<![^._-])(snvs?|snps?|mnvs?|indels?|somatic|consensus|filtered|pass|passed|annotated|ann|vep"
    r"|snpeff|results|variants|mutect2?|strelka2?|muse|varscan2?"
    r"|chr(?:\d+|[XYM])|vcfs?|b?gz)(?![^._-])"
)
_REMEDY = "Pass a dict from each sample's name to its files."


def _declared(header: Sequence[str], pattern: str) -> list[str]:
    return [match[1].strip() for line in header if (match := re.match(pattern, line))]


def declared_normals(header: Sequence[str], columns: Sequence[str]) -> list[str]:
    names = _declared(header, "##normal_sample=(.*)") + _declared(header, "##PEDIGREE=.*Original=([^,>]*)")
    return [column for column in columns if column in names]


def named_normals(columns: Sequence[str]) -> list[str]:
    """A study of normal tissue has nothing but normals, and then they are its samples."""
    normals = [column for column in columns if _NORMAL.fullmatch(column)]
    if not normals and len(columns) == 2:
        for normal, tumour in (columns, columns[::-1]):
            if (match := re.fullmatch(r"(?i)(.*[\d\W_]|)[NRB]", normal)) and re.fullmatch(
                f"(?i){re.escape(match[1])}T\\d*", tumour
            ):
                return [normal]
    return normals if len(normals) < len(columns) else []


def file_name(path: Path) -> tuple[str, Path]:
    """Give a name for the sample of a file that does not name it, and the folder that the name holds in."""
    folder = next((parent for parent in path.absolute().parents if _own_words(parent.name)), path.parent)
    return _own_words(path.name) or folder.name or path.name, folder


def _own_words(name: str) -> str:
    """The first run of words that no caller added."""
    return next(filter(None, (run.strip("._-") for run in _STAGE.split(name)[::2])), "")


def check_names(samples: pd.DataFrame) -> None:
    """Keep the VCFs of several donors from passing for one donor's."""
    first_folder: dict[str, Path] = {}
    first_file: dict[tuple[str, ...], Path] = {}
    paths = samples["path"].map(Path)
    for path in paths[samples["is_named_by_file"]]:
        name, folder = file_name(path)
        twin = first_file.setdefault((name, *_STAGE.findall(path.name)), path)
        if first_folder.setdefault(name, folder) != folder or twin.name != path.name:
            raise InputError(
                f"{path} does not name its sample, and its path gives {name!r}, as another file's does. "
                f"They may be one sample or two. {_REMEDY}"
            )
    if samples["sample"].nunique() == 1 and len(set(map(file_name, paths))) > 1:
        message = f"Every VCF calls its sample {samples['sample'].iloc[0]!r}, so all count as one. {_REMEDY}"
        warnings.warn(message, OncoverseWarning, stacklevel=5)


def own_name(column: str, header: Sequence[str]) -> str | None:
    """Many callers name the column TUMOR, and some of them give the sample's name in the header."""
    if not _ROLE.fullmatch(column):
        return column
    names = _declared(header, f'##SAMPLE=<ID={column},(?:.*,)?(?:NAME|SampleName)="?([^,>"]+)')
    return next((name for name in names if not _ROLE.fullmatch(name)), None)
