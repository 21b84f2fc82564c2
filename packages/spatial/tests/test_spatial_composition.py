import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

from oncoverse import spatial, subtype
from oncoverse.core.errors import InputError
from oncoverse.spatial._deconvolution import Mixture

TYPES, GENES = ["tumour", "T/NK", "stroma"], [f"g{number}" for number in range(240)]
SHARES = np.random.default_rng(0).dirichlet([0.5, 0.3, 0.4], 200)


@pytest.fixture
def profiles():
    values = np.random.default_rng(1).lognormal(0, 1, (240, 1)) * (1 + 30 * np.eye(4)[np.arange(240) % 4, :3])
    return pd.DataFrame(1e4 * values / values.sum(axis=0), GENES, TYPES)


@pytest.fixture
def spots(profiles):
    """Mixtures on another platform: each gene is caught at a rate of its own."""
    random = np.random.default_rng(2)
    caught = profiles.to_numpy().T * random.lognormal(0, 1, 240)
    counts = random.poisson(1000 * SHARES @ (caught / caught.sum(axis=1, keepdims=True)))
    adata = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), var=pd.DataFrame(index=GENES))
    adata.obsm["spatial"] = np.column_stack(np.divmod(np.arange(200), 20))
    return adata


def shares_from(spots, reference, **options):
    spatial.tl.composition(spots, reference, **options)
    return spots.obsm["composition"].to_numpy()


def error(found):
    return np.abs(found - SHARES).sum(axis=1).mean() / 2


def test_the_solver_finds_the_maximum_likelihood(profiles, spots):
    rates, weights = profiles.to_numpy().T / 1e4, np.linspace(0.5, 1, 240)
    found = Mixture(rates, weights, np.ones(3), None, None, None).split(sparse.csr_array(spots.X[:5]))
    for counts, shares in zip(spots.X[:5].toarray(), found, strict=True):
        best = optimize.minimize(
            lambda amounts, y: weights @ (1000 * amounts @ rates - y * np.log(amounts @ rates)),
            np.ones(3),
            args=(counts,),
            bounds=[(1e-9, None)] * 3,
        ).x
        np.testing.assert_allclose(shares, best / best.sum(), atol=2e-3)


def test_planted_shares_are_found_across_platforms(spots, profiles):
    plain = np.array([optimize.nnls(profiles.to_numpy(), row)[0] for row in spots.X.toarray()])
    assert error(shares_from(spots, profiles)) < min(0.03, error(plain / plain.sum(axis=1, keepdims=True)))
    assert list(spots.obsm["composition"]) == ["tumour", "T_NK", "stroma"]


def test_fit_falls_where_a_type_is_lacking_or_genes_are_shuffled(spots, profiles):
    fits = []
    shuffled = profiles.set_axis(np.random.default_rng(0).permutation(GENES))
    for reference in (profiles, profiles.drop(columns="T/NK"), shuffled):
        spatial.tl.composition(spots, reference)
        fits.append(spots.obs.composition_fit[SHARES[:, 1] > 0.7].median())
    assert fits[0] > 0.9 > max(fits[1:])


def test_every_form_of_reference_and_of_slide_agrees(spots, profiles, normalised, tmp_path):
    expected = shares_from(spots, profiles)
    profiles.to_csv(tmp_path / "a.csv", sep=";", encoding="utf-8-sig")
    profiles.T.to_csv(tmp_path / "b.tsv.gz", sep="\t")
    moved = profiles.assign(blank="", gene=profiles.index).to_csv(index=False)
    (tmp_path / "c.csv").write_text(f"Table S2,,,\n\n{moved}")
    (tmp_path / "r.tsv").write_text(profiles.to_csv(sep="\t", index_label=False))
    for name in ("c.csv", "r.tsv"):
        np.testing.assert_allclose(shares_from(spots, tmp_path / name), expected, atol=1e-4)
    for reference in (profiles.T, profiles[::-1] * [1, 5, 9], tmp_path / "a.csv", str(tmp_path / "b.tsv.gz")):
        np.testing.assert_allclose(shares_from(spots, reference), expected, atol=1e-4)
    np.testing.assert_allclose(shares_from(normalised(spots), profiles, n_jobs=2), expected, atol=1e-4)
    counts = np.random.default_rng(0).poisson(np.repeat(profiles.T.to_numpy(), 100, axis=0) / 10)
    cells = ad.AnnData(counts.astype(np.float32), var=spots.var)
    cells.obs["kind"] = pd.Categorical([None, *np.repeat(TYPES, 100)[1:]], TYPES)
    np.testing.assert_allclose(shares_from(spots, normalised(cells), label_key="kind"), expected, atol=0.02)


