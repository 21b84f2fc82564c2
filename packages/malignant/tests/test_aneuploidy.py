import itertools
from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from oncoverse import malignant
from oncoverse.core.errors import ModelFileError, OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.malignant._models import aneuploidy
from oncoverse.malignant._models.aneuploidy import Arms, Atlas
from oncoverse.malignant._models.network import Network, default_network


@pytest.fixture(scope="module")
def atlas():
    return default_network().atlas


def arms_of(adata, network=None):
    network, expression = network or default_network(), Expression(adata)
    return network.evidence(expression, network.locate(expression), None, by_sample=True).arms


def evidence(adata, **options):
    malignant.tl.classify(adata, **options)
    return adata.obs.malignancy_cnv_evidence.to_numpy()


def with_arrays(**arrays):
    file = default_network().file
    return replace(file, arrays={**file.arrays, **arrays})


def test_arms_equal_a_dense_weighted_regression(atlas, tumour):
    adata = tumour[:12, tumour.var_names.isin(atlas.genes)].copy()
    at = [atlas.genes.index(gene) for gene in adata.var_names]
    share, variance = atlas.share[at] / atlas.share[at].sum(), atlas.variance[at]
    design, on_arm = atlas.factors[at] * atlas.step.astype(float), np.eye(len(atlas.gain))[atlas.arm[at]]
    found = arms_of(adata).departure
    for counts, departure in zip(adata.X.toarray().astype(float), found, strict=True):
        detected = [np.sum(depth * share / (1 + depth * share)) for depth in aneuploidy.DEPTHS]
        p = share * aneuploidy.DEPTHS[np.abs(np.log(detected) - np.log(np.count_nonzero(counts))).argmin()]
        weight, fold = p / (1 + p * variance), counts / share
        fold /= np.average(np.minimum(fold, np.average(fold, weights=weight) * (4 + 3 / p)), weights=weight)
        bend = 0.4 * p / (p + 1)
        t = (fold - 1) / (1 + bend * (fold - 1)) + bend / (p + 1) - atlas.offset[at] * p / (p + 1)
        # Ridge regression as least squares on added rows, of the departures and of each arm's indicator.
        root, targets = np.sqrt(weight)[:, None], np.column_stack([t, on_arm])
        ridge = np.sqrt(aneuploidy.FACTOR_PENALTY) * np.eye(design.shape[1])
        padded = np.vstack([root * targets, np.zeros((len(ridge), targets.shape[1]))])
        left = targets - design @ np.linalg.lstsq(np.vstack([root * design, ridge]), padded, rcond=None)[0]
        expected = (weight * left[:, 0]) @ on_arm / (weight @ (left[:, 1:] * on_arm))
        np.testing.assert_allclose(departure, expected, atol=2e-3)


def test_evidence_equals_a_sum_over_every_karyotype():
    gain, loss = np.array([0.4, 0.1, 0.2]), np.array([0.05, 0.3, 0.2])
    arrays = with_arrays(atlas_gain=gain, atlas_loss=loss).arrays
    small = Atlas(arrays | {"atlas_arm": arrays["atlas_arm"] % 3})
    rng = np.random.default_rng(0)
    departure, variance = rng.normal(0, 0.2, (50, 3)), rng.uniform(0.001, 0.05, (50, 3))

    def density(mean, spread):
        return stats.norm.pdf(departure, mean, np.sqrt(variance + aneuploidy.NORMAL_SD**2 + spread**2))

    unchanged = 0.985 * density(0, 0) + 0.015 * density(0, aneuploidy.STRAY_SD)
    states = np.array([unchanged, *(density(s * aneuploidy.SHIFT, aneuploidy.SHIFT_SD) for s in (1, -1))])
    aneuploid = 0
    for burden, karyotype in itertools.product(aneuploidy.BURDENS, itertools.product(range(3), repeat=3)):
        prior = np.array([1 - burden * (gain + loss), burden * gain, burden * loss])
        aneuploid += np.prod([prior[s, a] * states[s, :, a] for a, s in enumerate(karyotype)], axis=0) / 3
    diploid, quiet, noisy = unchanged.prod(axis=1), aneuploidy.QUIET_TUMOURS, aneuploidy.NOISY_NORMALS
    expected = np.log(
        (quiet * diploid + (1 - quiet) * aneuploid) / ((1 - noisy) * diploid + noisy * aneuploid)
    )
    found = small.evidence(Arms(departure.astype(np.float32), variance.astype(np.float32)))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_no_burden_gives_an_arm_a_chance_over_one(atlas):
    assert max(aneuploidy.BURDENS) * (atlas.gain + atlas.loss).max() < 1


