"""Files that reach users by download on first use, checked against pinned hashes."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import DownloadError

logger = logging.getLogger("oncoverse")
SCCANCER = "https://raw.githubusercontent.com/czythu/scCancer/6d31f64def9a76bd270a7f2a2e38f3f403596d6d"


def cache_folder() -> Path:
    """Give the folder that holds downloads: `ONCOVERSE_CACHE`, or the system's cache folder for the user."""
    if chosen := os.environ.get("ONCOVERSE_CACHE"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("oncoverse"))


@dataclass(frozen=True)
class Download:
    """A published file. `name` is its path in the cache, and under `ONCOVERSE_MIRROR` if that is set."""

    name: str
    url: str
    sha256: str
    licence: str

    def fetch(self) -> Path:
        """Give the file's path in the cache, downloading it first unless a good copy is there."""
        return fetch_all([self])[0]

    def _is_at(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256

    def _download(self, path: Path) -> None:
        import pooch

        mirror = os.environ.get("ONCOVERSE_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url
        try:
            pooch.retrieve(url, f"sha256:{self.sha256}", fname=path.name, path=path.parent)
        except (OSError, ValueError) as error:
            state = "has the wrong hash" if path.exists() else "is not there"
            raise DownloadError(
                f"{path} {state}, and downloading it failed: {error}\nWithout a network, fetch {self.url} "
                f"elsewhere and copy it to that path (sha256 {self.sha256}). ONCOVERSE_CACHE moves the cache."
            ) from error


def fetch_all(downloads: Sequence[Download]) -> list[Path]:
    """Fetch several files, with one notice for those that share a licence."""
    paths = [cache_folder() / download.name for download in downloads]
    missing: dict[str, list[tuple[Download, Path]]] = {}
    for download, path in zip(downloads, paths, strict=True):
        # pooch would ask for write access even to a full cache, which clusters often mount read-only.
        if not download._is_at(path):
            missing.setdefault(download.licence, []).append((download, path))
    for licence, files in missing.items():
        others = f" and {len(files) - 1} more. Their" if len(files) > 1 else ". Its"
        logger.warning("Downloading %s%s licence: %s.", files[0][0].name, others, licence)
        for download, path in files:
            download._download(path)
    return paths
