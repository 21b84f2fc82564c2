"""Train the built-in reference, and for its validation one without each study and each lineage."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from calibrate import calibrate, score
from network_fit import fit
from sources import DEMO_STUDY, Source, fold_path, load_sources
from threadpoolctl import threadpool_limits

from oncoverse.core.compute import thread_count
from oncoverse.subtype._names import LINEAGES
from oncoverse.subtype._references.network import NetworkReference

SHIPPED = Path(__file__).parents[1] / "src/oncoverse/subtype/data/builtin.npz"
# Studies that have little in common are left out together, which saves training runs. The first fold ships.
FOLDS = (
    (DEMO_STUDY,),
    ("wu2021", "tirosh2016_melanoma", "camlu"),
    ("zilionis2019", "trapnell2014"),
    ("bassez2021", "baron2016", "tian2019"),
    ("puram2017", "moncada2020", "neftel2019", "tirosh2016"),
    ("li2017", "zheng2017", "gambardella2022", "xing2021"),
)


@cache
def sources() -> list[Source]:
    return list(load_sources())


def train(studies_out: tuple[str, ...], lineages_out: tuple[str, ...]) -> NetworkReference:
    with threadpool_limits(1):
        return fit(
            [one for one in sources() if one.study not in (DEMO_STUDY, *studies_out)], without=lineages_out
        )


def main() -> None:
    with ProcessPoolExecutor(thread_count(None), mp_context=get_context("spawn")) as pool:
        by_study = pool.map(train, FOLDS, [()] * len(FOLDS))
        by_lineage = pool.map(train, [()] * len(LINEAGES), [(lineage,) for lineage in LINEAGES])
        folds = dict(zip(FOLDS, by_study, strict=True))
        held_out = [
            score(reference, source)
            for studies, reference in folds.items()
            for source in sources()
            if source.study in studies and source.kind == "cells"
        ]
        shipped = calibrate(folds[FOLDS[0]], [one for one in held_out if one.study != DEMO_STUDY])
        shipped.save(SHIPPED)
        print(shipped, shipped.origin["temperatures"], flush=True)
        fold_path(DEMO_STUDY).parent.mkdir(parents=True, exist_ok=True)
        for studies, reference in folds.items():
            # A study's own cells do not set the temperatures that it is tested with.
            calibrated = calibrate(
                reference, [one for one in held_out if one.study not in (DEMO_STUDY, *studies)]
            )
            for study in studies:
                calibrated.save(fold_path(study))
        for lineage, reference in zip(LINEAGES, by_lineage, strict=True):
            calibrate(reference, held_out).save(fold_path(lineage))


if __name__ == "__main__":
    main()
