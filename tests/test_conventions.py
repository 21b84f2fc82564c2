"""What holds for every public function of every package."""

import inspect
import json
import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import anndata as ad
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import zarr
from mudata import MuData
from scipy import sparse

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
# The one name of each thing, and the names that it must not have.
VOCABULARY = {
    "sample_key": "batch_key sample_col sample",
    "patient_key": "donor_key subject_key patient_col",
    "groupby": "group_by group_key",
    "key_added": "out_key result_key",
    "rng": "seed random_state random_seed",
    "n_jobs": "threads n_threads n_cores n_workers",
    "fdr": "alpha max_qvalue max_fdr qvalue",
    "n_permutations": "n_perms n_perm permutations",
    "n_bootstraps": "n_boot n_bootstrap",
    "n_folds": "folds cv",
    "n_top": "n top top_n n_rows",
    "n_genes": "n_top_genes",
    "kind": "show view",
    "ax": "axes axis",
}
# Released before the vocabulary was fixed. Add nothing here.
OTHER_NAMES = {
    "donor_key": "bmr.io.read_mutations bmr.tl.expression_association",
    "alpha": "core.pl.pathway_activity spatial.get.interaction_summary spatial.pl.boundary_interactions "
    "spatial.pl.signalling spatial.pl.slide survival.tl.targets",
    "max_qvalue": "malignant.tl.gene_program",
    "folds": "subtype.tl.train",
    "n": "survival.pl.drug_response survival.pl.explanation survival.pl.rank_drugs survival.pl.reversal "
    "survival.pl.weights",
    "n_rows": "malignant.pl.disagreements malignant.pl.enrichment",
    "n_top_genes": "malignant.tl.train",
    "show": "malignant.pl.disagreements subtype.pl.similarity survival.pl.lasso_path",
    "view": "survival.pl.cohort_pca",
}
# Tables say pvalue, qvalue, ci_low, ci_high and log2_fold_change.
OTHER_COLUMNS = re.compile(r"[pq]|[pq]_?vals?|[pq]_values?|p_?adj\w*|fdr|(ci_)?(lower|upper)|log2?_?fc")
DEFAULTS = dict.fromkeys(["layer", "use_raw", "scale", "library_key", "table_key", "n_jobs", "ax"])
DEFAULTS |= {"sample_key": None, "patient_key": None, "rng": 0, "fdr": 0.05}
CANCER = {"label_key": "cell_type", "malignant_labels": "Epithelial"}
SETS = {"T/NK cells": ["CD3D", "NKG7", "CD2"]}
PATHWAYS = {
    "keratins/claudins": ["KRT7", "KRT8", "KRT18", "KRT19", "CLDN3", "CLDN4"],
    "matrix": ["COL1A1", "COL1A2", "COL3A1", "DCN", "LUM", "FN1"],
}
BY_STAGE = {"groupby": "stage", "sample_key": "donor"}
tl, tme = onco.malignant.tl, onco.subtype.tl


def after(first, tool, **options):
    return lambda data: first(data) or tool(data, **options)


