"""Turn every source into whole profiles on one scale, without the mark of its study.

For each gene, a profile's log level is fitted as a sum over its subtype's ancestors, plus an effect of its
source. The fit fills in the genes that a source lacks: a template has 2,000, and the state profiles lack chrX
genes such as FOXP3.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from programmes import PROGRAMMES
from sources import OTHER_CELL_TYPE, Source

from oncoverse.subtype._vocabulary import tree, vocabulary

Floats = NDArray[np.float32]

N_GENES = 5120
FLOOR = 0.05  # Counts per 10,000 added before a log.
MIN_CELLS = 8
# These follow the protocol, the donor or the clone more than the cell type.
IGNORED = (
    r"MT-|MTRNR|RP[LS]\d|RPLP|RPSA$|IG[HKL][VJ]\d|TR[AB][VJ]\d|MALAT1|NEAT1|XIST|DDX3Y|EIF1AY|LINC\d|LOC\d"
)
# Their authors centred these Smart-seq2 data, so only the contrasts between labels mean anything.
CENTRED_TEMPLATES = ("T_cell_colorectal2018", "T_cell_liver", "T_cell_lung")
CONTRAST_GAIN = 1.3  # Brings those of CD8A, CCL5 and FOXP3 near to the other sources'.

TREE = tree()
# The tree with one more root, for other cell types.
WITHIN = np.pad(TREE.within, (0, 1))
WITHIN[-1, -1] = True
LINEAGE = np.append(TREE.lineage, len(TREE.roots))
IS_DIVERSE = np.append(TREE.under(["epithelial"]), True)  # No one profile stands for these.


@dataclass
class Profiles:
    """Counts per 10,000 of each profile, and how far each is trusted."""

    genes: pd.Index
    levels: Floats
    nodes: NDArray[np.intp]
    weights: Floats
    studies: NDArray[np.str_]
    source_effects: Floats


def _universe(sources: list[Source]) -> pd.Index:
    n_sources = pd.Series(np.concatenate([source.linear[1] for source in sources])).value_counts()
    genes = n_sources.index[n_sources >= 10].sort_values()
    return genes[~genes.str.match(IGNORED)]


def training_rows(source: Source, usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Leave out carcinoma states with more vimentin than keratin, which would make epithelium a catch-all."""
    matrix, symbols = source.linear
    balance = matrix @ (symbols.str.match(r"KRT\d|EPCAM").astype(float) - (symbols == "VIM"))
    of_label = pd.Series(balance).groupby(source.adata.obs["label"].to_numpy(str)).transform("sum")
    return (
        usable[source.nodes]
        & ~((source.nodes == TREE.names.get_loc("epithelial cell")) & (of_label < 0)).to_numpy()
    )


def _rows(
    source: Source, genes: pd.Index, kept: NDArray[np.bool_]
) -> tuple[Floats, NDArray, NDArray, NDArray]:
    """Give a source's profiles, their nodes and reliabilities, and the genes that it measures."""
    values, measured = source.on(genes)
    values, nodes = values[kept], source.nodes[kept]
    values /= np.maximum(values.sum(axis=1, keepdims=True), 1e-9)
    if source.kind != "cells":
        return values, nodes, np.ones(len(nodes)), measured
    labels = source.adata.obs["label"].to_numpy(str)[kept]
    groups = pd.Series(range(len(nodes))).groupby([nodes, np.where(IS_DIVERSE[nodes], labels, "")]).indices
    groups = [rows for rows in groups.values() if len(rows) >= MIN_CELLS]
    means = np.array([values[rows].mean(axis=0) for rows in groups]).reshape(len(groups), len(genes))
    sizes = np.array([len(rows) for rows in groups])
    return means, np.array([nodes[rows[0]] for rows in groups], dtype=int), sizes / (sizes + 40), measured


def _as_levels(template: Floats, like: Floats) -> Floats:
    """A template holds means of doubly logged values. Give its ranks the levels of similar whole profiles."""
    quantiles = (pd.Series(template).rank().to_numpy() - 0.5) / len(template)
    sorted_levels = np.exp(np.log(np.sort(like, axis=1) + FLOOR).mean(axis=0)) - FLOOR
    return np.interp(quantiles, np.linspace(0, 1, len(sorted_levels)), sorted_levels)


def _log_levels(sources: list[Source], genes: pd.Index, usable: NDArray[np.bool_]) -> list[tuple]:
    parts = [(source, *_rows(source, genes, training_rows(source, usable))) for source in sources]
    parts = [part for part in parts if len(part[1])]
    whole = [(values, nodes, seen) for source, values, nodes, _, seen in parts if source.kind == "profiles"]
    typical = sum(values.mean(axis=0) for values, *_ in whole) / np.maximum(
        sum(seen for *_, seen in whole), 1
    )
    typical *= 1e4 / typical.sum()
    for source, values, _, _, measured in parts:
        if source.kind != "template":
            values *= typical[measured].sum()
    whole_levels, whole_nodes = (np.concatenate([part[i] for part in whole]) for i in (0, 1))
    in_all = np.all([seen for *_, seen in whole if seen.mean() > 0.8], axis=0)
    logs = []
    for source, values, nodes, reliability, measured in parts:
        if source.name in CENTRED_TEMPLATES:
            values, reliability = (values * measured.sum() + 0.3) ** CONTRAST_GAIN - FLOOR, reliability / 2
        elif source.kind == "template":
            for row, node in zip(values, nodes, strict=True):
                kinship = WITHIN[whole_nodes] @ WITHIN[node].astype(int)
                like = whole_levels[kinship == kinship.max()][:, measured & in_all]
                row[measured] = _as_levels(row[measured], like)
        logs.append((source, np.log(np.maximum(values, 0) + FLOOR), nodes, reliability, measured))
    return logs


