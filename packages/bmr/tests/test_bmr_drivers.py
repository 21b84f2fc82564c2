"""Gene lists, scores against them, and the plots of driver calls."""

from itertools import combinations, pairwise

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics

from oncoverse import bmr
from oncoverse.bmr._gene_lists import is_listed, read_genes
from oncoverse.bmr._genome import as_genome
from oncoverse.bmr._slots import genome_record, new_mudata
from oncoverse.core.errors import InputError

GENES = ["TP53", "KRAS", "VHL"]


def with_calls(**types):
    """A MuData with the given columns, as if it had been fitted and tested."""
    tables = {
        name: pd.DataFrame(columns).rename(index=f"{name}{{}}".format) for name, columns in types.items()
    }
    mdata = new_mudata({name: AnnData(obs=obs) for name, obs in tables.items()})
    mdata.uns.update(fit={}, burden_test={}, genome=genome_record(as_genome("hg19")))
    return mdata


def random_calls(n, seed=0, n_hits=15):
    random = np.random.default_rng(seed)
    expected = random.lognormal(-2, 1, n)
    counts = random.poisson(expected) + 12 * (np.arange(n) < n_hits)
    log10_pvalue = np.log10(stats.poisson.sf(counts - 1, expected))
    start = random.integers(4e7, size=n)
    return {
        "gene": [f"G{number}" for number in range(n)],
        "chrom": random.choice(["chr1", "chr2", "chrX"], n),
        "start": start,
        "end": start + 100,
        "n_mutations": counts,
        "expected": expected,
        "log10_pvalue": log10_pvalue,
        "qvalue": stats.false_discovery_control(10**log10_pvalue),
    }


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nKRAS\n\nVHL\nTP53\n",
        "\ufeffGene Symbol\r\nTP53\r\nKRAS\r\nVHL\r\n",
        "TP53, KRAS, VHL",
        "TP53 KRAS VHL\n",
        "My cancer genes\nTP53\nKRAS\nVHL\n",
        "Table S1;;\n;;\nrole;HUGO_SYMBOL;q\nLoF;TP53;0,1\nAct;KRAS;0,2\nLoF;VHL;0,3\n",
        "0.1\tTP53\n0.2\tKRAS\n0.3\tVHL\n",
    ],
)
def test_gene_lists_as_people_save_them(tmp_path, text):
    (path := tmp_path / "genes.txt").write_bytes(text.encode())
    assert read_genes(path) == read_genes(str(path)) == GENES


def test_gene_lists_in_memory():
    tables = [pd.DataFrame({"n": 1, "Gene": GENES}), pd.DataFrame({"n": 1}, index=GENES)]
    for genes in [*tables, pd.Series([*GENES, None]), np.array(GENES)]:
        assert read_genes(genes) == GENES
    assert read_genes("TP53") == ["TP53"]


def test_unusable_gene_lists_are_refused(tmp_path):
    (path := tmp_path / "genes.tsv").write_text("\n")
    with pytest.raises(InputError, match="holds no genes"):
        read_genes(path)
    with pytest.raises(InputError, match="which column"):
        read_genes(pd.DataFrame({"a": GENES, "b": GENES, "c": 1}))
    with pytest.raises(InputError, match="7157"):
        read_genes([7157])
    with pytest.raises(FileNotFoundError):
        read_genes("missing.txt")


def test_symbols_match_across_releases():
    old = ["MLL2", "FAM123B", "WHSC1", "tp53", "FAKE1", "A1BG,VHL", "KMT2B", "FAKE12", ""]
    new = ["KMT2D", "AMER1", "NSD2", "ENSG00000141510", "FAKE1", "VHL"]
    assert is_listed(old, new).tolist() == [True] * 6 + [False] * 3
    assert is_listed(["KMT2D", "KMT2B", "AMER1"], ["MLL2", "FAM123B"]).tolist() == [True, False, True]


def test_published_lists_match_gencode_19(shared):
    intogen = read_genes(shared / "bmr/genes/intogen_2023_compendium.tsv.gz")
    assert (len(intogen), len(read_genes(shared / "bmr/genes/bailey2018_genes_by_process.tsv"))) == (619, 258)
    ids = pd.read_csv(shared / "bmr/elements/pcawg_cds.bed12.gz", sep="\t", header=None)[3]
    symbols = ids.str.split("::").str[2]
    assert {"H3F3A", "WHSC1", "FAM46C"} < set(symbols[is_listed(symbols, intogen)]) - set(intogen)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.0, -1.0, -3.0, -400.0, -900.0])), max_size=30))
