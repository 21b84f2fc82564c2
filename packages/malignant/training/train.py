"""Train the default model, and one model without each study for the accuracy benchmark.

Run `./run train`. The fold models go to build/folds; `./run train -- --ship` also replaces the default.
"""

import argparse
import multiprocessing
import shutil
import warnings
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from atlas import fit_atlas, pool
from augment import simulate
from fit import fit
from scipy import optimize, special
from studies import DEMO_STUDY, DEVELOPMENT_STUDIES, LabelledSet, load_sets, normal_cell_types
from teacher import Teacher
from vocabulary import choose_genes, type_profiles

from oncoverse.core.errors import OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.core.modelfile import ModelFile
from oncoverse.malignant._models.network import Network

NAME = "oncoverse-malignant-2"
FOLDS = Path(__file__).parents[3] / "build/folds"
SHIPPED = Path(__file__).parents[1] / "src/oncoverse/malignant/data/default.npz"


class Trainer:
    """Holds what the folds share. Each fold chooses its own genes, from its own studies."""

    def __init__(self, sets: list[LabelledSet], held_out: list[str]) -> None:
        self.teacher = Teacher()
        sets = [file for file in sets if file.study != DEMO_STUDY]
        profiles = [(file.study, table) for file in sets if (table := type_profiles(file)) is not None]
        self.vocabularies = {
            study: choose_genes([table for source, table in profiles if source != study], self.teacher.genes)
            for study in held_out
        }
        genes = list(dict.fromkeys(gene for chosen in self.vocabularies.values() for gene in chosen.index))
        self.profiles = pool(sets)
        self.column = {gene: i for i, gene in enumerate(genes)}
        self.examples = [
            simulate(file, genes, np.random.default_rng(zlib.crc32(file.name.encode()))) for file in sets
        ]

    def train_without(self, study: str) -> None:
        spread = self.vocabularies[study]
        columns = [self.column[gene] for gene in spread.index]
        examples = [
            replace(file, counts=file.counts[:, columns], is_measured=file.is_measured[columns])
            for file in self.examples
            if file.study != study
        ]
        arrays = fit(examples, spread.to_numpy(), self.teacher) | fit_atlas(self.profiles, [study])
        arrays |= {"genes": np.array(spread.index.tolist()), "spread": spread.to_numpy(np.float32)}
        metadata = {
            "name": NAME if study == DEMO_STUDY else f"{NAME} without {study}",
            "temperature": 1.0,
            "studies": sorted({file.study for file in examples}),
            "teacher": "aeacus 0.6.0, BSD-3-Clause; its training data are unknown",
        }
        ModelFile(Network.kind, arrays, metadata).save(FOLDS / f"{study}.npz")
        print("trained without", study, flush=True)


def fit_temperature(sets: list[LabelledSet]) -> float:
    """Calibrate on development studies, each scored by the model that lacks it. Files count equally."""
    cells = []
    for file in sets:
        if file.study in DEVELOPMENT_STUDIES and file.kind == "cells":
            network = Network(ModelFile.load(FOLDS / f"{file.study}.npz", kind=Network.kind))
            expression = Expression(file.adata, scale=file.scale)
            evidence = network.evidence(expression, network.locate(expression), n_jobs=1)
            signed = np.where(file.adata.obs.malignant, 1, -1) * [evidence.expression, evidence.copy_number]
            cells.append(signed[:, ~np.isnan(evidence.expression)])

    def loss(temperature: float) -> float:
        return float(np.mean([-special.log_expit(own / temperature + arms).mean() for own, arms in cells]))

    return float(optimize.minimize_scalar(loss, bounds=(0.25, 4), method="bounded").x)


def _work(trainer: Trainer, studies: list[str]) -> None:
    for study in studies:
        trainer.train_without(study)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ship", action="store_true", help="replace the model in the package")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)  # Results then do not depend on the number of cores.
    warnings.simplefilter("ignore", OncoverseWarning)
    FOLDS.mkdir(parents=True, exist_ok=True)
    sets = [*load_sets(), normal_cell_types()]
    studies = sorted({file.study for file in sets if file.kind == "cells"})
    studies.sort(key=lambda study: study not in DEVELOPMENT_STUDIES)
    trainer = Trainer(sets, studies)
    context = multiprocessing.get_context("fork")
    workers = [
        context.Process(target=_work, args=(trainer, studies[i :: options.workers]))
        for i in range(options.workers)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise SystemExit("Training failed.")

    temperature = round(fit_temperature(sets), 3)
    print("temperature", temperature)
    for study in studies:
        model = ModelFile.load(FOLDS / f"{study}.npz", kind=Network.kind)
        replace(model, metadata={**model.metadata, "temperature": temperature}).save(FOLDS / f"{study}.npz")
    if options.ship:
        shutil.copyfile(FOLDS / f"{DEMO_STUDY}.npz", SHIPPED)


if __name__ == "__main__":
    main()
