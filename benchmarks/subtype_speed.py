"""Time and memory of `annotate` beside CellTypist with one model. Exits with 1 if a target is missed."""

import argparse
import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from report import check_targets, print_table
from scipy import sparse
from speed import TARGET_SIZES, beside, measure, write_input

# CellTypist's own models need a download. This is the shape of its default one, which sets its time.
MODEL_GENES, MODEL_LABELS = 6639, 98
OURS = {"annotate builtin": "built-in", "annotate sccancer2": "21 atlases"}


def write_peer_model(folder: Path, path: Path) -> None:
    """Train CellTypist for a moment on made-up labels, and on the genes that most cells express."""
    import celltypist
    from tasks import read_input

    adata = read_input(folder)[0][:2000]
    genes = np.sort(np.argsort(-adata.X.getnnz(axis=0), kind="stable")[:MODEL_GENES])
    cells = ad.AnnData(sparse.csr_matrix(adata.X[:, genes].log1p()), var=adata.var.iloc[genes])
    labels = (np.arange(cells.n_obs) % MODEL_LABELS).astype(str)
    celltypist.train(cells, labels, check_expression=False, use_SGD=True, max_iter=1).write(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[2_000, *TARGET_SIZES])
    rows = []
    for n_cells in parser.parse_args().cells:
        # CellTypist reads only log1p of counts per 10,000, and is not charged for making them.
        for logged in (True, False):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                write_input(folder, n_cells, logged, total=1e4)
                if logged:
                    os.environ["CELLTYPIST_FOLDER"] = name
                    write_peer_model(folder, folder / "model.pkl")
                    peer = measure(
                        "celltypist", folder, 3 if n_cells < 50_000 else 0, PEER_MODEL=f"{name}/model.pkl"
                    )
                for task, reference in OURS.items():
                    case = {
                        "cells": n_cells,
                        "reference": reference,
                        "scale": "log1p" if logged else "counts",
                    }
                    rows.append(case | beside(task, folder, peer))
    print_table(pd.DataFrame(rows), digits=2)
    check_targets(
        [
            (
                f"{row['reference']}, {row['cells']:,} cells, {row['scale']}: {column}",
                row[column],
                relation,
                bound,
            )
            for row in rows
            for column, relation, bound in (("times faster", ">=", 10), ("ours MB", "<", 300))
            if row["cells"] in TARGET_SIZES
        ]
    )


if __name__ == "__main__":
    main()