TOOLS = {
    "core.tl.score_signatures": partial(
        onco.core.tl.score_signatures, gene_sets=SETS, method=["aucell", "module"]
    ),
    "core.tl.differential_expression": partial(onco.core.tl.differential_expression, groupby="cell_type"),
    "core.tl.compare_groups": partial(onco.core.tl.compare_groups, keys="EPCAM", **BY_STAGE),
    "core.tl.pathway_activity": partial(
        onco.core.tl.pathway_activity,
        gene_sets=PATHWAYS,
        groupby="stage",
        sample_key=False,
        n_permutations=200,
    ),
    "malignant.tl.gene_program": partial(
        tl.gene_program,
        gene_sets=PATHWAYS,
        groupby="cell_type",
        group="Epithelial",
        reference="Fibroblast",
        method="wilcoxon",
    ),
    "malignant.tl.potency": tl.potency,
    "malignant.tl.pseudotime_trend": after(
        tl.potency, tl.pseudotime_trend, keys="EPCAM", time_key="potency", sample_key="donor"
    ),
    "malignant.tl.regulons": partial(tl.regulons, net=PATHWAYS, **BY_STAGE),
    "spatial.tl.signalling": partial(onco.spatial.tl.signalling, groupby="stage", sample_key="sample"),
    "malignant.tl.classify": partial(tl.classify, sample_key="sample"),
    "malignant.tl.infer_cnv": tl.infer_cnv,
    "malignant.tl.subclones": after(tl.infer_cnv, tl.subclones),
    "malignant.tl.cell_cycle": tl.cell_cycle,
    "malignant.tl.cell_states": partial(tl.cell_states, collection="cancersea"),
    "malignant.tl.stemness": tl.stemness,
    "malignant.tl.evaluate": after(tl.classify, tl.evaluate, **CANCER, groupby="sample"),
    "malignant.tl.disagreements": after(
        tl.classify, tl.disagreements, **CANCER, gene_sets=SETS, pathways=False
    ),
    "malignant.tl.progression": after(
        tl.classify, tl.progression, stage_key="stage", order=["early", "late"], sample_key="donor"
    ),
    "subtype.tl.annotate": partial(
        tme.annotate, references=["builtin", "sccancer2"], cluster_key="cell_type"
    ),
    "subtype.tl.similarity": after(tme.annotate, tme.similarity, label_keys="cell_type"),
    "subtype.tl.composition": after(tme.annotate, tme.composition, sample_key="sample"),
    "subtype.tl.tissue_preference": after(
        tme.annotate, tme.tissue_preference, tissue_key="stage", sample_key="donor"
    ),
    "subtype.tl.marker_expression": after(tme.annotate, tme.marker_expression),
}
st = onco.spatial.tl
TUMOUR = {"region_key": "tissue", "label": "tumour"}
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [900, 0], [900, 900], [0, 900], [0, 0]]]}
SLIDE_TOOLS = {
    "spatial.pp.qc": onco.spatial.pp.qc,
    "spatial.pp.neighbors": onco.spatial.pp.neighbors,
    "spatial.tl.malignant_regions": st.malignant_regions,
    "spatial.tl.clusters": st.clusters,
    "spatial.tl.programs": partial(st.programs, n_programs=2),
    "spatial.tl.cell_types": st.cell_types,
    "spatial.tl.composition": lambda data: st.composition(
        data, onco.core.datasets.ovarian_tumour(), label_key="cell_type"
    ),
    "spatial.tl.label_spots": partial(st.label_spots, outlines="square.geojson"),
    "spatial.tl.boundaries": partial(st.boundaries, cluster_key="tissue"),
    "spatial.tl.boundary_interactions": partial(st.boundary_interactions, cluster_key="tissue"),
    "spatial.tl.margins": partial(st.margins, **TUMOUR),
    "spatial.tl.gradients": after(partial(st.margins, **TUMOUR), st.gradients, keys=["EPCAM"]),
    "spatial.tl.phenotypes": partial(st.phenotypes, groupby="tissue", gene_sets=SETS),
    "spatial.tl.compare_regions": after(st.malignant_regions, st.compare_regions),
    "spatial.tl.moran": st.moran,
    "spatial.tl.local_moran": partial(st.local_moran, key="EPCAM"),
    "spatial.tl.structures": after(st.malignant_regions, st.structures),
    "spatial.tl.derive_signature": partial(st.derive_signature, region_key="tissue", region="tumour"),
    "spatial.tl.structure_correlation": after(
        st.structures, st.structure_correlation, keys=["EPCAM"], gene_sets=None
    ),
}
FIRST_PARAMETERS = {
    "malignant.pl.importance": "model",
    "subtype.pl.confusion": "reference",
    "survival.pp.cohort": "expression",
    "survival.tl.predict": "adata",
    "survival.tl.immune_scores": "adata",
    "survival.tl.drug_response": "adata",
    "survival.pl.drug_response": "adata",
    "survival.pl.depth": "adata",
    "survival.tl.pool": "table",
    "survival.pl.weights": "model",
    "bmr.pp.build": "mutations",
    "bmr.pp.intervals": "elements",
    "bmr.tl.pairwise_tests": "result",
    "bmr.pl.comparison": "result",
    "bmr.pl.importance": "result",
}
# What survival finds is about whole cohorts, so its tools return it and its plots take it.
FIRST_IN_GROUP = {"survival.tl": "cohorts", "survival.pl": "result"}
FIRST_IN_GROUP |= {f"bmr.{group}": "mdata" for group in ("pp", "tl", "pl", "get")}
DOWNLOADING = {"malignant.tl.cell_states", "malignant.tl.stemness", "subtype.tl.annotate"}


