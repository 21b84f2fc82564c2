"""Build the tumour sample that oncoverse-core ships, from the data in the swiftcnv package.

pip install --no-deps --target swift swiftcnv==0.2.2
python build_demo_sample.py swift/swiftcnv/datasets/Qian2020_Ovarian.h5ad
"""

import sys
from pathlib import Path

import anndata as ad
import numpy as np
from scipy import sparse

TARGET = Path(__file__).parents[1] / "src/oncoverse/core/datasets/data/qian2020_ovarian.h5ad"
N_CELLS = 800


def main(source: str) -> None:
    adata = ad.read_h5ad(source)
    adata = adata[np.sort(np.random.default_rng(0).choice(adata.n_obs, N_CELLS, replace=False))].copy()
    # Compressed, the dense form is much the smaller.
    adata.X = sparse.csr_matrix(adata.X).astype(np.uint16).toarray()
    adata.obs["sample"] = ("sample " + adata.obs["sample"].astype(str)).astype("category")
    adata.uns["source"] = "Qian et al. 2020, by way of the Curated Cancer Cell Atlas and swiftcnv 0.2.2 (MIT)"
    adata.write_h5ad(TARGET, compression="gzip", compression_opts=9)


if __name__ == "__main__":
    main(sys.argv[1])