def test_scores_match_scikit_learn(rows):
    is_known, log10_pvalue = map(np.array, zip((True, -3.0), (False, 0.0), *rows, strict=True))
    genes = np.array([f"FAKE{number}" for number in range(len(is_known))])
    mdata = with_calls(cds={"gene": genes, "log10_pvalue": log10_pvalue, "qvalue": 10**log10_pvalue})
    scores = bmr.tl.score_drivers(mdata, genes[is_known]).loc["all"]
    expected = [
        *metrics.precision_recall_fscore_support(is_known, log10_pvalue < -2, average="binary")[:3],
        metrics.roc_auc_score(is_known, -log10_pvalue),
        metrics.average_precision_score(is_known, -log10_pvalue),
    ]
    assert scores["precision":"aupr"].tolist() == pytest.approx(expected)


def test_scores_by_type_leave_out_what_has_no_gene():
    calls = {"log10_pvalue": [-9, -8, 0], "qvalue": [0, 0, 1]}
    mdata = with_calls(
        cds={"gene": ["TP53", "TTN", "VHL"], **calls},
        enhancer={"gene": ["", "PVT1,KRAS", ""], **calls},
        intergenic={"gene": "", **calls},
    )
    scores = bmr.tl.score_drivers(mdata, GENES)
    assert scores.index.tolist() == ["cds", "enhancer", "coding", "non-coding", "all"]
    assert scores.loc["non-coding", :"precision"].tolist() == [1, 1, 1, 1, 1, 1]
    assert scores.loc["all", :"recall"].tolist() == pytest.approx([4, 3, 3, 2, 1, 2 / 3, 2 / 3])
    with pytest.raises(InputError, match="No element belongs"):
        bmr.tl.score_drivers(mdata, ["EGFR"])
    with pytest.raises(InputError, match="fdr"):
        bmr.tl.score_drivers(mdata, GENES, fdr=5)


def test_shuffled_lists_score_as_chance():
    calls = random_calls(4000)
    genes = np.random.default_rng(1).choice(calls["gene"], 400, replace=False)
    scores = bmr.tl.score_drivers(with_calls(cds=calls), genes).loc["all"]
    assert [scores["auroc"], scores["aupr"]] == pytest.approx([0.5, 0.1], abs=0.03)


def axes():
    return Figure(figsize=(7, 4)).subplots()


@pytest.mark.parametrize("plot", ["qq", "manhattan", "observed_expected"])
def test_labels_stay_apart_and_the_bulk_is_an_image(plot):
    calls = random_calls(1000)
    calls["gene"][0], calls["log10_pvalue"][0] = r"$\odd$", -5000
    ax = getattr(bmr.pl, plot)(with_calls(cds=calls), n_labels=10, ax=axes())
    assert all(line.get_rasterized() for line in ax.lines if len(line.get_xdata()) > 100)
    ax.figure.set_size_inches(5, 3.5)
    ax.figure.draw_without_rendering()
    shown = [text for text in ax.texts if text.get_visible()]
    assert len(shown) >= 8
    assert shown[0].get_text() == r"$\odd$"
    assert not any(a.overlaps(b) for a, b in combinations([text.get_window_extent() for text in shown], 2))
    assert plot == "observed_expected" or ax.get_ylim()[1] > 5000


def test_chromosomes_are_named_where_there_is_room():
    calls = random_calls(220) | {"chrom": [f"chr{number % 22 + 1}" for number in range(220)]}
    ax = bmr.pl.manhattan(with_calls(cds=calls), n_labels=0, ax=axes())
    for width, least in ((20, 22), (3, 8)):
        ax.figure.set_size_inches(width, 3)
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) >= least
        assert all(left.x1 + 3 < right.x0 for left, right in pairwise(boxes))


def test_points_lie_where_they_belong():
    calls = {"gene": GENES, "chrom": ["chr2", "chr1", "chr2"], "start": [0, 10, 20], "end": [2, 12, 22]}
    mdata = with_calls(cds={**calls, "log10_pvalue": [-1, -7, 0], "qvalue": [1, 0, 1]})
    points = bmr.pl.qq(mdata, ax=axes()).lines[0].get_xydata()
    assert points == pytest.approx(np.column_stack([-np.log10([0.5, 0.25, 0.75]), [1, 7, 0]]))
    first, second = (line.get_xydata().tolist() for line in bmr.pl.manhattan(mdata, ax=axes()).lines[:2])
    assert (first, second) == ([[11, 7]], [[249_250_622, 1], [249_250_642, 0]])
    with pytest.raises(InputError, match="types must be among"):
        bmr.pl.qq(mdata, types="utr")