@pytest.fixture(params=[*TOOLS, *SLIDE_TOOLS])
def tool_and_data(request, tumour, tmp_path, monkeypatch):
    if request.param in SLIDE_TOOLS:
        monkeypatch.chdir(tmp_path)
        Path("square.geojson").write_text(
            json.dumps({"type": "Feature", "geometry": SQUARE, "properties": {}})
        )
        return SLIDE_TOOLS[request.param], request.getfixturevalue("small_slide").copy()
    if request.param in DOWNLOADING:
        request.getfixturevalue("mirror")
    tumour.obs["donor"] = pd.Categorical(np.resize(list("abcdef"), tumour.n_obs))
    tumour.obs["stage"] = pd.Categorical(np.resize(["early", "late"], tumour.n_obs))
    return TOOLS[request.param], tumour


@pytest.fixture(scope="module")
def small_slide():
    return onco.spatial.datasets.simulated_slide(225)


def columns_in(value):
    if isinstance(value, dict):
        return [name for one in value.values() for name in columns_in(one)]
    return list(value) if isinstance(value, pd.DataFrame) else []


def as_text(values):
    return pd.DataFrame(values.toarray() if sparse.issparse(values) else values).to_csv()


def test_every_tool_is_exercised_here():
    # train returns a model, and outlines writes shapes.
    others = {"malignant.tl.train", "subtype.tl.train", "spatial.tl.outlines"}
    tools = {name for name in PUBLIC if name.split(".")[1] in ("pp", "tl")}
    # Those of survival and bmr take whole cohorts, and their own tests save what they write.
    assert {*TOOLS, *SLIDE_TOOLS, *others} == {
        name for name in tools if not name.startswith(("survival.", "bmr."))
    }


def test_survival_tools_leave_their_cohorts_as_they_were():
    survival, called = onco.survival, set()
    cohorts = survival.datasets.simulated_cohorts((70, 50), n_genes=40, effect=2)
    before = {name: cohort.copy() for name, cohort in cohorts.items()}

    def call(name, *arguments, **options):
        called.add(name)
        return getattr(survival.tl, name)(*arguments, **options)

    model, search = call("fit", cohorts), {"population": 4, "generations": 2}
    lasso = call("lasso", cohorts, call("cox_screen", cohorts).head(5))
    call("search_learners", cohorts, call("rank_learners", cohorts, lasso, n_folds=2), **search)
    call("compare_recipes", cohorts, recipes="top 5", options={"n_folds": 2})
    call("pool", call("cox", cohorts, "age"))
    call("cohort_pca", cohorts)
    call("evaluate", cohorts, model)
    call("kaplan_meier", cohorts, "stage")
    call("nomogram", cohorts, model, "age")
    call("predict", cohorts["A"].to_df(), model)
    screen = survival.datasets.simulated_screen(40, n_lines=60, n_drugs=3)
    call("immune_scores", cohorts["A"].to_df(), gene_sets={"cells": ["SIM1", "SIM2", "SIM3"]})
    call("immune_context", cohorts, model, columns="age")
    call("immunotherapy", cohorts, "true_risk", response_key="sex", responders="female")
    call("drug_response", cohorts["A"].to_df(), screen, response="ln_ic50")
    call("rank_drugs", cohorts, model, screen=screen, response="ln_ic50")
    call("targets", cohorts, screen, model)
    call("reversal", cohorts, None, model, n_genes=10)
    call("pan_cancer", cohorts, model)
    survival.pp.cohort(cohorts["A"])
    assert called == set(survival.tl.__all__)
    for name, cohort in cohorts.items():
        np.testing.assert_array_equal(cohort.X, before[name].X)
        pd.testing.assert_frame_equal(cohort.obs, before[name].obs)
        assert not cohort.uns


def test_options_have_one_name_and_one_default():
    usual_name = {other: name for name, others in VOCABULARY.items() for other in others.split()}
    found = {
        (name, option): parameter.default
        for name, function in PUBLIC.items()
        for option, parameter in inspect.signature(function).parameters.items()
    }
    misnamed = {(name, option) for name, option in found if option in usual_name}
    assert misnamed == {(name, option) for option, names in OTHER_NAMES.items() for name in names.split()}
    found = {place: value for place, value in found.items() if value is not inspect.Parameter.empty}
    unusual = {
        (name, option) for (name, option), value in found.items() if DEFAULTS.get(option, value) != value
    }
    assert unusual == {("survival.tl.targets", "fdr")}


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_and_documentation(name):
    function, group = PUBLIC[name], name.split(".")[1]
    parameters = inspect.signature(function).parameters
    assert not {"copy", "inplace"} & set(parameters)
    assert all(
        parameters[option].kind is inspect.Parameter.KEYWORD_ONLY for option in OPTIONS & set(parameters)
    )
    if name.startswith("spatial.") and "adata" in parameters:
        assert "table_key" in parameters
    if group in ("pp", "tl", "pl", "get"):
        usual = FIRST_IN_GROUP.get(name.rpartition(".")[0], "adata")
        assert next(iter(parameters)) == FIRST_PARAMETERS.get(name, usual)
    if group == "pl":
        assert "ax" in parameters
    assert all(re.search(rf"\b{parameter}\b", function.__doc__) for parameter in parameters)
    assert name in (ROOT / "docs/api.md").read_text()
    if group in ("pp", "tl"):
        sections = re.split(r"(?m)^## (\w+)$", (ROOT / "docs/slots.md").read_text())
        assert re.search(rf"[`.]{function.__name__}`", sections[sections.index(name.split(".")[0]) + 1])


