from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse, stats

from oncoverse import bmr
from oncoverse.bmr._association.models import Donors, quasi_poisson, rank_pvalues, rank_test
from oncoverse.bmr._slots import new_mudata
from oncoverse.core.errors import InputError

DONORS = [f"TCGA-AA-{number:04}" for number in range(80)]
MUTATED = {"TERT": DONORS[:12], "VHL": DONORS[20:40], "TTN": DONORS[:2], "": DONORS[:5]}
associate = bmr.tl.expression_association


@pytest.fixture
def mdata():
    ids = [f"{gene}_element" for gene in MUTATED]
    adata = AnnData(obs=pd.DataFrame({"gene": list(MUTATED), "qvalue": [0.0, 0, 0, 0]}, index=ids))
    pairs = [(name, donor) for name, donors in zip(ids, MUTATED.values(), strict=True) for donor in donors]
    adata.uns["mutations"] = pd.DataFrame(pairs, columns=["element", "donor"])
    mdata = new_mudata({"promoter": adata})
    donors = pd.DataFrame({"status": ["included"] * 80 + ["hypermutator"]}, index=[*DONORS, "TCGA-ZZ-0001"])
    mdata.uns.update(cohort={}, burden_test={}, donors=donors)
    return mdata


@pytest.fixture
def levels():
    values = np.random.default_rng(0).lognormal(5, 0.5, (80, 4))
    values[:12, 0] *= 4
    return pd.DataFrame(values, index=DONORS, columns=["TERT", "VHL", "TTN", "MYC"])


def plain(levels, is_mutated):
    return Donors.of(np.atleast_2d(levels), is_mutated, 0, np.zeros(len(is_mutated), dtype=int))


def test_the_papers_test_matches_statsmodels(mdata, levels):
    import statsmodels.formula.api as smf
    from statsmodels.api import families

    random = np.random.default_rng(1)
    copies = pd.DataFrame(random.integers(1, 5, levels.shape), levels.index, levels.columns)
    tissue = pd.Series(random.choice(list("abc"), 80), DONORS)
    found = associate(mdata, levels, copy_number=copies, tissue=tissue, method="quasi_poisson")
    for row in found[:2].itertuples():
        table = pd.DataFrame({"y": levels[row.gene], "copies": copies[row.gene], "tissue": tissue})
        table["mutated"] = table.index.isin(MUTATED[row.gene]) * 1
        full, null = (
            smf.glm(f"y ~ copies + tissue{term}", table, family=families.Poisson()).fit(scale="X2")
            for term in (" + mutated", "")
        )
        folds = np.exp([full.params["mutated"], *full.conf_int().loc["mutated"]])
        assert [row.fold_change, row.lower, row.upper] == pytest.approx(folds, rel=1e-5)
        pvalue = stats.chi2.sf((null.deviance - full.deviance) / full.scale, 1)
        assert np.log(row.pvalue) == pytest.approx(np.log(pvalue), rel=1e-5)


@pytest.mark.parametrize("ranks", [(59, 50, 31), (0, 4, 20), (59, 58, 57)])
def test_the_rank_test_is_near_the_exact_one_and_not_below_it(ranks):
    scores = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    sums = scores[list(combinations(range(60), 3))].sum(axis=1)
    exact = np.mean(np.abs(sums) >= abs(scores[list(ranks)].sum()) - 1e-9)
    found = rank_pvalues(plain(np.arange(1.0, 61), np.isin(np.arange(60), ranks))).item()
    assert 0.9 * exact < found < exact + 0.015


def test_only_the_rank_test_keeps_its_level_on_skewed_expression():
    random = np.random.default_rng(0)
    nulls = plain(random.lognormal(0, 1.5, (250, 60)), np.arange(60) < 3)
    ranked, published = rank_pvalues(nulls), quasi_poisson(nulls).pvalue
    assert 0.02 < np.mean(ranked < 0.05) < 0.07
    assert np.sum(ranked < 0.002) <= 1 < 3 <= np.sum(published < 0.002)


def test_intervals_cover_a_planted_change_and_agree_with_the_pvalue():
    random, is_mutated = np.random.default_rng(0), np.arange(50) < 8
    levels = random.lognormal(0, 1, (40, 50)) * 2.0**is_mutated
    fold, lower, upper, pvalue = rank_test(plain(levels, is_mutated))
    assert np.median(fold) == pytest.approx(2, rel=0.12)
    assert np.mean((lower < 2) & (upper > 2)) > 0.9
    assert np.array_equal(pvalue < 0.05, (lower > 1) | (upper < 1))


