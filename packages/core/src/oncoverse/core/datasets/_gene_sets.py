from typing import Literal

from ..downloads import Download
from ..errors import InputError
from ..io import read_gmt

_SCCANCER = "https://raw.githubusercontent.com/czythu/scCancer/6d31f64def9a76bd270a7f2a2e38f3f403596d6d"
_SCMETABOLISM = (
    "https://raw.githubusercontent.com/wu-yc/scMetabolism/d7b80f80fb5b42716e2b5cc53b09852720ade329"
)

COLLECTIONS = {
    "hallmark": Download(
        "sccancer2/hallmark-pathways.txt",
        f"{_SCCANCER}/inst/txt/hallmark-pathways.txt",
        "f9d5ec6af15c0043c8352240d001b9f22e115c8f347d60d5dfb0ee6fce205c20",
        "MIT (the scCancer repository); MSigDB has its own terms",
    ),
    "kegg_metabolism": Download(
        "metabolism/KEGG_metabolism_nc.gmt",
        f"{_SCMETABOLISM}/data/KEGG_metabolism_nc.gmt",
        "754f60c535516449f601a34351f8be0846abe8d86fd0080c77c4d6ceac069262",
        "BSD-3-Clause (the scMetabolism repository); KEGG has its own terms",
    ),
    "reactome_metabolism": Download(
        "metabolism/REACTOME_metabolism.gmt",
        f"{_SCMETABOLISM}/data/REACTOME_metabolism.gmt",
        "b7c5ca8351263e4be333709e53a7afde0f011990020545e15184bb457180ae62",
        "BSD-3-Clause (the scMetabolism repository)",
    ),
}


def gene_sets(name: Literal["hallmark", "kegg_metabolism", "reactome_metabolism"]) -> dict[str, list[str]]:
    """Load a published collection of gene sets, downloading it on first use.

    Parameters
    ----------
    name
        `"hallmark"`, MSigDB's 50 sets as scCancer distributes them, or `"kegg_metabolism"` or
        `"reactome_metabolism"`, from scMetabolism. :doc:`/files` says how to work offline.

    Returns
    -------
    The genes of each set.
    """
    if name not in COLLECTIONS:
        raise InputError(f"There is no collection {name!r}. Use one of {list(COLLECTIONS)}.")
    return read_gmt(COLLECTIONS[name].fetch())
