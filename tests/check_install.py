"""Run by `./run build` in a bare environment: the named package works with nothing else installed."""

import importlib.util
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

import oncoverse as onco

for heavy in ("torch", "squidpy", "igraph", "spatialdata", "scanpy", "decoupler"):
    assert importlib.util.find_spec(heavy) is None, f"{heavy} was installed"
assert "site-packages" in onco.core.__file__

adata = onco.core.datasets.ovarian_tumour()
should_be_high = adata.obs["cell_type"] == "Epithelial"
if sys.argv[1] == "core":
    onco.core.tl.score_signatures(adata, {"epithelial": ["EPCAM", "KRT8", "KRT18"]}, method="ucell")
    score = adata.obsm["score_ucell"]["epithelial"]
    hint = ""
    try:
        print(onco.malignant)
    except ModuleNotFoundError as error:
        hint = str(error)
    assert "oncoverse-malignant" in hint
elif sys.argv[1] == "subtype":
    onco.subtype.tl.annotate(adata)
    score = adata.obs["tme_lineage"] == "epithelial"
elif sys.argv[1] == "spatial":
    adata = onco.spatial.datasets.simulated_slide(400)
    onco.spatial.tl.malignant_regions(adata)
    score, should_be_high = adata.obs["region_score"], adata.obs["tissue"] == "tumour"
    assert len(onco.spatial.datasets.ligand_receptor_pairs("consensus")) > 1000
elif sys.argv[1] == "survival":
    assert any(files("oncoverse.survival").joinpath("_app/www").iterdir())
    training, adata = onco.survival.datasets.simulated_cohorts((150, 200), effect=2).values()
    onco.survival.tl.predict(adata, onco.survival.tl.fit(training))
    score, should_be_high = np.exp(adata.obs["risk_score"]), adata.obs["true_risk"] > 0.3
elif sys.argv[1] == "bmr":
    cohort = onco.bmr.datasets.simulated_cohort(n_genes=200)
    mdata = onco.bmr.pp.build(cohort.mutations, cohort.elements, tracks=cohort.tracks, genome=cohort.genome)
    onco.bmr.tl.fit(mdata, n_bootstraps=3)
    onco.bmr.tl.burden_test(mdata)
    table = onco.bmr.get.results(mdata)
    score, should_be_high = -table["log10_pvalue"], table["element"].isin(cohort.drivers["element"])
elif sys.argv[1] == "meta":
    folder = Path(mkdtemp(dir="."))
    adata.write_h5ad(folder / "cells.h5ad")
    command = [Path(sys.executable).with_name("oncoverse"), "cells", folder / "cells.h5ad"]
    subprocess.run([*command, "--out", folder / "out"], check=True)
    assert "<img" in (folder / "out/malignant.html").read_text()
    score = pd.read_parquet(folder / "out/parquet/cells.parquet")["malignancy_score"].set_axis(
        adata.obs_names
    )
else:
    onco.malignant.tl.classify(adata)
    score = adata.obs["malignancy_score"]
assert score[should_be_high].mean() > 5 * score[~should_be_high].mean()
print(sys.argv[1], "works on Python", sys.version.split()[0])
