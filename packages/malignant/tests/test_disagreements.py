import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from oncoverse import core, malignant
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression

SETS = {"epithelium": ["EPCAM", "KRT8", "KRT18", "KRT19", "CD24"], "T/NK": ["CD3D", "CD2", "NKG7"]}


def plant(adata):
    """Calls that are right, and labels that are wrong for one cell in five."""
    is_tumour = (adata.obs.cell_type == "Epithelial").to_numpy()
    adata.obs["malignancy"] = np.where(is_tumour, "malignant", "normal")
    adata.obs["truth"] = is_tumour ^ (np.arange(adata.n_obs) % 5 == 0)
    return adata


def describe(adata, **options):
    malignant.tl.disagreements(adata, "truth", **{"gene_sets": SETS, "pathways": False} | options)
    return adata.uns["disagreement"]


def test_mislabelled_cells_look_like_what_they_are(whole_tumour, mirror, tmp_path):
    adata = plant(whole_tumour.copy())
    adata.obs.loc[adata.obs_names[:3], "malignancy"] = "uncertain"
    result = describe(adata, gene_sets=None, pathways=None, sample_key="sample")
    obs = adata.obs[3:]
    prefix = np.where(obs.truth == (obs.malignancy == "malignant"), "true ", "predicted ")
    assert obs.disagreement.tolist() == [a + b for a, b in zip(prefix, obs.malignancy, strict=True)]
    assert adata.obs.disagreement.isna().sum() == result["input"]["n_uncertain_cells"] == 3
    assert list(adata.obsm) == list(whole_tumour.obsm)
    assert set(adata.obs) - set(whole_tumour.obs) == {"malignancy", "truth", "disagreement"}
    assert set(adata.uns) - set(whole_tumour.uns) == {"disagreement", "disagreement_colors"}

    copy_number = result["activity"].query("kind == 'copy number'").set_index("group").auc
    assert copy_number["predicted malignant"] > 0.8
    assert copy_number["predicted normal"] == pytest.approx(0.5, abs=0.1)
    shares = result["concordance"].set_index("group").share
    assert shares["predicted malignant"].min() > 0.4
    assert shares["predicted normal"].max() < 0.01
    assert "true and predicted malignant" in set(result["pathways"].group)

    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = ad.read_h5ad(tmp_path / "a.h5ad")
    ax = malignant.pl.disagreements(saved)
    assert [ax.get_yticklabels()[0].get_text(), len(ax.get_yticklabels())] == ["Copy number", 15]
    assert [line.get_xdata()[0] for line in ax.lines[:3]] == copy_number.iloc[:3].tolist()
    best = result["pathways"].query("direction == 'up' and group == 'true malignant'").qvalue.min()
    ax = malignant.pl.disagreements(saved, "pathways")
    assert np.nanmax(ax.lines[0].get_xdata()) == pytest.approx(-np.log10(best))
    plt.close("all")


def test_the_tables_equal_those_made_step_by_step(tumour):
    first = np.unique(Expression(tumour).genes.gene_of_column, return_index=True)[1]
    adata = plant(tumour[:, first].copy())
    adata.obs["cnv_score"] = np.arange(adata.n_obs, dtype=float)
    pathways = {"ribosome": [g for g in adata.var_names if g.startswith("RPL")], "any": adata.var_names[::9]}
    result = describe(adata, pathways=pathways)
    groups = adata.obs.disagreement

    core.tl.score_signatures(adata, SETS)
    values = adata.obsm["score_aucell"].assign(cnv_score=adata.obs.cnv_score)
    for row in result["activity"].itertuples():
        own, normal = (values[row.feature][groups == name] for name in (row.group, "true normal"))
        auc = stats.mannwhitneyu(own, normal).statistic / len(own) / len(normal)
        assert (row.mean, row.median, row.auc) == pytest.approx((own.mean(), own.median(), auc))

    core.tl.differential_expression(adata, "disagreement", groups="true malignant", reference="true normal")
    table = adata.uns["differential_expression"]["genes"].query("share >= 0.2 or other_share >= 0.2")
    up = set(table.query("qvalue < 0.05 and log2_fold_change >= 0.5 and score > 0").gene)
    query = "group == 'true malignant' and direction == 'up'"
    assert set(result["genes"].query(query).gene) == up
    tests = result["pathways"].query(query).set_index("pathway")
    for name, genes in pathways.items():
        members = set(genes) & set(table.gene)
        expected = stats.hypergeom.sf(len(members & up) - 1, len(table), len(members), len(up))
        assert tests.loc[name, ["n_overlap", "pvalue"]].tolist() == pytest.approx(
            [len(members & up), expected]
        )


def test_shuffled_calls_give_no_genes_and_tables_that_still_save(tumour, tmp_path):
    rng = np.random.default_rng(0)
    tumour.obs["truth"], tumour.obs["malignancy"] = rng.random((2, tumour.n_obs)) < 0.4
    result = describe(tumour, pathways=SETS)
    assert result["genes"].empty
    assert result["pathways"].empty
    assert result["activity"].auc.between(0.35, 0.65).all()
    tumour.write_h5ad(tmp_path / "a.h5ad")
    tumour.write_zarr(tmp_path / "a.zarr")
    with pytest.raises(InputError, match="No pathway was tested"):
        malignant.pl.disagreements(tumour, "pathways")


@pytest.mark.parametrize("tumour_in_any_form", ["backed-csr", "read-lazy", "scanpy-pipeline"], indirect=True)
def test_other_forms_give_the_same_activity(tumour, tumour_in_any_form):
    for column, values in plant(tumour).obs[["malignancy", "truth"]].items():
        tumour_in_any_form.obs[column] = values
    expected, found = (describe(adata)["activity"] for adata in (tumour, tumour_in_any_form))
    np.testing.assert_allclose(found.auc, expected.auc, atol=0.01)


def test_a_panel_has_no_copy_number_and_a_small_group_no_comparison(tumour):
    panel = plant(tumour[:, [*SETS["epithelium"], *SETS["T/NK"], *tumour.var_names[:100]]].copy())
    panel.obs["truth"] = (panel.obs.malignancy == "malignant") ^ (np.arange(panel.n_obs) < 4)
    with pytest.warns(OncoverseWarning, match="Copy number is left out"):
        result = describe(panel)
    assert result["groups"].compared.tolist() == [True, False, False, True]
    assert set(result["activity"].kind) == {"signature"}
    assert set(result["genes"].group) == {"true malignant"}
    assert "too few" in malignant.pl.disagreements(panel).get_legend().get_texts()[1].get_text()
    plt.close("all")


def test_bad_input_is_refused(tumour):
    plant(tumour)
    with pytest.raises(InputError, match="overwrite"):
        describe(tumour, key_added="truth")
    tumour.obs["truth"] = True
    with pytest.raises(InputError, match="true normal cells and one other group"):
        describe(tumour)
    assert "disagreement" not in {*tumour.obs, *tumour.uns}