def test_a_slide_is_split_the_same_beside_another(spots, profiles):
    both = ad.concat({"a": spots[SHARES[:, 0] > 0.8], "b": spots}, label="library", index_unique="-")
    np.testing.assert_array_equal(
        shares_from(both, profiles, library_key="library")[-200:], shares_from(spots, profiles)
    )


def test_groups_are_split_saved_and_drawn(spots, profiles, tmp_path):
    is_inside = SHARES[:, 1] > 0.6
    spots.X.data[: spots.X.indptr[1]] = 0
    for labels in (np.where(is_inside, "TLS 1", None), [None] * 200):
        spots.obs["tls_id"] = pd.Categorical(labels, ["TLS 1"])
        assert np.isnan(shares_from(spots, profiles, groupby="tls_id")[0]).all()
        spots.write_h5ad(tmp_path / "a.h5ad")
        saved = ad.read_h5ad(tmp_path / "a.h5ad")
        table, ax = saved.uns["composition"]["groups"], spatial.pl.composition(saved)
        if any(labels):
            assert table.n_spots.tolist() == [is_inside.sum()] * 3
            np.testing.assert_allclose(table.share, SHARES[is_inside].mean(axis=0), atol=0.05)
            np.testing.assert_allclose([bar.get_width() for bar in ax.patches], 100 * table.share)
        else:
            assert table.empty
            assert ax.texts[0].get_text() == "No spot is in a group"
    assert spatial.pl.composition(saved, "T/NK", bars=False).get_title() == "T_NK"
    plt.close("all")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.log1p, "look logged"),
        (lambda table: table - 1, "0 or more"),
        (lambda table: table.assign(note="x"), "'g0' in 'note' is 'x'"),
        (lambda table: table.reset_index(drop=True), "name genes of the slide"),
        (lambda table: table[:10], "Only 10 genes"),
        (lambda table: table[["tumour"]], "2 to 100"),
        (lambda table: table.assign(copy=table.tumour), r"\['copy'\] have under 2 markers"),
        (lambda table: table.assign(empty=0), r"\['empty'\] express none"),
        (lambda table: ad.AnnData(table.T), "label_key"),
        (lambda _: "absent.csv", "not a file"),
    ],
)
def test_a_bad_reference_is_named(spots, profiles, fingerprint, spoil, message):
    before = fingerprint(spots)
    with pytest.raises(InputError, match=message):
        spatial.tl.composition(spots, spoil(profiles))
    assert fingerprint(spots) == before


def test_ovarian_mixtures_against_a_lung_atlas(slide, shared):
    states, labels = (
        pd.read_csv(shared / f"subtype/centroids/xing2021_lung{end}", sep="\t", index_col=0)
        for end in (".tsv.gz", ".labels.tsv")
    )
    spatial.tl.composition(slide, states.T.groupby(labels.lineage).mean())
    for ours, true in [("epithelial", "Epithelial"), ("fibroblast", "Fibroblast"), ("T_NK", "T_cell")]:
        assert slide.obsm["composition"][ours].corr(slide.obsm["cell_types"][true]) > 0.85


def test_bars_name_their_slides_after_a_subset(spots, profiles):
    both = ad.concat({"a": spots, "b": spots}, label="library_id", index_unique="-")
    both.obs["kind"] = "all"
    spatial.tl.composition(both, profiles, groupby="kind")
    ax = spatial.pl.composition(both[both.obs.library_id == "b"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a: all (200)", "b: all (200)"]
    plt.close("all")


@pytest.mark.parametrize("is_last", [True, False])
def test_subtypes_composition_of_the_same_name_loses_neither(spots, profiles, is_last):
    spots.obs["label"], spots.obs["half"] = np.resize(["a", "b"], 200), np.repeat(["x", "y"], 100)
    calls = [
        lambda: subtype.tl.composition(spots, label_key="label", sample_key="half"),
        lambda: spatial.tl.composition(spots, profiles),
    ]
    for call in calls if is_last else calls[::-1]:
        call()
    ours, theirs = ("composition", "composition_previous")[:: 1 if is_last else -1]
    assert spots.uns[theirs]["labels"].n_cells.tolist() == [50] * 4
    for key in ("composition", ours):
        assert spatial.pl.composition(spots, "tumour", key=key).collections
    plt.close("all")
