"""What every kind of reference offers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Expression
from oncoverse.core.model_tables import read_tables, with_tables
from oncoverse.core.modelfile import ModelFile

from .._names import UNKNOWN, Reason


@dataclass(frozen=True)
class Query:
    """Cells to label. `lineage` holds codes of `LINEAGES`, or `UNKNOWN_LINEAGE`, if they are settled."""

    expression: Expression
    lineage: NDArray[np.int8] | None = None
    exclude: frozenset[str] = frozenset()
    n_jobs: int | None = None
    min_confidence: float = 0.5


@dataclass
class Annotation:
    """What one reference makes of each cell.

    `reason` holds a `Reason`. `confidence` is that of the label, and NaN for an unknown cell. A reference of
    several atlases gives the label of each in `columns`.
    """

    labels: pd.Categorical[str]
    confidence: NDArray[np.float32]
    reason: NDArray[np.int8]
    lineage: NDArray[np.int8] | None = None
    lineage_confidence: NDArray[np.float32] | None = None
    lineage_shares: NDArray[np.float32] | None = None  # Cells by lineages, were each cell of one of them.
    columns: dict[str, pd.Categorical[str]] = field(default_factory=dict)
    column_lineages: dict[str, str] = field(default_factory=dict)
    n_genes_measured: int = 0

    @classmethod
    def from_codes(
        cls, names: Sequence[str], codes: NDArray[np.integer], confidence: NDArray, reason: NDArray[np.int8]
    ) -> Self:
        """Name each cell's code, or call the cell unknown if it has a reason."""
        known = reason == Reason.NONE
        categories = pd.Index([*names, UNKNOWN], dtype=object)
        labels = pd.Categorical.from_codes(np.where(known, codes, len(names)), categories)
        return cls(labels, np.where(known, confidence, np.nan).astype(np.float32), reason)


@dataclass(eq=False, repr=False, kw_only=True)
class Reference(ABC):
    """Labels, and a model that gives them to cells. :func:`~oncoverse.subtype.tl.train` makes one.

    Attributes
    ----------
    name
        Its column in `obsm["tme_labels"]`.
    labels
        The labels that it can give, besides `unknown`.
    genes
        The genes that it reads.
    lineages
        The lineages whose cells it labels. If empty, it labels any cell.
    origin
        How it was made and from what.
    tables
        Tables from training, by name, such as the results of cross-validation.
    """

    name: str
    labels: list[str]
    genes: list[str]
    lineages: tuple[str, ...] = ()
    origin: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    KIND: ClassVar[str]
    # Such a reference also gives lineages, and its labels are those of the built-in vocabulary.
    IS_HARMONISED: ClassVar[bool] = False

    @abstractmethod
    def predict(self, query: Query) -> Annotation:
        """Label every cell, with none of `query.exclude`. For `tl.annotate`, which users call instead."""

    def _arrays(self) -> Mapping[str, NDArray[Any]]:
        """Give the model's own arrays: the fields that its class adds."""
        return {own.name: getattr(self, own.name) for own in fields(self)[len(fields(Reference)) :]}

    @classmethod
    def _from_file(cls, file: ModelFile) -> Self:
        about: dict[str, Any] = dict(file.metadata) | {"lineages": tuple(file.metadata["lineages"])}
        arrays: dict[str, Any] = {name: array for name, array in file.arrays.items() if "." not in name}
        return cls(**about, **arrays, tables=read_tables(file))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the reference to a file, whole or not at all. Opening the file runs no code."""
        about = {name: getattr(self, name) for name in ("name", "labels", "genes", "lineages", "origin")}
        with_tables(ModelFile(self.KIND, self._arrays(), about), self.tables).save(path)

    @staticmethod
    def load(source: str | os.PathLike[str]) -> Reference:
        """Open `"builtin"`, `"sccancer2"`, or a file that :meth:`save` wrote."""
        from .loading import load_reference

        return load_reference(source)

    def check_coverage(self, positions: NDArray[np.int32], expression: Expression, least: int) -> None:
        """Refuse data that measure under `least` of the genes, whose positions are given."""
        if (n_measured := int(np.sum(positions >= 0))) < least:
            raise CoverageError(
                f"Too few shared genes: the data measure {n_measured} of the {len(positions):,} genes of the "
                f"reference {self.name!r}, which needs {least}. var_names start with "
                f"{list(expression.var_names[:3])}; they should be gene symbols or Ensembl ids. If the "
                "object was cut to variable genes, pass one that has them all."
            )

    def __repr__(self) -> str:
        scope = ", ".join(self.lineages) or "any lineage"
        return f"Reference({self.name!r}: {len(self.labels)} labels, {len(self.genes):,} genes, for {scope})"
