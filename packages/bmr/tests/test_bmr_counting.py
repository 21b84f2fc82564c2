"""Intervals and counts, against an oracle that keeps a set of bases for everything."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncoverse import bmr
from oncoverse.bmr._cohort import FLANKS
from oncoverse.bmr._regions.algebra import Regions, cut, merged
from oncoverse.bmr._regions.search import Positions
from oncoverse.core.errors import InputError

GENOME = {"chr1": 260_000, "chr2": 130_000}
MAF = ["Chromosome", "Start_Position", "Reference_Allele", "Tumor_Seq_Allele2", "Tumor_Sample_Barcode"]


def read(rows, genome=GENOME, **options):
    return bmr.io.read_mutations(
        pd.DataFrame(rows, columns=MAF), genome=genome, hypermutators=None, **options
    )


def frame(*rows):
    return pd.DataFrame(rows, columns=["chrom", "start", "end", "name", "type"][: len(rows[0])])


def covered(table):
    masks = {chrom: np.zeros(size, dtype=bool) for chrom, size in GENOME.items()}
    for row in table.itertuples():
        masks[row.chrom][row.start : row.end] = True
    return masks


def own_blocks(adata, row):
    blocks = adata.obsm["blocks"][[row]]
    return list(zip(blocks.indices, blocks.indices + blocks.data, strict=True))


@pytest.fixture(scope="module")
def toy():
    rng = np.random.default_rng(0)
    rows = [("chr1", 259_900, 260_000, "last", "a"), ("chr2", 0, 50, "first", "a")]
    for number in range(14):
        chrom = rng.choice(list(GENOME))
        for start in rng.integers(0, GENOME[chrom] - 9_000, 3):
            for shift in rng.integers(0, 3_000, 2):
                rows.append((chrom, start + shift, start + shift + 1_200, f"e{number}", "ab"[number % 2]))
    rows += [("chr1", 5_000, 5_010, "close", "b"), ("chr1", 5_013, 5_020, "close", "b")]
    mask = frame(
        ("chr1", 0, 90_000), ("chr1", 80_000, 101_000), ("chr1", 120_000, 260_000), ("chr2", 0, 125_000)
    )
    calls = {("chr1", 5_009, "A" * 8, "-", "d0"), ("chr1", 260_000, "-", "T", "d1")}
    for _ in range(900):
        chrom, ref, alt = (
            rng.choice(list(GENOME)),
            *[("A", "C"), ("A" * 40, "-"), ("-", "T")][rng.integers(3)],
        )
        calls.add((chrom, int(rng.integers(1, GENOME[chrom] - 50)), ref, alt, f"d{rng.integers(6)}"))
    for chrom, start, *_ in rows[2:20]:
        calls |= {
            (chrom, start, "-", "G", "d2"),
            (chrom, start, "A", "G", "d3"),
            (chrom, start + 1, "A", "G", "d4"),
        }
    return frame(*rows), mask, sorted(calls)


@pytest.fixture(scope="module")
def built(toy):
    elements, mask, calls = toy
    return bmr.pp.build(read(calls), elements, callable_regions=mask, genome=GENOME, exome=False)


@pytest.mark.parametrize(("intergenic", "variants"), [("variable", "all"), (70_000, "non-snv")])
def test_every_slot_agrees_with_a_walk_over_the_bases(toy, intergenic, variants):
    elements, mask, calls = toy
    options = {"genome": GENOME, "exome": False, "intergenic": intergenic, "variants": variants}
    mdata = bmr.pp.build(read(calls), elements, callable_regions=mask, **options)
    is_callable, in_element = covered(mask), covered(elements)
    sites, latest = {chrom: [] for chrom in GENOME}, {}
    for chrom, position, ref, alt, donor in calls:
        is_snv = "-" not in (ref, alt)
        if variants == "all" or not is_snv:
            span = slice(position - 1, position - 1 + (2 if ref == "-" else len(ref)))
            sites[chrom].append((span, donor, is_snv, position - latest.get((chrom, donor), -9999) > 1000))
            latest[chrom, donor] = position
    called = {chrom: [site for site in sites[chrom] if is_callable[chrom][site[0]].any()] for chrom in GENOME}
    between = {
        chrom: [site for site in called[chrom] if not (in_element[chrom] & is_callable[chrom])[site[0]].any()]
        for chrom in GENOME
    }

    tiled = {chrom: np.zeros(size, dtype=int) for chrom, size in GENOME.items()}
    for kind, adata in mdata.mod.items():
        for row, found in enumerate(adata.obs.itertuples()):
            chrom, blocks = found.chrom, own_blocks(adata, row)
            own = covered(frame(*((chrom, *block) for block in blocks)))[chrom]
            if kind == "intergenic":
                tiled[chrom] += own
            else:
                assert (
                    own == covered(elements[elements["name"] == found.Index])[chrom] & is_callable[chrom]
                ).all()
            inside = [site for site in sites[chrom] if own[site[0]].any()]
            donors = [site[1] for site in inside]
            assert (found.length, found.n_mutations) == (own.sum(), len(inside))
            assert (found.n_snv, found.n_donors) == (sum(site[2] for site in inside), len(set(donors)))
            assert found.n_events == sum(
                site[3] or site[1] not in donors[:n] for n, site in enumerate(inside)
            )

            def window(blocks, reach, own=own):
                near = np.zeros_like(own)
                for start, end in blocks:
                    near[max(start - reach, 0) : end + reach] = True
                return near & ~own

            for column, flank in enumerate(FLANKS):
                near = window(blocks, flank)
                events = sum(site[3] and near[site[0].start] for site in between[chrom])
                assert adata.obsm["flank_events"][row, column] == events
                bases = np.count_nonzero(near & is_callable[chrom] & ~in_element[chrom])
                assert adata.obsm["flank_bases"][row, column] == bases
            rates = [
                sum(near[site[0].start] for site in called[chrom])
                / np.count_nonzero(near & is_callable[chrom])
                for near in (window([block], 50_000) for block in blocks)
            ]
            assert found.local_rate == pytest.approx(np.average(rates, weights=np.diff(blocks).ravel()))
    for chrom in GENOME:
        assert (tiled[chrom] == is_callable[chrom] & ~in_element[chrom]).all()

    n_sites, n_called, n_between = (sum(map(len, each.values())) for each in (sites, called, between))
    ledger = mdata.uns["ledger"].set_index("fate")["n_rows"]
    assert ledger.sum() == len(calls)
    assert ledger["outside callable regions"] == n_sites - n_called
    assert ledger["counted as intergenic"] == n_between
    assert ledger["counted in an element"] == n_called - n_between


def test_the_listing_has_each_counted_mutation_as_the_input_gave_it(toy, built):
    listing = built["b"].uns["mutations"]
    counts = listing["element"].value_counts().reindex(built["b"].obs_names, fill_value=0)
    assert (counts == built["b"].obs["n_mutations"]).all()
    rows = list(listing[["chrom", "position", "ref", "alt", "donor"]].itertuples(index=False, name=None))
    assert set(rows) <= set(toy[2])
    assert (listing["element"][listing["position"] == 5_009] == "close").sum() == 1  # It spans two blocks.


stretches = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(1, 8)), min_size=1, max_size=8
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(stretches, stretches)
def test_set_operations_agree_with_python_sets(first, second):
    def bases(start, end):
        return [base for low, high in zip(start, end, strict=True) for base in range(low, high)]

    (owner, start, size), (_, other, other_size) = np.array(first).T, np.array(second).T
    regions, removed = Regions.union(other, other + other_size), set(bases(other, other + other_size))
    blocks = cut(merged(owner, start, start + size, 3), regions.complement())
    for row in range(3):
        own = slice(*blocks.indptr[row : row + 2])
        wanted = set(bases(start[owner == row], (start + size)[owner == row])) - removed
        assert bases(blocks.start[own], blocks.end[own]) == sorted(wanted)
    assert list(regions.bases_before(start)) == [sum(base < key for base in removed) for key in start]
    assert (Positions(np.sort(other)).count_below(start) == np.searchsorted(np.sort(other), start)).all()


def test_long_gaps_are_cut_into_equal_parts_within_chromosomes():
    obs = bmr.pp.intervals(frame(("chr1", 0, 10_000, "e")), genome=GENOME)["intergenic"].obs
    assert list(obs["length"]) == [83_333, 83_333, 83_334, 65_000, 65_000]
    assert obs.index[3] == "intergenic::chr2:0-65000"


def test_elements_that_cannot_be_tested_are_listed():
    elements = frame(("chr1", 0, 10, "masked"), ("chr1", 90, 110, "half"), ("chrUn", 0, 10, "unplaced"))
    mdata = bmr.pp.intervals(elements, genome=GENOME, callable_regions=frame(("1", 100, 500)))
    assert mdata["element"].obs["length"].to_dict() == {"half": 10}
    reasons = mdata.uns["intervals"]["dropped"].set_index("element")["reason"].to_dict()
    assert reasons == {"masked": "no callable base", "unplaced": "chromosome not in the genome"}


def test_gaps_and_empty_chromosomes_do_not_drag_the_rate_down():
    genome = {"chr1": 3_000_000, "chrY": 1_000_000}
    positions = np.random.default_rng(0).choice(np.r_[1:1_000_000, 2_000_000:3_000_000], 4_000, replace=False)
    calls = [("chr1", position, "A", "C", f"d{position % 500}") for position in [*positions, 1_500_100]]
    elements = frame(
        ("chr1", 999_000, 999_900, "edge"), ("chr1", 1_400_000, 1_600_000, "lone"), ("chrY", 0, 900, "y")
    )
    mdata = bmr.pp.build(read(calls, genome), elements, genome=genome, exome=False)
    between, own = mdata["intergenic"].obs, mdata["element"].obs
    assert between["n_mutations"].sum() / between["length"].sum() == pytest.approx(0.002, rel=0.01)
    assert own.loc["edge", "local_rate"] == pytest.approx(0.002, rel=0.25)
    assert own["length"].to_dict() == {"edge": 900, "lone": 200_000, "y": 1}
    assert list(mdata.uns["cohort"]["unobserved"]["chrom"]) == ["chr1", "chr1", "chrY"]

    bmr.pp.count(mdata, read(calls[:5], genome), exome=False)  # Too few to tell.
    assert mdata["element"].obs.loc["y", "length"] == 900
    assert mdata.uns["cohort"]["unobserved"].empty


def test_a_new_cohort_shares_the_features_and_leaves_the_old_one_alone(toy, tmp_path):
    elements, mask, calls = toy
    track = frame(("chr1", 0, 150_000), ("chr2", 0, 130_000)).assign(timing=[1.0, 2.0])
    options = {"genome": GENOME, "exome": False}
    first = bmr.pp.build(read(calls), elements, tracks=track, callable_regions=mask, **options)
    first.uns["fit"], first["a"].obs["expected"] = {}, 1.0
    before = first["a"].obs.copy()
    first.write_h5mu(tmp_path / "first.h5mu")
    direct = bmr.pp.build(read(calls[::2]), elements, tracks=track, callable_regions=mask, **options)
    shared = bmr.pp.build(read(calls[::2]), first, **options)
    assert np.shares_memory(shared["a"].X, first["a"].X)
    assert first["a"].obs[["n_mutations", "expected"]].equals(before[["n_mutations", "expected"]])

    recounted = first.copy()
    bmr.pp.count(recounted, read(calls[::2]), exome=False)
    for mdata in shared, recounted, bmr.pp.build(read(calls[::2]), tmp_path / "first.h5mu", **options):
        assert "fit" not in mdata.uns
        for kind, adata in direct.mod.items():
            pd.testing.assert_frame_equal(
                mdata[kind].obs.select_dtypes("number"), adata.obs.select_dtypes("number")
            )
            np.testing.assert_array_equal(mdata[kind].X, adata.X)
            np.testing.assert_array_equal(mdata[kind].obsm["flank_events"], adata.obsm["flank_events"])
    with pytest.raises(InputError, match="add_features"):
        bmr.pp.build(read(calls), first, tracks=track, **options)
    with pytest.raises(InputError, match="another genome"):
        bmr.pp.build(read(calls), first, genome="hg19")


def test_an_exome_has_no_intergenic_counts_or_flanks(toy, built):
    mdata = bmr.pp.build(read(toy[2]), built, genome=GENOME, exome=True)
    assert list(mdata.mod) == ["a", "b"]
    assert list(mdata["a"].obsm) == ["blocks"]
    assert mdata["a"].obs["n_mutations"].equals(built["a"].obs["n_mutations"])
    targets = frame(
        *(
            (chrom, *block)
            for adata in mdata.mod.values()
            for row, chrom in enumerate(adata.obs["chrom"])
            for block in own_blocks(adata, row)
        )
    )
    targeted = bmr.pp.build(read(toy[2]), toy[0], callable_regions=targets, genome=GENOME, exome=False)
    assert mdata["a"].obs["local_rate"].equals(targeted["a"].obs["local_rate"])
    assert mdata.uns["ledger"]["n_rows"].sum() == len(toy[2])


def test_the_ledger_adds_up_when_a_row_gives_several_calls(toy, built, tmp_path):
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    rows = [f"chr1\t{at}\t.\tA\t{alt}\t.\tPASS\t.\n" for at, alt in [(5_005, "C,G"), (110_000, "T")]]
    (tmp_path / "one.vcf").write_text(header + "".join(rows))
    ledger = bmr.pp.build(tmp_path / "one.vcf", built, genome=GENOME, exome=False).uns["ledger"]
    assert (ledger["n_rows"].sum(), ledger["n_calls"].sum()) == (2, 3)
    assert ledger.set_index("fate").loc["counted in an element", "n_calls"] == 2


@pytest.mark.parametrize(
    ("calls", "options", "message"),
    [
        ([("chr1", 110_000, "A", "C", "d")], {}, "No mutation lies in the callable regions"),
        ([("chr1", 10, "A", "C", "d")], {"variants": "non-snv"}, "leaves no mutation"),
        ([("chr1", 10, "A", "C", "d")], {"variants": "indel"}, "variants must be"),
        ([("chr1", 10, "A", "C", "d")], {"exome": "no"}, "exome must be"),
    ],
)
def test_a_refused_count_writes_nothing(built, calls, options, message):
    before = built["a"].obs.copy()
    with pytest.raises(InputError, match=message):
        bmr.pp.count(built, read(calls), **options)
    assert built["a"].obs.equals(before)


@pytest.mark.parametrize("intergenic", ["fixed", 0, 2.5, True, None])
def test_a_bad_tile_size_is_refused(toy, intergenic):
    with pytest.raises(InputError, match="intergenic must be"):
        bmr.pp.intervals(toy[0], genome=GENOME, intergenic=intergenic)


def test_coding_counts_match_driverpower(shared):
    data = shared / "bmr"
    sheet = pd.read_csv(data / "wgs/pcawg_samples.tsv", sep="\t")
    sheet = sheet.query("Project_Code == 'CNS-Medullo' and wgs_qc_list == 'Whitelist'")
    maf, elements = data / "wgs/pcawg_CNS-Medullo.maf.gz", data / "elements/pcawg_cds.bed12.gz"
    mdata = bmr.pp.build(maf, elements, genome="hg19", samples=sheet, intergenic=1_000_000, n_jobs=1)
    ours = mdata["cds"].obs
    theirs = pd.read_csv(data / "driverpower/CNS-Medullo_cds_result.tsv.gz", sep="\t", index_col=0).loc[
        ours.index
    ]
    is_same = (ours["n_mutations"] == theirs["nMut"]) & (ours["n_donors"] == theirs["nSample"])
    assert is_same.mean() > 0.999
    assert is_same[theirs["nMut"] > 0].mean() > 0.99
    assert not mdata.uns["cohort"]["is_exome"]
    assert mdata.uns["ledger"]["n_rows"].sum() == 235_067

    shifted = bmr.io.read_elements(elements, genome="hg19").query("chrom == 'chr9' and start > 100_000")
    with pytest.raises(InputError, match="different genome builds"):
        bmr.pp.build(maf, shifted.eval("start = start - 50_000\nend = end - 50_000"), genome="hg19", n_jobs=1)
