from __future__ import annotations

from importlib.resources import as_file, files
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from anndata import AnnData


def ovarian_tumour() -> AnnData:
    """Load 800 cells from four ovarian tumour samples. The data are bundled: nothing is downloaded.

    The cells are a random draw from Qian et al. 2020 (10x), by way of the Curated Cancer Cell Atlas and
    the swiftcnv package (MIT). No oncoverse model is trained on this study.

    Returns
    -------
    UMI counts of 12,000 genes, with the source's `obs["sample"]`, `obs["cell_type"]` and `obsm["X_umap"]`.
    The source labels the tumours' cancer cells `Epithelial`.
    """
    import anndata

    with as_file(files(__package__) / "data/qian2020_ovarian.h5ad") as path:
        adata = anndata.read_h5ad(path)
    adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
    return adata
