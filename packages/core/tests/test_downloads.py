import csv
import hashlib

import pytest

from oncoverse import core
from oncoverse.core.datasets._gene_sets import CANCERSEA, GAVISH, GMT_FILES
from oncoverse.core.downloads import Download
from oncoverse.core.errors import DownloadError, InputError

CONTENT = b"published"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCOVERSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("ONCOVERSE_MIRROR", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def published(tmp_path, serving):
    (tmp_path / "file.txt").write_bytes(CONTENT)
    with serving(tmp_path) as (address, requests):
        yield (
            Download("study/a.txt", f"{address}/file.txt", hashlib.sha256(CONTENT).hexdigest(), "MIT"),
            requests,
        )


def test_a_file_is_downloaded_once_with_its_licence(published, cache, caplog):
    download, requests = published
    assert download.fetch() == download.fetch() == cache / "study/a.txt"
    assert download.fetch().read_bytes() == CONTENT
    assert requests == ["/file.txt"]
    assert "licence: MIT" in caplog.text


@pytest.mark.parametrize(("placed", "n_requests"), [(CONTENT, 0), (b"cut short", 1)])
def test_a_cache_filled_by_hand_is_used_if_its_hash_is_right(published, cache, placed, n_requests):
    download, requests = published
    (cache / "study").mkdir(parents=True)
    (cache / "study/a.txt").write_bytes(placed)
    assert download.fetch().read_bytes() == CONTENT
    assert len(requests) == n_requests


@pytest.mark.parametrize("fault", ["changed", "gone"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(published, cache, tmp_path, fault):
    download, _ = published
    (tmp_path / "file.txt").write_bytes(b"changed") if fault == "changed" else (
        tmp_path / "file.txt"
    ).unlink()
    with pytest.raises(DownloadError, match="copy it to that path") as raised:
        download.fetch()
    assert download.url in str(raised.value)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_collections_match_the_manifest(shared):
    with (shared / "downloads/manifest.tsv").open() as file:
        manifest = {row["file"]: (row["url"], row["sha256"]) for row in csv.DictReader(file, delimiter="\t")}
    for download in (*GMT_FILES.values(), *CANCERSEA.values(), GAVISH):
        assert (download.url, download.sha256) == manifest[download.name]


def test_gmt_collections_load_from_a_mirror(mirror):
    loaded = {name: core.datasets.gene_sets(name) for name in GMT_FILES}
    assert [len(sets) for sets in loaded.values()] == [50, 85, 82]
    assert len(loaded["hallmark"]["TNFA_SIGNALING_VIA_NFKB"]) == 200


@pytest.mark.parametrize(
    ("name", "gmt", "prefix", "n_sets"),
    [
        ("cancersea", "cancersea", "", 14),
        ("gavish", "gavish2023_metaprograms", "Cancer:", 41),
        ("gavish_all", "gavish2023_metaprograms", "", 149),
    ],
)
def test_cell_states_equal_an_independent_conversion(shared, mirror, name, gmt, prefix, n_sets):
    expected = {
        " ".join(state.removeprefix(prefix).split()): genes
        for state, genes in core.io.read_gmt(shared / f"malignant/reference/{gmt}.gmt").items()
        if state.startswith(prefix)
    }
    assert len(expected) == n_sets
    assert core.datasets.gene_sets(name) == expected


def test_an_unknown_collection_is_refused_with_the_choices():
    with pytest.raises(InputError, match="cancersea"):
        core.datasets.gene_sets("CancerSEA14")