def _fit_effects(logs: list[tuple]) -> tuple[Floats, Floats]:
    """Solve each gene's ridge regression. Give the log level of each node, and the effect of each source."""
    n_nodes, n_genes = len(WITHIN), len(logs[0][-1])
    width = 1 + n_nodes + len(logs)
    grams, sums = [], np.zeros((n_genes, width))
    for position, (_, values, nodes, reliability, measured) in enumerate(logs):
        design = np.hstack(
            [np.ones((len(nodes), 1)), WITHIN[nodes], np.eye(len(logs))[[position] * len(nodes)]]
        )
        weighted = design * (reliability * np.where(IS_DIVERSE[nodes], 0.1, 1))[:, None]
        grams.append(weighted.T @ design)
        sums += (values * measured).T @ weighted
    source_penalty = [
        0.002 if source.name in CENTRED_TEMPLATES else 0.3 if source.kind == "template" else 1
        for source, *_ in logs
    ]
    node_penalty = np.append(np.where(TREE.depth == 0, 0.05, 0.3), 0.05)
    penalty = np.diag(np.concatenate([[1e-3], node_penalty, source_penalty]))
    measured = np.array([part[-1] for part in logs], dtype=float).T
    effects = np.concatenate(
        [
            np.linalg.solve(np.tensordot(measured[rows], grams, 1) + penalty, sums[rows, :, None])[..., 0]
            for rows in np.array_split(np.arange(n_genes), 20)
        ]
    ).T.astype(np.float32)
    return effects[0] + WITHIN.astype(np.float32) @ effects[1 : 1 + n_nodes], effects[1 + n_nodes :]


def _choose_genes(genes: pd.Index, levels: Floats, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Take turns among the branchings of the tree, each naming the genes that best mark its children."""
    logs = np.log1p(levels)
    present = [node for node in range(len(WITHIN)) if WITHIN[nodes, node].any()]
    means = {node: logs[WITHIN[nodes, node]].mean(axis=0) for node in present}
    parents = np.append(TREE.parents, -1)
    turn = np.full(len(genes), np.inf)

    def name_genes(contrast: Floats, pace: float) -> None:
        np.minimum(turn, np.argsort(np.argsort(-contrast)) / pace, out=turn)

    for node in present:
        if siblings := [
            means[other] for other in present if parents[other] == parents[node] and other != node
        ]:
            name_genes(means[node] - np.mean(siblings, axis=0), pace=4 if parents[node] < 0 else 1)
    background = logs[~IS_DIVERSE[nodes]].mean(axis=0)
    for profile in logs[IS_DIVERSE[nodes]]:
        name_genes(profile - background, pace=0.1)
    named = " ".join(vocabulary().markers).split() + [
        gene for levels in PROGRAMMES.values() for gene in levels
    ]
    turn[genes.isin(named)] = -1
    return np.sort(np.argsort(turn, kind="stable")[:N_GENES])


def harmonise(sources: list[Source], usable: NDArray[np.bool_]) -> Profiles:
    """`usable` marks the nodes to learn from. Its last two entries answer `OTHER_CELL_TYPE` and `UNUSED`."""
    assert len(usable) == OTHER_CELL_TYPE + 2
    genes = _universe(sources)
    logs = _log_levels(sources, genes, usable)
    of_node, of_source = _fit_effects(logs)
    rows = []
    for effect, (source, values, nodes, reliability, measured) in zip(of_source, logs, strict=True):
        if measured.sum() < 1000:  # A panel informs the fit, but is no profile.
            continue
        # The effect of a source of one tumour type is its biology, so those profiles keep it.
        own = values - effect * ~IS_DIVERSE[nodes, None]
        trust = np.where(IS_DIVERSE[nodes], 1, reliability)[:, None]
        filled = of_node[nodes] + trust * measured * (own - of_node[nodes])
        rows.append((np.maximum(np.exp(filled) - FLOOR, 0), nodes, reliability, [source.study] * len(nodes)))
    levels, nodes, weights, studies = map(np.concatenate, zip(*rows, strict=True))
    levels = (levels * 1e4 / levels.sum(axis=1, keepdims=True)).astype(np.float32)
    chosen = _choose_genes(genes, levels, nodes)
    varied = [source.kind != "template" and len(set(LINEAGE[nodes])) > 1 for source, _, nodes, *_ in logs]
    effects = of_source[varied][:, chosen]
    return Profiles(genes[chosen], np.ascontiguousarray(levels[:, chosen]), nodes, weights, studies, effects)
