"""The templates and lineage weights that scCancer2's authors published, downloaded on first use."""

import csv
import gzip
import re
from copy import deepcopy
from functools import lru_cache
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.downloads import SCCANCER, Download, cache_folder, fetch_all
from oncoverse.core.genes import GeneIndex

from .._arrays import distinct
from .._names import LINEAGES
from .._vocabulary import harmonised, read_table, tree
from .atlases import AtlasSet

LICENCE = "MIT (the scCancer repository); cite scCancer2 and the atlases"
TEMPLATES = (
    "https://raw.githubusercontent.com/czythu/scCancer/ef0beaa710b06faa3233afd06cc9ff847edab109/inst/csv"
)
LINEAGE_WEIGHTS = Download(
    "sccancer2/cellTypeTemplates.RDS",
    f"{SCCANCER}/inst/rds/cellTypeTemplates.RDS",
    "97152d40b369c1343c7622eecd6bc6abb6320205a023ca5b3f8a1d38e15227d2",
    LICENCE,
)
# The authors' types, in the order of that file.
TYPES = {
    "Epithelial": "epithelial",
    "Endothelial": "endothelial",
    "Fibroblast": "fibroblast",
    "T.cells.CD4": "T/NK",
    "T.cells.CD8": "T/NK",
    "B.cells": "B/plasma",
    "NK.cells": "T/NK",
    "Myeloid.cells": "myeloid",
}
_FOLDERS = dict(
    zip(LINEAGES, ("T.cells", "B.cells", "Myeloid.cells", "Endothelial", "Fibroblast"), strict=False)
)
_CLONE = re.compile(r"^(RP\d+|CT[ABCD]|CH\d+|CMB9|GS1|SC22CB|XXbac)\.")  # As in RP11-796E2.4.
# In R's serialisation: what opens a vector of doubles with attributes, and a short ASCII string.
_DOUBLES, _STRING = b"\0\0\x02\x0e", b"\0\x04\0\x09\0\0\0"


def downloads() -> list[Download]:
    return [LINEAGE_WEIGHTS] + [
        Download(
            f"sccancer2_templates/{name}_model.csv",
            f"{TEMPLATES}/{_FOLDERS[lineage]}/{name}_model.csv",
            sha256,
            LICENCE,
        )
        for name, _, lineage, sha256 in read_table("sccancer2").to_numpy()
    ]


def read_lineage_weights(path: Path) -> list[tuple[list[str], NDArray[np.float64]]]:
    """Give each type's genes and weights. The hash fixes the layout; rdata would take seconds."""
    data, vectors, at = gzip.decompress(path.read_bytes()), [], 0
    for _ in TYPES:
        at = data.index(_DOUBLES, at) + 8
        n_genes = int.from_bytes(data[at - 4 : at])
        weights = np.frombuffer(data, ">f8", n_genes, at).astype(np.float64)
        strings = data.index(b"\0\0\0\x10" + n_genes.to_bytes(4), at + 8 * n_genes) + 8
        at = data.index(b"\0\0\0\xfe", strings)
        names = data[strings:at].decode().split(_STRING.decode())[1:]
        vectors.append(([name[1:] for name in names], weights))
    return vectors


def read_template(path: Path) -> tuple[list[str], list[str], NDArray[np.float32]]:
    """Give the genes, the labels and their log probabilities, genes by labels."""
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    return header[1:], [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32).T


def _symbols(names: list[str]) -> dict[str, str]:
    index = GeneIndex(pd.DataFrame(index=names))
    symbols = index.symbols()
    return {
        name: symbol
        for name, gene in zip(names, index.gene_of_column, strict=True)
        if (symbol := symbols[gene])
    }


def _current_names(intact: list[list[str]], altered: list[list[str]]) -> dict[str, str]:
    """Map each name to its current symbol, or else to what it was before R turned its hyphens into dots."""
    spelling = {name: name for name in chain(*intact)}
    before_r = {name.replace("-", "."): name for name in spelling}
    for name in dict.fromkeys(chain(*altered)):
        spelling.setdefault(name, before_r.get(name) or _CLONE.sub(r"\1-", name))
    names = list(dict.fromkeys(spelling.values()))
    symbols = _symbols(names)
    # The files are of different ages, and an old name is not resolved while its symbol is in the same list.
    symbols |= _symbols([name for name in names if name not in symbols])
    return {name: symbols.get(restored, restored) for name, restored in spelling.items()}


@lru_cache(maxsize=1)
def _load(_cache: Path) -> AtlasSet:
    weights_file, *template_files = fetch_all(downloads())
    vectors, templates = read_lineage_weights(weights_file), list(map(read_template, template_files))

    current = _current_names([genes for genes, _ in vectors], [genes for genes, *_ in templates])
    position = {name: i for i, name in enumerate(dict.fromkeys(current.values()))}

    def located(genes: list[str], values: NDArray) -> tuple[NDArray[np.int32], NDArray]:
        """Of two names that are now one gene, keep the one that is its symbol."""
        symbols = np.array([*map(current.get, genes)], dtype=object)
        order = np.argsort(symbols != np.array(genes, dtype=object), kind="stable")
        positions = distinct(np.fromiter(map(position.get, symbols[order]), np.int32))
        return positions[positions >= 0], values[order[positions >= 0]]

    type_weights = np.full((len(vectors), len(position)), np.nan)
    for row, (positions, weights) in zip(type_weights, starmap(located, vectors), strict=True):
        row[positions] = weights
    template_genes, values = zip(*(located(genes, values) for genes, _, values in templates), strict=True)
    atlases = read_table("sccancer2").drop(columns="sha256")
    atlases["label"] = pd.Series([labels for _, labels, _ in templates])
    atlases = atlases.explode("label", ignore_index=True)
    types = pd.DataFrame(TYPES.items(), columns=["type", "lineage"], dtype=object)
    types["subtype"] = np.where(types["type"] == "NK.cells", "NK cell", "")
    subtypes = tree()
    mapped = [*types.subtype, *(name for atlas in set(atlases.atlas) for name in harmonised(atlas).values())]
    reachable = subtypes.within[subtypes.names.isin(mapped)].any(axis=0) | (subtypes.parents < 0)
    return AtlasSet(
        name="sccancer2",
        labels=list(subtypes.names[reachable]),
        genes=list(position),
        origin={"method": "scCancer2's published templates", "source": TEMPLATES, "licence": LICENCE},
        tables={"atlases": atlases, "types": types},
        type_weights=type_weights,
        template_sizes=np.array([*map(len, template_genes)]),
        template_genes=np.concatenate(template_genes),
        log_probabilities=np.concatenate(values, axis=None),
    )


def sccancer2() -> AtlasSet:
    """Give the 21 templates and the lineage weights. The files are read once; each caller gets a copy."""
    loaded = _load(cache_folder())
    return deepcopy(loaded, {id(loaded.genes): loaded.genes.copy()})  # Spares a call for each name.
