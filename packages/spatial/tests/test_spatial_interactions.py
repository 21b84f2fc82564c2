from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from oncoverse import spatial
from oncoverse.core.errors import InputError
from oncoverse.spatial._signalling import TIE, Boundary
from oncoverse.spatial.get import interaction_summary

KEY = "boundary_interactions"
PAIRS = pd.DataFrame({"ligand": [f"L{i}" for i in range(150)], "receptor": [f"R{i}" for i in range(150)]})


def strip(length=30, rates=2.0, seed=0):
    """Two rows of spots, "a" and "b" in turn. `rates` broadcasts to spots by genes, the ligands first."""
    counts = np.random.default_rng(seed).poisson(rates, (2 * length, 300))
    return ad.AnnData(
        np.column_stack([counts, 10 * np.broadcast_to(rates, counts.shape).sum(axis=1) // 1]).astype(
            np.float32
        ),
        obs=pd.DataFrame({"side": ["a", "b"] * length}, index=list(map(str, range(2 * length)))),
        var=pd.DataFrame(index=[*PAIRS.ligand, *PAIRS.receptor, "rest"]),
        obsm={"spatial": np.argwhere(np.ones((length, 2))).astype(float)},
    )


def run(adata, cluster_key="side", **options):
    spatial.tl.boundary_interactions(adata, cluster_key, **{"pairs": PAIRS} | options)
    return adata.uns[KEY]


def planted():
    rates = np.full((60, 300), 2.0)
    rates[1::2, 7] = rates[::2, 157] = 8
    return strip(rates=rates)


def strength(ligands, receptors):
    means = ligands.mean(axis=0).min(), receptors.mean(axis=0).min()
    return np.mean(means) * all(means)


def test_strengths_on_a_real_slide_equal_plain_numpy(real_slide):
    adata = real_slide("her2_H1")
    table = run(adata, "annotation", pairs="consensus", pieces="each", min_share=0.1, n_permutations=10)
    spatial.tl.boundaries(adata, "annotation")
    values, depths = adata.X.tocsc(), np.asarray(adata.X.sum(axis=1), dtype=float)
    sides, labels = adata.obsm["boundaries"].toarray(), np.asarray(adata.obs.annotation)
    names = set(adata.var_names.tolist())
    is_named = [set(f"{row.ligand}_{row.receptor}".split("_")) <= names for row in table[::12].itertuples()]
    rows = table[::12][is_named]
    assert rows.receptor.str.contains("_").sum() > 5
    for row in rows.itertuples():
        ligands, receptors = (
            (1e4 * values[:, adata.var_names.get_indexer(partner.split("_"))].toarray() / depths)[
                (sides[:, row.boundary] > 0) & (labels == cluster)
            ]
            for partner, cluster in ((row.ligand, row.source), (row.receptor, row.target))
        )
        assert row.strength == pytest.approx(strength(ligands, receptors), rel=1e-5)
        assert row.is_expressed == (
            min((ligands > 0).mean(axis=0).min(), (receptors > 0).mean(axis=0).min()) >= 0.1
        )
    assert (table.pvalue[~table.is_expressed] == 1).all()
    np.testing.assert_allclose(table.qvalue, stats.false_discovery_control(table.pvalue))


@pytest.mark.parametrize("seed", range(8))
def test_counts_and_the_tail_bound_against_every_permutation(seed):
    random, side = (
        np.random.default_rng(seed),
        np.repeat([0, 1], [4 + seed % 3, 8 - seed % 3]).astype(np.int8),
    )
    values = random.poisson(0.4 + seed / 2 * (side[:, None] == [0, 0, 1, 1]))  # Small counts tie often.
    values[[0, -1]] += 1
    boundary = Boundary(sparse.csc_array(values, dtype=np.float32), side, np.ones(12), np.zeros((12, 2)))
    subunits = np.array([[[0, 0], [2, 2]], [[0, 1], [2, 3]], [[2, 2], [0, 1]], [[0, 0], [0, 0]]])
    masks = [np.isin(range(12), chosen) for chosen in combinations(range(12), int(np.sum(side == 0)))]
    null = np.array([[strength(values[a][:, x], values[~a][:, y]) for x, y in subunits] for a in masks])
    exact, levels = (null >= null[0] - 1e-9).mean(axis=0), null[0] * (1 - TIE)
    counts = boundary.count_reaching(subunits, levels, random.integers(2**64, size=20_000, dtype=np.uint64))
    assert np.all(np.abs(counts / 20_000 - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / 20_000))
    assert np.all(boundary.tail_bound(boundary.weakest(subunits), levels) >= exact * (1 - 1e-9))


@pytest.mark.parametrize(("n_a", "n_b"), [(25, 0), (40, 5), (90, 30)])
def test_the_tail_bound_is_close_above_the_hypergeometric_tail(n_a, n_b):
    values = np.zeros((300, 2), dtype=np.float32)
    values[:n_a, 0] = values[100 : 100 + n_b, 0] = values[:, 1] = 1
    side = (np.arange(300) >= 100).astype(np.int8)
    boundary = Boundary(sparse.csc_array(values), side, np.ones(300), np.zeros((300, 2)))
    bound = boundary.tail_bound(np.array([[0, 1]]), np.array([(n_a / 100 + 1) / 2 * (1 - TIE)]))[0]
    assert 1 <= bound / stats.hypergeom.sf(n_a - 1, 300, n_a + n_b, 100) < 10


def test_one_planted_pair_is_the_only_hit_despite_the_floor_of_the_permutations():
    table = run(planted())
    assert table[table.qvalue < 0.05][["source", "target", "ligand", "receptor"]].to_numpy().tolist() == [
        ["b", "a", "L7", "R7"]
    ]
    assert table.qvalue[0] < 1e-5


def test_ties_are_no_evidence_except_in_the_papers_test():
    adata = strip()
    adata.X[:] = adata.X[0] + 1
    assert (run(adata).pvalue == 1).all()
    table = run(adata, method="sccancer2")
    assert (table.pvalue == 0).all()
    assert table.qvalue.isna().all()
    assert "uncorrected p < 0.05" in interaction_summary(adata)


def test_the_family_of_tests_does_not_depend_on_the_labels():
    adata = strip(rates=0.1)
    before = run(adata).sort_values(["source", "ligand"], ignore_index=True)
    adata.X = np.random.default_rng(0).permutation(adata.X)
    after = run(adata).sort_values(["source", "ligand"], ignore_index=True)
    assert before.ligand.tolist() == after.ligand.tolist()
    assert not before.is_expressed.equals(after.is_expressed)
    assert adata.uns[f"{KEY}_info"]["n_rare"] == 300 - len(after) > 0


def test_the_default_filter_eases_on_bins_with_few_molecules():
    rates = np.full((2000, 300), 0.001)
    rates[::2, 3] = rates[1::2, 153] = 0.05
    adata = strip(1000, rates)
    table = run(adata)
    assert table.ligand[table.qvalue < 0.05].tolist() == ["L3"]
    assert run(adata, min_share=0.1).empty


def test_shuffled_cells_give_no_hits_where_real_ones_do(real_slide):
    adata = real_slide("breast_xenium_sample")[:3000].copy()
    spatial.pp.neighbors(adata)
    assert (run(adata, "annotation", pairs="consensus").qvalue < 0.05).sum() > 5
    n_runs_with_hits, pairs = 0, adata.uns[KEY][["ligand", "receptor"]].drop_duplicates()
    for seed in range(20):
        adata.X = adata.X[np.random.default_rng(seed).permutation(adata.n_obs)]
        n_runs_with_hits += (run(adata, "annotation", pairs=pairs, rng=seed).qvalue < 0.05).any()
    assert n_runs_with_hits <= 1


@pytest.mark.parametrize("cause", ["depth", "spatial"])
def test_what_fools_permutations_is_caught(cause):
    if cause == "depth":
        adata = strip(rates=np.outer([1, 300] * 30, np.repeat([0.02, 0.08], 150)))
    else:  # On each stretch of the boundary, by chance, one side or the other has more.
        patches = np.random.default_rng(0).lognormal(0, 0.5, (16, 1, 2, 300))
        adata = strip(320, 3 * np.repeat(patches, 20, axis=1).reshape(640, 300))
    table = run(adata, min_share=0)
    assert (stats.false_discovery_control(table.pvalue_permutation) < 0.05).any()
    assert (table.qvalue >= 0.05).all()


def test_results_depend_on_neither_scale_nor_threads_nor_other_slides(slide, normalised):
    def table(adata, **options):
        found = run(adata, "tissue", pairs="consensus", n_permutations=100, **options)
        found = found[found.slide == "simulated"].sort_values(["source", "target", "ligand", "receptor"])
        return found[["strength", "pvalue"]]

    expected = table(slide, n_jobs=1)
    np.testing.assert_allclose(table(normalised(slide), n_jobs=2), expected, rtol=1e-2)
    both = ad.concat({"other": slide[300:], "simulated": slide}, label="section", index_unique="-")
    np.testing.assert_array_equal(table(both, library_key="section"), expected)
    assert "other: stroma → tumour" in interaction_summary(both)
    assert "other" not in interaction_summary(both, library="simulated").split("\n\n", 1)[1]


@pytest.mark.parametrize("case", ["hits", "one cluster", "nothing expressed"])
def test_results_are_saved_summarised_and_drawn(case, tmp_path):
    adata = planted()
    adata.obs["side"] = ["T/NK $", "T/NK $" if case == "one cluster" else "b"] * 30
    adata.X[:, :150] *= case != "nothing expressed"
    table = run(adata)
    spatial.tl.boundaries(adata, "side")
    adata.write_h5ad(tmp_path / "a.h5ad")
    copies = [ad.read_h5ad(tmp_path / "a.h5ad")]
    if case == "one cluster":  # The emptiest result. Writing zarr is slow.
        adata.write_zarr(tmp_path / "a.zarr")
        copies.append(ad.read_zarr(tmp_path / "a.zarr"))
    for saved in copies:
        assert saved.uns[KEY].to_csv() == table.to_csv()
        assert interaction_summary(saved) == interaction_summary(adata)
        assert saved.obsm["boundaries"].shape == adata.obsm["boundaries"].shape
    ax = spatial.pl.boundary_interactions(saved)
    if case == "hits":
        assert "b → T/NK $: 1 hit\n  L7 (" in interaction_summary(saved)
        assert [text.get_text() for text in ax.get_xticklabels() + ax.get_yticklabels()] == [
            "b → T/NK $",
            "L7 → R7",
        ]
    else:
        assert (
            ax.texts[0]
            .get_text()
            .startswith("No interaction" if case == "nothing expressed" else "No boundary")
        )
        assert {"pvalue", "qvalue"} <= set(table)
    assert spatial.pl.boundaries(saved).texts
    plt.close("all")


def test_hundreds_of_hits_are_drawn_as_a_few_rows(slide):
    table = run(slide, "tissue", pairs="consensus")
    ax = spatial.pl.boundary_interactions(slide, n_top=12)
    hits = {
        (f"{row.source} → {row.target}", f"{row.ligand} → {row.receptor}"): row.strength
        for row in table[table.qvalue < 0.05].itertuples()
    }
    columns, rows = ([text.get_text() for text in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    assert (len(hits) > 200, len(rows), len(columns)) == (True, 12, 4)
    dots = ax.collections[0]
    assert [hits[columns[int(x)], rows[int(y)]] for x, y in dots.get_offsets()] == dots.get_array().tolist()
    plt.close("all")


@pytest.mark.parametrize(
    "options", [{"method": "x"}, {"pieces": "x"}, {"min_share": 10}, {"n_permutations": 0}, {"pairs": "x"}]
)
def test_bad_options_are_named_and_nothing_is_written(options, fingerprint):
    adata = strip()
    before = fingerprint(adata)
    with pytest.raises(InputError, match=next(iter(options))):
        run(adata, **options)
    assert fingerprint(adata) == before
    with pytest.raises(InputError, match="Run it first"):
        interaction_summary(adata)