def test_a_tool_only_adds_and_what_it_adds_can_be_saved(tool_and_data, normalised, tmp_path):
    tool, tumour = tool_and_data
    adata = normalised(tumour)
    adata.layers["counts"] = tumour.X
    before = adata.copy()
    assert tool(adata) is None
    for matrix, original in ((adata.X, before.X), (adata.layers["counts"], before.layers["counts"])):
        np.testing.assert_array_equal(matrix.data, original.data)
        np.testing.assert_array_equal(matrix.indices, original.indices)
    pd.testing.assert_frame_equal(adata.var, before.var)
    pd.testing.assert_frame_equal(adata.obs[before.obs.columns], before.obs)
    assert all(re.fullmatch(r"[\w.-]+", key) for key in [*adata.obs, *adata.obsm, *adata.uns])

    protein = ad.AnnData(np.ones((adata.n_obs, 2), dtype=np.float32), obs=adata.obs[[]])
    tool(mdata := MuData({"protein": protein, "rna": before.copy()}))
    assert set(mdata.mod["rna"].uns) == set(adata.uns)
    assert mdata.mod["rna"].obs.to_csv() == adata.obs.to_csv()

    # Only what was added is saved, by the function behind write_h5ad and write_zarr: the rest is slow.
    added = {
        slot: {key: value for key, value in getattr(adata, slot).items() if key not in getattr(before, slot)}
        for slot in ("obsm", "obsp", "uns")
    }
    assert added["uns"]
    assert not [name for name in columns_in(added["uns"]) if OTHER_COLUMNS.fullmatch(str(name))]
    added["obs"] = adata.obs.drop(columns=before.obs.columns)
    with ad.settings.override(auto_shard_zarr_v3=False):
        ad.io.write_elem(zarr.group(), "added", added)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        ad.io.write_elem(file, "added", added)
        saved = ad.io.read_elem(file["added"])
    assert saved["obs"].to_csv() == added["obs"].to_csv()
    for key, record in added["uns"].items():
        if isinstance(record, pd.DataFrame):
            assert saved["uns"][key].to_csv() == record.to_csv()
        elif not key.endswith("_colors"):
            np.testing.assert_equal(saved["uns"][key]["params"], record["params"])
            assert saved["uns"][key].get("input") == record.get("input")
    for key, values in added["obsm"].items():
        assert as_text(saved["obsm"][key]) == as_text(values)


def test_the_main_tools_import_no_heavy_library():
    code = (
        "import sys; from oncoverse import core, malignant, spatial, subtype, survival;"
        "malignant.tl.classify(core.datasets.ovarian_tumour());"
        "subtype.tl.annotate(core.datasets.ovarian_tumour());"
        "spatial.tl.malignant_regions(spatial.datasets.simulated_slide(100));"
        "survival.tl.fit(survival.datasets.simulated_cohorts(50));"
        "heavy = {'torch', 'scanpy', 'squidpy', 'sklearn', 'xgboost', 'decoupler', 'shiny',"
        "'matplotlib.pyplot'};"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.filterwarnings("default::oncoverse.core.errors.OncoverseWarning")
def test_the_demo_writes_its_figures(tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))["main"](tmp_path, has_reports=False)
    assert "Epithelial" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 12


PAGES = {
    page.relative_to(ROOT).as_posix(): blocks
    for page in sorted([ROOT / "README.md", *ROOT.glob("packages/*/README.md"), *ROOT.glob("docs/*.md")])
    if not page.name.endswith("tutorial.md")  # The build of the docs runs those.
    and (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), flags=re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.filterwarnings("default::oncoverse.core.errors.OncoverseWarning")
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch, request):
    if page.startswith("docs/") and page != "docs/getting_started.md":
        request.getfixturevalue("mirror")
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(PAGES[page]), page, "exec"), {})
    plt.close("all")
