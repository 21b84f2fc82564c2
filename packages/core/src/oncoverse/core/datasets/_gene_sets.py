from typing import Literal, get_args

import pandas as pd

from ..downloads import SCCANCER, Download
from ..errors import InputError
from ..io import read_gmt

_SCMETABOLISM = (
    "https://raw.githubusercontent.com/wu-yc/scMetabolism/d7b80f80fb5b42716e2b5cc53b09852720ade329"
)
_CANCERSEA = (
    "https://raw.githubusercontent.com/camlab-bioml/cancersea/b33cc637bb12dd929e7c877073c7f3e729f4ff1e"
)
_3CA = "https://raw.githubusercontent.com/tiroshlab/3ca/21a784103528cdf15008761f9669e2025159d6d2"

GMT_FILES = {
    "hallmark": Download(
        "sccancer2/hallmark-pathways.txt",
        f"{SCCANCER}/inst/txt/hallmark-pathways.txt",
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
_CANCERSEA_HASHES = {
    "Angiogenesis": "301a799679c28e050b5938f300bcb05d7033019f2c11d1c475ce76fa883eee54",
    "Apoptosis": "05a4b19a00e90a199e240a8ca219e62370a93a2ebda9aee3a7a1ab61b0fbf2f7",
    "Cell_Cycle": "3958981569c6057dfdabc9f947dfe74f119f55546d52f511a1cc18379e0e78f3",
    "DNA_damage": "2d1156155bb81deb721881b5e0b20d7937f5fb6a2930e86174d251edac5bdf8b",
    "DNA_repair": "25d79e717f591d8a0431be10fd102756199cdfe92b2e6cac5a875bdba7543a0a",
    "Differentiation": "e405c4b2fa6d3ea7a5dad16910f5177e9cae6c0e350c53c0b987bc19501803b5",
    "EMT": "afceece03a24f2020205a29b89e93d17f20ad7c3b917ce5e78ee497f925e41c3",
    "Hypoxia": "d8ecbc040a517e815fdd999d22de2118225ad20696ac40b555fb1b7d0fe1b239",
    "Inflammation": "3639e942641b45cb39ec53245db3647f34f5b0d201ad106d9919fc7a3d063eb0",
    "Invasion": "222856228536b2d6f971cfc1ffe39d8ac0a1e976e488a47e46e4aabcb9f95816",
    "Metastasis": "5c5e9a4c3ef596a2619d538ec38598595c931ecfe5ec14830d6e659e3d1a8b58",
    "Proliferation": "4be8abd8fe3329f966a42586d49f36e6bbc0f7a345775edc12f51ac2cd61c064",
    "Quiescence": "42a87fa3a70c25b4b2ae83c372666b1ba4a1295a4c8dc64bc4cadafa374656af",
    "Stemness": "850fac949ce9991bf779adc8623743680021777f369f66a3b93b48a74fc6fdf3",
}
CANCERSEA = {
    state: Download(
        f"cancersea/{state}.txt",
        f"{_CANCERSEA}/data-raw/{state}.txt",
        sha256,
        "none stated; cite Yuan et al. 2019",
    )
    for state, sha256 in _CANCERSEA_HASHES.items()
}
GAVISH = Download(
    "gavish2023/MP_list.RDS.gz",
    f"{_3CA}/ITH_hallmarks/MPs_distribution/MP_list.RDS.gz",
    "cbf32d4a540d6b6cf27bd9b2e13d658c91918820bc1580053353bdfba315ec38",
    "MIT (the 3ca repository); cite Gavish et al. 2023",
)

Collection = Literal[
    "hallmark", "kegg_metabolism", "reactome_metabolism", "cancersea", "gavish", "gavish_all"
]


def gene_sets(name: Collection) -> dict[str, list[str]]:
    """Load a published collection of gene sets, downloading it on first use.

    :doc:`/files` says how to work offline.

    Parameters
    ----------
    name
        `"hallmark"`
            MSigDB's 50 sets, as scCancer distributes them.
        `"kegg_metabolism"`, `"reactome_metabolism"`
            From scMetabolism.
        `"cancersea"`
            The 14 functional states of CancerSEA (Yuan et al. 2019).
        `"gavish"`
            The 41 meta-programs of cancer cells (Gavish et al. 2023), named as in `MP6 Hypoxia`.
        `"gavish_all"`
            Those and the 108 of other cell types, named as in `Cancer:MP6 Hypoxia`.

    Returns
    -------
    The genes of each set.
    """
    if name not in get_args(Collection):
        raise InputError(f"There is no collection {name!r}. Use one of {list(get_args(Collection))}.")
    if name in GMT_FILES:
        return read_gmt(GMT_FILES[name].fetch())
    if name == "cancersea":
        return {state: pd.read_table(file.fetch()).GeneName.tolist() for state, file in CANCERSEA.items()}
    return _meta_programs(cancer_only=name == "gavish")


def _meta_programs(*, cancer_only: bool) -> dict[str, list[str]]:
    import rdata

    return {
        ("" if cancer_only else f"{cell_type}:") + " ".join(program.split()): genes.tolist()
        for cell_type, programs in rdata.read_rds(GAVISH.fetch()).items()
        for program, genes in programs.items()
        if cell_type == "Cancer" or not cancer_only
    }
