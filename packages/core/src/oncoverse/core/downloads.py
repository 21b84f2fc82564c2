"""Files that reach users by download on first use, checked against pinned hashes."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from .errors import DownloadError

logger = logging.getLogger("oncoverse")
SCCANCER = "https://raw.githubusercontent.com/czythu/scCancer/6d31f64def9a76bd270a7f2a2e38f3f403596d6d"


def cache_folder() -> Path:
    """Give the folder that holds downloads: `ONCOVERSE_CACHE`, or the system's cache folder for the user."""
    import pooch

    return Path(os.environ.get("ONCOVERSE_CACHE") or pooch.os_cache("oncoverse")).expanduser()


@dataclass(frozen=True)
class Download:
    """A published file. `name` is its path in the cache, and under `ONCOVERSE_MIRROR` if that is set."""

    name: str
    url: str
    sha256: str
    licence: str

    def fetch(self) -> Path:
        """Give the file's path in the cache, downloading it first unless a good copy is there."""
        import pooch

        path = cache_folder() / self.name
        # pooch would ask for write access even to a full cache, which clusters often mount read-only.
        if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256:
            return path
        mirror = os.environ.get("ONCOVERSE_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url
        logger.warning("Downloading %s. Its licence: %s.", self.name, self.licence)
        try:
            pooch.retrieve(url, f"sha256:{self.sha256}", fname=path.name, path=path.parent)
        except (OSError, ValueError) as error:
            state = "has the wrong hash" if path.exists() else "is not there"
            raise DownloadError(
                f"{path} {state}, and downloading it failed: {error}\nWithout a network, fetch {self.url} "
                f"elsewhere and copy it to that path (sha256 {self.sha256}). ONCOVERSE_CACHE moves the cache."
            ) from error
        return path