def test_elements_that_were_not_sequenced_are_neither_drawn_nor_scored():
    calls = {"gene": GENES, "chrom": "chr1", "start": 0, "end": [90, 1, 90], "length": [90, 1, 1]}
    calls |= {"log10_pvalue": [-7, -1, 0], "qvalue": [0, 1, 1]}
    mdata = with_calls(cds=calls, utr=calls | {"end": 90, "length": 1})
    assert bmr.pl.qq(mdata, ax=axes()).lines[0].get_xdata() == pytest.approx(-np.log10([1 / 3, 2 / 3]))
    assert bmr.tl.score_drivers(mdata, ["TP53", "VHL"]).loc["all", "recall"] == 1
    with pytest.raises(InputError, match="was sequenced"):
        bmr.pl.qq(mdata, types="utr")


@pytest.mark.parametrize("bias", [1, 1.5])
def test_binned_means_show_a_biased_background(bias):
    calls = random_calls(20_000)
    mdata = with_calls(cds=calls | {"expected": calls["expected"] * bias})
    bars = bmr.pl.observed_expected(mdata, ax=axes()).containers[0].lines[2][0].get_segments()
    is_covered = [low <= expected <= high for (expected, low), (_, high) in bars]
    assert np.mean(is_covered) > 0.8 if bias == 1 else not any(is_covered)


@pytest.mark.parametrize(("strand", "places"), [("+", [1, 10, 11]), ("-", [30, 21, 20])])
def test_lollipop_joins_blocks_in_the_strands_order(strand, places):
    elements = pd.DataFrame({"chrom": "c", "start": [100, 200], "end": [110, 220], "name": "e", "gene": "G"})
    mutations = pd.DataFrame(
        {
            "Chromosome": "c",
            "Start_Position": [101, 110, 201, 201, 150],
            "Reference_Allele": "A",
            "Tumor_Seq_Allele2": "T",
            "Tumor_Sample_Barcode": list("abcde"),
            "Variant_Classification": ["Silent", "Nonsense_Mutation", *["Missense_Mutation"] * 2, "Intron"],
            "HGVSp_Short": ["p.A1=", "p.K4*", "p.K4M", "p.K4M", ""],
        }
    )
    mdata = bmr.pp.build(
        mutations, elements.assign(type="cds", strand=strand), genome={"c": 5000}, exome=True
    )
    ax = bmr.pl.lollipop(mdata, "G", ax=axes())
    heads = [points.get_offsets().tolist() for points in ax.collections[2:]]
    assert heads == [[[places[1], 1]], [[places[2], 2]], [[places[0], 1]]]
    assert [text.get_text() for text in ax.texts] == ["K4M"]
    assert ax.get_title() == "G (cds): 4 of 5 donors"
    with pytest.raises(InputError, match="No element or gene is called 'H'"):
        bmr.pl.lollipop(mdata, "H")
    with pytest.raises(InputError, match=r"bmr\.tl\.burden_test"):
        bmr.pl.qq(mdata)


def test_planted_drivers_are_scored_and_drawn_from_a_saved_file(tmp_path):
    cohort = bmr.datasets.simulated_cohort(n_genes=200, n_drivers=3)
    mdata = bmr.pp.build(cohort.mutations, cohort.elements, genome=cohort.genome, n_jobs=1)
    bmr.tl.fit(mdata, method="local", n_jobs=1)
    bmr.tl.burden_test(mdata)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    scores = bmr.tl.score_drivers(mdata, cohort.drivers).loc["all"]
    assert (scores["n_hits"], scores["precision"]) == (3, 1)
    for plot in (bmr.pl.qq, bmr.pl.manhattan, bmr.pl.observed_expected):
        assert {text.get_text() for text in plot(mdata, ax=axes()).texts} == set(cohort.drivers["gene"])
    for driver in cohort.drivers.itertuples():
        assert f"({driver.type})" in bmr.pl.lollipop(mdata, driver.gene, ax=axes()).get_title()