def test_planted_arms_are_found_in_normal_cells(atlas, whole_tumour):
    normal = whole_tumour[whole_tumour.obs.cell_type != "Epithelial"]
    normal = normal[normal.X.getnnz(axis=1) > 2000].copy()
    rng = np.random.default_rng(0)
    copies = rng.choice([1, 2, 3], len(atlas.gain), p=[0.2, 0.6, 0.2])
    kept = normal.var_names.map(dict(zip(atlas.genes, copies[atlas.arm], strict=True))).fillna(2) / 3
    planted, control = (
        ad.AnnData(rng.binomial(normal.X.toarray().astype(int), share), var=normal.var)
        for share in (kept.to_numpy(float), 2 / 3)
    )
    change = arms_of(planted).departure.mean(axis=0) - arms_of(control).departure.mean(axis=0)
    assert np.corrcoef(change, np.log(copies))[0, 1] > 0.95
    assert np.median(evidence(planted)) > 3
    assert np.median(evidence(control)) < -1


def test_a_tumour_that_the_atlas_never_saw_is_aneuploid(whole_tumour):
    assert roc_auc_score(whole_tumour.obs.cell_type == "Epithelial", evidence(whole_tumour.copy())) > 0.95


def test_with_genes_shuffled_along_the_genome_a_tumour_is_noise_of_the_stated_size(atlas, whole_tumour):
    cancer = whole_tumour[whole_tumour.obs.cell_type == "Epithelial"].copy()
    squares = []
    for seed in range(4):
        shuffled = Network(with_arrays(atlas_arm=np.random.default_rng(seed).permutation(atlas.arm)))
        arms = arms_of(cancer, shuffled)
        squares.append(np.mean(arms.departure**2 / arms.variance))
        assert np.median(evidence(cancer, model=shuffled)) < -1
    assert np.mean(squares) == pytest.approx(1, abs=0.12)


def test_evidence_is_bounded_and_finite_whatever_the_cell(tumour):
    counts = np.zeros((5, tumour.n_vars), dtype=np.float32)
    counts[1, 500], counts[2], counts[3, ::2], counts[4] = 1e6, 1, 1e5, tumour.X[0].toarray()
    found = evidence(ad.AnnData(counts, var=tumour.var))
    assert np.all((found >= np.log(0.06)) & (found <= np.log(100)))
    assert found[0] == 0


def test_chromosomes_that_are_not_measured_are_not_losses(atlas, whole_tumour):
    normal = whole_tumour[whole_tumour.obs.cell_type != "Epithelial"]
    absent = normal.var_names.isin(np.array(atlas.genes)[atlas.arm % 3 == 0])
    assert np.mean(evidence(normal[:, ~absent].copy()) > 2) < 0.03


def test_a_small_panel_has_no_copy_number(tumour):
    panel = tumour[:, ::25].copy()
    with pytest.warns(OncoverseWarning, match="normal epithelium"):
        assert not evidence(panel).any()
    assert panel.uns["malignancy"]["params"]["n_copy_number_genes"] == 0


@pytest.mark.parametrize("name", ["atlas_genes", "atlas_factors", "atlas_arm", "atlas_gain", "spread"])
def test_an_atlas_whose_arrays_do_not_fit_is_refused(tumour, tmp_path, name):
    with_arrays(**{name: default_network().file.arrays[name][:20]}).save(tmp_path / "a.npz")
    with pytest.raises(ModelFileError, match="not a whole"):
        malignant.tl.classify(tumour, model=tmp_path / "a.npz")
