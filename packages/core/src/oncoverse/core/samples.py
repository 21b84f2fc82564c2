"""Find the samples, which are the unit of a test on cells."""

from __future__ import annotations

import logging
import re
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .counts import cross_count
from .errors import InputError
from .expression import rna_of
from .slots import MISSING, as_groups, check_few, earlier_params, few_groups, obs_groups

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
SampleKey = str | Literal[False] | None
# Patients come first: two samples of one patient are not independent.
_STEMS = ("patient", "donor", "subject", "individual", "participant", "sample", "origident")
_ENDINGS = "(|s|ids?|names?|no|nr|num|number|code|label|uuid)"


class Samples(NamedTuple):
    """The column that was read, or None if cells are the unit, and each cell's place in `names`, or -1."""

    key: str | None
    codes: NDArray[np.intp]
    names: pd.Index

    @property
    def unit(self) -> str:
        return "cell" if self.key is None else "sample"


def labelled(groups: pd.Categorical) -> tuple[NDArray[np.intp], pd.Index]:
    """Give the codes and names of groups, with -1 for the cells that have no value."""
    names = groups.categories.drop(MISSING, errors="ignore")
    return names.get_indexer(groups.categories)[groups.codes], names


def find_samples(data: Any, sample_key: SampleKey, *, besides: str | None = None) -> Samples:
    """Read the samples of an AnnData, or of a MuData's RNA. False makes cells the unit.

    None looks, `besides` the column of the groups, for one that plainly names samples, and then for the one
    that `malignant.tl.classify` was given.
    """
    adata = rna_of(data)
    if sample_key is None:
        sample_key = _likely_column(data, besides)
    if sample_key is False:
        return Samples(None, np.zeros(adata.n_obs, dtype=np.intp), pd.Index(["all cells"]))
    codes, names = labelled(check_few(sample_groups(data, sample_key), sample_key, "sample_key"))
    if len(names) < 2 or sample_key == besides:
        raise InputError(
            f"obs[{sample_key!r}] gives each group one sample at most, so samples cannot be compared. "
            "Pass sample_key=False for a test on cells, which says nothing of other patients."
        )
    if n_left_out := np.count_nonzero(codes < 0):
        logger.warning("Left out %d cells that have no value in obs[%r].", n_left_out, sample_key)
    return Samples(sample_key, codes, names)


def sample_groups(data: Any, key: str) -> pd.Categorical:
    """Read a column of the cells' `obs`, or else of their MuData's, where samples are often kept."""
    adata = rna_of(data)
    if not isinstance(key, str) or key in adata.obs or key not in data.obs:
        return obs_groups(adata, key, "sample_key")
    column = data.obs[key]
    if not column.index.equals(adata.obs_names):
        if not (column.index.is_unique and adata.obs_names.isin(column.index).all()):
            raise InputError(
                f"The MuData's obs[{key!r}] cannot be matched to the RNA's cells by their names. "
                "Copy it to the RNA modality's obs."
            )
        column = column.reindex(adata.obs_names)
    return as_groups(column)


def _likely_column(data: Any, besides: str | None) -> str | Literal[False]:
    adata = rna_of(data)
    columns = (name for name in (*adata.obs, *data.obs) if name != besides)
    spelt = {name: "".join(filter(str.isalnum, str(name).lower())) for name in columns}
    names = [name for stem in _STEMS for name in spelt if re.fullmatch(stem + _ENDINGS, spelt[name])]
    names += [earlier_params(adata, key).get("sample_key") for key in (besides, "malignancy") if key]
    for name in filter(spelt.__contains__, names):
        if 1 < len(labelled(sample_groups(data, name))[1]) <= adata.n_obs / 2:
            logger.warning(
                "Reading obs[%r] as the samples. Pass sample_key to choose another column, or "
                "sample_key=False to test cells.",
                name,
            )
            return name
    logger.warning(
        "Found no column of obs that names several samples, so cells are tested as independent and the "
        "p-values say nothing of other patients. If there is one, give it as sample_key."
    )
    return False


def read_groups(adata: AnnData, groupby: str) -> tuple[NDArray[np.intp], pd.Index]:
    """Read the groups to compare, as `labelled` gives them."""
    codes, names = labelled(few_groups(adata, groupby, "groupby"))
    if not 2 <= len(names) <= max(adata.n_obs / 2, 2):
        raise InputError(
            f"obs[{groupby!r}] has {len(names):,} values among {adata.n_obs:,} cells. Name a column that "
            "puts the cells in two groups or more, such as cell types."
        )
    return codes, names


def large_groups(
    codes: NDArray[np.intp], names: pd.Index, samples: Samples, min_cells: int
) -> tuple[NDArray[np.bool_], NDArray[np.intp], pd.Index]:
    """Keep the cells whose group has `min_cells` in their sample. Give them, their groups and the names."""
    is_kept = (codes >= 0) & (samples.codes >= 0)
    sizes = cross_count((codes[is_kept], samples.codes[is_kept]), (len(names), len(samples.names)))
    is_kept &= sizes[codes, samples.codes] >= min_cells
    used, groups = np.unique(codes[is_kept], return_inverse=True)
    rule = f"{min_cells} cells" + " in a sample" * bool(samples.key)
    if len(used) < 2:
        raise InputError(f"Fewer than two groups have {rule}. Lower min_cells, or merge groups.")
    if dropped := list(names.delete(used)):
        logger.warning("Left out the groups %s, which do not have %s.", dropped[:10], rule)
    return is_kept, groups, names[used]
