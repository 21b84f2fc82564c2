import csv
import hashlib

import pytest

from oncoverse import core
from oncoverse.core.datasets._gene_sets import COLLECTIONS
from oncoverse.core.downloads import Download
from oncoverse.core.errors import DownloadError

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


def test_collections_load_from_a_mirror_and_match_the_manifest(shared, monkeypatch, serving):
    with (shared / "downloads/manifest.tsv").open() as file:
        manifest = {row["file"]: (row["url"], row["sha256"]) for row in csv.DictReader(file, delimiter="\t")}
    with serving(shared / "downloads") as (address, _):
        monkeypatch.setenv("ONCOVERSE_MIRROR", address)
        loaded = {name: core.datasets.gene_sets(name) for name in COLLECTIONS}
    assert [len(sets) for sets in loaded.values()] == [50, 85, 82]
    assert len(loaded["hallmark"]["TNFA_SIGNALING_VIA_NFKB"]) == 200
    for download in COLLECTIONS.values():
        assert (download.url, download.sha256) == manifest[download.name]
