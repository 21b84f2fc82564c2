import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.genes import restore_dates
from oncoverse.core.reading import read_lines

MAX_BYTES = 16 * 2**20
_KEYWORD = re.compile(r"(not )?expressed( above| below| between)?|subtype of|references")
_NO_GENE = re.compile(r"[\s:;>\"']")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    if not path.is_file():
        raise InputError(f"There is no marker file at {path}. Give a Garnett file, or a dict of gene lists.")
    for number, line in enumerate(read_lines(path, MAX_BYTES), 1):
        if text := " ".join(line.partition("#")[0].split()):
            yield number, text


def _statements(path: Path) -> Iterator[tuple[int, str, str]]:
    """Give each line's number, its descriptor (">" for a name) and the rest. A last comma continues one."""
    open_descriptor = None
    for number, text in _lines(path):
        head, colon, rest = text.partition(":")
        descriptor = head.strip().lower()
        if text.startswith(">"):
            descriptor, rest = ">", text[1:]
        elif open_descriptor and not (colon and _KEYWORD.fullmatch(descriptor)):
            descriptor, rest = open_descriptor, text
        elif not (colon and descriptor):
            raise InputError(
                f"{path}, line {number}: {text[:60]!r} is neither '>cell type' nor 'expressed: gene, gene'. "
                "To continue a list, end the line before with a comma. Start a comment with '#'."
            )
        open_descriptor = descriptor if text.endswith(",") and descriptor != ">" else None
        yield number, descriptor, rest.strip(" ,")


def read_markers(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read the marker genes of cell types from a Garnett file.

    A cell type is a line `>name` and one or more lines `expressed: gene, gene`. A line that ends with a
    comma continues on the next. `#` comments and `references:` are skipped. Garnett's other descriptors
    (`not expressed`, `subtype of`, `expressed above`, `below` and `between`, and metadata) have no place
    in a list of markers: a warning names each one that was left out.

    Parameters
    ----------
    path
        A UTF-8 text file of up to 16 MB.

    Returns
    -------
    The expressed genes of each cell type, in the order of the file and without repeats.
    """
    path = Path(path).expanduser()
    markers: dict[str, list[str]] = {}
    first_line: dict[str, int] = {}
    unused, name = [], None
    for number, descriptor, rest in _statements(path):
        place = f"{path}, line {number}"
        if descriptor == ">":
            if not rest or "expressed:" in rest.lower():
                raise InputError(f"{place}: '>' must be followed by the name of a cell type, and no more.")
            if rest in markers:
                raise InputError(f"{place}: {rest!r} is already defined on line {first_line[rest]}.")
            name, markers[rest], first_line[rest] = rest, [], number
        elif name is None:
            raise InputError(f"{place}: '{descriptor}:' comes before any cell type. Start with '>name'.")
        elif descriptor == "expressed":
            genes = restore_dates(filter(None, map(str.strip, rest.split(","))), place)
            if _NO_GENE.search("".join(genes)):
                faulty = next(filter(_NO_GENE.search, genes))
                raise InputError(
                    f"{place}: {faulty!r} is not one gene. Put commas between genes, and no quotes."
                )
            markers[name] += genes
        elif descriptor != "references":
            unused.append(f"'{descriptor}:' on line {number}")
    if not markers:
        raise InputError(
            f"{path} defines no cell type. Each is '>name', then a line 'expressed: gene, gene'."
        )
    for name, genes in markers.items():
        if not genes:
            raise InputError(
                f"{path}, line {first_line[name]}: {name!r} has no markers. Add 'expressed: gene, gene'."
            )
    if unused:
        message = f"{path}: only 'expressed:' is used. Left out: {', '.join(unused)}."
        warnings.warn(message, OncoverseWarning, stacklevel=2)
    return {name: list(dict.fromkeys(genes)) for name, genes in markers.items()}
