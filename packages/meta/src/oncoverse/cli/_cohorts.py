"""Cohorts as the command line names them: [NAME=]EXPRESSION[,CLINICAL]."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import BadParameter

from oncoverse.core.errors import InputError

from ._messages import reading

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")


@dataclass(frozen=True)
class Cohort:
    name: str
    expression: Path
    clinical: Path | None

    @classmethod
    def of(cls, text: str) -> Cohort:
        name, files = "", [text]
        if not os.path.exists(text):  # noqa: PTH110  A real file's name may have either mark.
            name, _, rest = text.partition("=") if re.match(r"[^/\\,=]+=", text) else ("", "", text)
            files = [rest] if os.path.exists(rest) else rest.split(",")  # noqa: PTH110
        if len(files) > 2 or not all(files):
            raise BadParameter(f"{text!r} is not a cohort. Write [NAME=]EXPRESSION[,CLINICAL]")
        expression, *clinical = (Path(file).expanduser() for file in files)
        return cls(
            name or Path(expression.name.removesuffix(".gz")).stem, expression, next(iter(clinical), None)
        )

    def _expression(self) -> Any:
        from ._stores import is_store, read_store

        return read_store(self.expression) if is_store(self.expression) else self.expression

    def followed(self, options: Mapping[str, Any]) -> AnnData:
        """Read the patients who have follow-up."""
        from oncoverse import survival

        try:
            with reading(self.expression, "expression"):
                adata = survival.pp.cohort(self._expression(), self.clinical, **options)
        except InputError as error:
            raise InputError(f"Cohort {self.name}: {error}") from error
        chosen = (f"{key}={value}" for key, value in adata.uns["cohort"]["params"].items())
        logger.info("Cohort %s: %d patients, read with %s.", self.name, adata.n_obs, "; ".join(chosen))
        return adata

    def samples(self, genes_in: Any, id_key: str | None) -> AnnData:
        """Read every sample, for scoring. The clinical table only gives covariates."""
        from oncoverse.survival import io
        from oncoverse.survival.pp._matching import find_ids, match

        with reading(self.expression, "expression"):
            source = self._expression()
            adata = io.read_expression(source, genes_in=genes_in) if isinstance(source, Path) else source
        if self.clinical is not None:
            clinical, names = io.read_clinical(self.clinical, id_key=id_key), list(adata.obs_names)
            _, ids = find_ids(clinical, names, id_key)
            rows, n_rows = match(names, ids), Counter(ids)
            if twice := [ids[row] for row in rows if row >= 0 and n_rows[ids[row]] > 1]:
                raise InputError(f"{self.clinical} has several rows for {twice[0]!r}. Keep one.")
            if n_unlisted := (rows < 0).sum():
                logger.warning("%s lacks %d of the samples.", self.clinical, n_unlisted)
            own = clinical.reset_index(drop=True).reindex(rows)
            adata.obs = adata.obs.assign(**{str(key): column.array for key, column in own.items()})
        return adata


def parse(*groups: Sequence[str] | None) -> list[list[Cohort]]:
    parsed = [list(map(Cohort.of, group or ())) for group in groups]
    names = [cohort.name for group in parsed for cohort in group]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadParameter(f"two cohorts are named {twice[0]!r}. Name them, as in NAME=FILE")
    return parsed


def paths_of(cohorts: Sequence[Cohort]) -> list[Path | None]:
    return [path for cohort in cohorts for path in (cohort.expression, cohort.clinical)]


def for_cohort(values: Sequence[str] | None, name: str, cohorts: Sequence[Cohort]) -> str | None:
    """Choose among the values of a flag: `NAME=VALUE` is for that cohort, and a bare one for the rest."""
    names = [cohort.name for cohort in cohorts]
    chosen: dict[str | None, str] = {}
    for text in values or ():
        owner, mark, value = text.partition("=")
        if mark and owner not in names:
            raise BadParameter(f"{text!r} names no cohort. The cohorts are {', '.join(names)}")
        key = owner if mark else None
        if key in chosen:
            raise BadParameter(f"{chosen[key]!r} and {text!r} are for the same cohorts. Write NAME=VALUE")
        chosen[key] = value if mark else text
    return chosen.get(name, chosen.get(None))
