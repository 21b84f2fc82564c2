"""What holds for every public function of every package."""

import importlib.util
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import oncoverse as onco

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{package}.{group}.{name}": getattr(module, name)
    for package in dir(onco)
    for group in ("pp", "tl", "pl", "get", "io", "datasets")
    if (module := getattr(getattr(onco, package), group, None))
    for name in module.__all__
}
OPTIONS = {
    "layer",
    "use_raw",
    "scale",
    "key_added",
    "sample_key",
    "library_key",
    "table_key",
    "rng",
    "n_jobs",
    "ax",
}
TOOLS = {
    "core.tl.score_signatures": lambda data: onco.core.tl.score_signatures(
        data, {"T/NK cells": ["CD3D", "NKG7", "CD2"]}, method=["aucell", "module"]
    ),
    "malignant.tl.classify": lambda data: onco.malignant.tl.classify(data, sample_key="sample"),
}


def test_every_tool_is_exercised_here():
    assert set(TOOLS) == {name for name in PUBLIC if ".tl." in name}


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_and_documentation(name):
    function, group = PUBLIC[name], name.split(".")[1]
    parameters = inspect.signature(function).parameters
    assert not {"copy", "inplace"} & set(parameters)
    assert all(
        parameters[option].kind is inspect.Parameter.KEYWORD_ONLY for option in OPTIONS & set(parameters)
    )
    if group in ("tl", "pl", "get"):
        assert next(iter(parameters)) == "adata"
    if group == "pl":
        assert "ax" in parameters
    assert all(re.search(rf"\b{parameter}\b", function.__doc__) for parameter in parameters)
    assert name in (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_only_adds_and_what_it_adds_can_be_saved(name, tumour, normalised, tmp_path):
    adata = normalised(tumour)
    adata.layers["counts"] = tumour.X
    before = adata.copy()
    assert TOOLS[name](adata) is None
    for matrix, original in ((adata.X, before.X), (adata.layers["counts"], before.layers["counts"])):
        np.testing.assert_array_equal(matrix.data, original.data)
        np.testing.assert_array_equal(matrix.indices, original.indices)
    pd.testing.assert_frame_equal(adata.var, before.var)
    pd.testing.assert_frame_equal(adata.obs[before.obs.columns], before.obs)
    added = [key for key in adata.uns if key not in before.uns and not key.endswith("_colors")]
    assert added
    assert all(re.fullmatch(r"[\w.-]+", key) for key in [*adata.obs, *adata.obsm, *adata.uns])

    adata.write_h5ad(tmp_path / "a.h5ad")
    adata.write_zarr(tmp_path / "a.zarr")
    for saved in (ad.read_h5ad(tmp_path / "a.h5ad"), ad.read_zarr(tmp_path / "a.zarr")):
        assert saved.obs.to_csv() == adata.obs.to_csv()
        for key in added:
            np.testing.assert_equal(saved.uns[key]["params"], adata.uns[key]["params"])
            assert saved.uns[key]["input"] == adata.uns[key]["input"]
        for key in set(adata.obsm) - set(before.obsm):
            assert saved.obsm[key].to_csv() == adata.obsm[key].to_csv()


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_writes_to_the_rna_of_a_mudata(name, tumour):
    protein = ad.AnnData(np.ones((tumour.n_obs, 2), dtype=np.float32), obs=tumour.obs[[]])
    modalities = {"protein": protein, "rna": tumour.copy()}
    # mudata cannot be imported beside anndata 0.14, so the newest stack has only its interface.
    has_mudata = importlib.util.find_spec("mudata")
    mdata = (
        importlib.import_module("mudata").MuData(modalities)
        if has_mudata
        else SimpleNamespace(mod=modalities, obs=None)
    )
    TOOLS[name](mdata)
    TOOLS[name](tumour)
    assert set(mdata.mod["rna"].uns) == set(tumour.uns)
    assert mdata.mod["rna"].obs.to_csv() == tumour.obs.to_csv()


def run_python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
    ).stdout


def test_classifying_imports_no_heavy_library():
    code = (
        "import sys; from oncoverse import core, malignant;"
        "malignant.tl.classify(core.datasets.ovarian_tumour());"
        "print(sorted({'torch', 'scanpy', 'squidpy', 'sklearn', 'matplotlib.pyplot'} & set(sys.modules)))"
    )
    assert run_python("-c", code).strip() == "[]"


def test_the_demo_writes_its_figures(tmp_path):
    assert "Epithelial" in run_python(str(ROOT / "examples/demo.py"), str(tmp_path))
    assert len(list(tmp_path.glob("*.png"))) == 4


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/getting_started.md", "packages/malignant/README.md", "packages/core/README.md"],
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    assert blocks
    run_python("-c", "\n".join(["import matplotlib; matplotlib.use('agg')", *blocks]), cwd=tmp_path)