@pytest.mark.parametrize("method", ["rank", "quasi_poisson"])
@pytest.mark.parametrize("covariate", ["tissue", "copy_number"])
def test_covariates_explain_a_false_association_away(mdata, levels, method, covariate):
    is_high = pd.Series([17 <= number < 50 and number != 25 for number in range(80)], DONORS)
    levels["VHL"] *= 5.0**is_high
    options = {covariate: is_high if covariate == "tissue" else (2 + is_high).to_frame("VHL")}
    assert associate(mdata, levels, elements="VHL", method=method)["pvalue"].item() < 1e-4
    assert associate(mdata, levels, elements="VHL", method=method, **options)["pvalue"].item() > 0.05


def test_hits_are_tested_or_given_a_reason(mdata, levels):
    found = associate(mdata, levels).set_index("gene")
    assert found.loc["TERT", ["n_mutated", "n_wild_type"]].tolist() == [12, 68]
    assert 2 < found.loc["TERT", "lower"] < 4 < found.loc["TERT", "upper"]
    assert found["qvalue"][:2].tolist() == pytest.approx(stats.false_discovery_control(found["pvalue"][:2]))
    assert found.loc["TERT", "qvalue"] < 1e-5 < 0.05 < found.loc["VHL", "qvalue"]
    reasons = ["", "", "fewer than 3 mutated donors have data", "the element has no gene"]
    assert found["reason"].tolist() == reasons
    assert associate(mdata, levels, elements={"_element": ["MYC", "TERT"]})["gene"].tolist() == [
        "TERT",
        "MYC",
    ]
    mdata["promoter"].obs["qvalue"] = 1.0
    assert associate(mdata, levels).shape == (0, found.shape[1] + 1)


def test_what_cannot_be_tested_says_why(mdata, levels):
    def reason(table=levels, **options):
        return associate(mdata, table, elements="TERT", **options)["reason"].item()

    is_mutated = pd.Series(np.arange(80) < 12, DONORS)
    assert "not in expression" in reason(levels[["VHL"]])
    assert "not in copy_number" in reason(copy_number=levels[["VHL"]])
    assert "does not vary" in reason(levels.assign(TERT=0))
    assert "no tissue has both" in reason(tissue=is_mutated)
    assert "cannot be told" in reason(copy_number=(2 + is_mutated).to_frame("TERT"))


def test_every_form_of_the_same_data_gives_one_answer(mdata, levels):
    strangers = pd.DataFrame(9e9, ["TCGA-ZZ-0001", "TCGA-ZZ-0002", f"{DONORS[0]}-11A"], levels.columns)
    barcodes = pd.concat([levels.rename(index=lambda name: f"{name}-01A-11R".replace("-", ".")), strangers])
    renamed = AnnData(sparse.csr_array(levels.to_numpy()), obs={"who": DONORS}, var=levels.T[[]])
    forms = [
        (barcodes, {}),
        (barcodes.T.rename(index={"TERT": "ENSG00000164362.14", "VHL": "VHL|7428"}), {}),
        (levels.T.reset_index(names="Hugo_Symbol").assign(Entrez_Gene_Id=7), {}),
        (pd.concat([levels * 0.5, levels * 1.5]), {}),
        (np.log2(levels + 1), {"scale": "log2"}),
        (renamed, {"donor_key": "who"}),
        (AnnData(levels * 0, layers={"logs": np.log1p(levels)}), {"layer": "logs", "scale": "log1p"}),
    ]
    expected = associate(mdata, levels)
    for table, options in forms:
        pd.testing.assert_frame_equal(associate(mdata, table, **options), expected, rtol=1e-3)


def test_donors_without_data_are_left_out(mdata, levels):
    levels.loc[DONORS[0], "TERT"] = np.nan
    found = associate(mdata, levels, elements="TERT", tissue=dict.fromkeys(DONORS[:70], "kidney"))
    assert found[["n_mutated", "n_wild_type"]].to_numpy().tolist() == [[11, 58]]
    pd.testing.assert_frame_equal(found, associate(mdata, levels[1:70], elements="TERT"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.log1p, {}, "Say which log"),
        (lambda table: table - table.mean(), {"scale": "linear"}, "Z-scores"),
        (lambda table: table, {"scale": "log2"}, "too much for log2"),
        (lambda table: table.add_prefix("other", axis=0), {}, "no donor of this cohort"),
        (lambda table: table.T.astype({DONORS[3]: str}), {}, "text in place of numbers"),
        (lambda table: "expression.tsv", {}, "AnnData or a DataFrame"),
        (lambda table: table, {"tissue": "site"}, "tissue must be"),
        (lambda table: table, {"elements": ["TERT", "NOPE"]}, "called 'NOPE'"),
    ],
)
def test_bad_input_is_refused(mdata, levels, change, options, message):
    with pytest.raises(InputError, match=message):
        associate(mdata, change(levels), **options)
