"""Fit the built-in network to simulated cells, and pack it as a reference."""

import numpy as np
import torch
from harmonise import TREE, WITHIN, harmonise
from numpy.typing import NDArray
from simulate import Batch, Simulator
from sources import OTHER_CELL_TYPE, Source
from torch import nn

from oncoverse.subtype._references.network import KEY_GAIN, NetworkReference
from oncoverse.subtype._vocabulary import vocabulary

NAME = "builtin"
STEPS, BATCH = 3000, 256
FIRST_WIDTH, SECOND_WIDTH, COVERAGE_WIDTH = 160, 96, 16
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.1
LINEAGE_WEIGHT = 2.0
INPUT_GAIN = 10.0  # A vector of length 1 has small entries.
# The logs of a cell's number of genes and of its length are centred on these.
CENTRES = (5.5, 3.2)
# A cell is unknown if the logit of other cell types leads by this, on a panel and on a whole transcriptome.
# Each rejects 1 to 3% of the cells of the development studies' tumours.
UNKNOWN_MARGINS = (-0.25, 2.25)

PARENTS = np.append(TREE.parents, -1)
ARE_SIBLINGS = torch.from_numpy(PARENTS[:, None] == PARENTS).float()


class Network(nn.Module):
    """`NetworkReference`, in torch."""

    def __init__(
        self, typical: NDArray[np.float32], relevance: NDArray[np.float32], key_genes: NDArray[np.intp]
    ) -> None:
        super().__init__()
        self.typical, self.relevance = torch.from_numpy(typical), torch.from_numpy(relevance)
        self.key_genes = key_genes
        self.projection = nn.Linear(len(typical), FIRST_WIDTH)
        self.sizes = nn.Linear(2, FIRST_WIDTH, bias=False)
        self.coverage_projection = nn.Linear(len(typical), COVERAGE_WIDTH, bias=False)
        self.coverage = nn.Linear(COVERAGE_WIDTH + 1 + len(key_genes), FIRST_WIDTH, bias=False)
        self.hidden = nn.Linear(FIRST_WIDTH, SECOND_WIDTH)
        self.output = nn.Linear(SECOND_WIDTH, len(PARENTS))
        for layer in (self.sizes, self.coverage):
            layer.weight.data *= 0.1

    def forward(self, batch: Batch) -> torch.Tensor:
        values, measured = torch.from_numpy(batch.values), torch.from_numpy(batch.measured).float()
        n_detected = torch.from_numpy(np.count_nonzero(batch.values, axis=1)).float()
        logs = (values * (measured @ self.typical / values.sum(1).clamp(min=1e-6))[:, None]).add_(1).log_()
        length = logs.norm(dim=1).clamp(min=1e-6)
        sizes = torch.stack([n_detected, length], 1).log1p() - torch.tensor(CENTRES)
        log_share = measured.mean(1, keepdim=True).log()
        keys = measured[:, self.key_genes]
        keys = KEY_GAIN * (keys - keys.mean(1, keepdim=True))
        relevance = measured.mul_(self.relevance)
        coverage = self.coverage_projection(relevance) / relevance.norm(dim=1, keepdim=True)
        first = self.projection(logs.mul_(INPUT_GAIN / length[:, None]))
        first = first + self.sizes(sizes) + self.coverage(torch.cat([coverage, log_share, keys], 1))
        return self.output(self.hidden(first.relu()).relu())


def log_shares(logits: torch.Tensor) -> torch.Tensor:
    """Give the log of each node's softmax among its siblings."""
    logits = logits.clamp(-30, 30)
    return logits - (logits.exp() @ ARE_SIBLINGS).log()


def fit(sources: list[Source], *, without: tuple[str, ...] = (), seed: int = 0) -> NetworkReference:
    """Train on these sources, leaving out every cell and profile of the lineages in `without`."""
    torch.set_num_threads(1)  # So that any machine adds in the same order.
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    usable = np.append(~TREE.under(without), [True, False])
    profiles = harmonise(sources, usable)
    simulator = Simulator(profiles, sources, usable, np.random.default_rng(seed))
    key_genes = np.flatnonzero(profiles.genes.isin(" ".join(vocabulary().markers).split()))
    network = Network(simulator.typical, simulator.relevance, key_genes)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=STEPS, pct_start=0.1)
    # A label counts at each branching above it, so a coarse one trains only those.
    paths = torch.from_numpy((WITHIN * np.where(PARENTS < 0, LINEAGE_WEIGHT, 1)).astype(np.float32))
    for _ in range(STEPS):
        batch = simulator.draw(BATCH)
        logits = network(batch)
        # The real cells are all of known types. They must not teach that looking real is a sign of one.
        logits[batch.is_real, OTHER_CELL_TYPE] = -30
        loss = -(log_shares(logits) * paths[batch.nodes]).sum(1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return _pack(network, list(profiles.genes), sorted({source.study for source in sources}))


def _pack(network: Network, genes: list[str], studies: list[str]) -> NetworkReference:
    weights = {name: np.ascontiguousarray(value.numpy().T) for name, value in network.state_dict().items()}
    projection = weights["projection.weight"] * INPUT_GAIN
    scale = np.abs(projection).max(axis=0) / 127
    bias = weights["projection.bias"] - np.array(CENTRES, np.float32) @ weights["sizes.weight"]
    return NetworkReference(
        name=NAME,
        labels=list(TREE.names),
        genes=genes,
        origin={"method": "network", "studies": studies},
        parents=TREE.parents.astype(np.int16),
        typical_level=network.typical.numpy(),
        projection=np.rint(projection / scale).astype(np.int8),
        projection_scale=scale,
        offsets=np.vstack([bias, weights["sizes.weight"]]),
        gene_relevance=network.relevance.numpy(),
        coverage_projection=weights["coverage_projection.weight"].astype(np.float16),
        key_genes=network.key_genes.astype(np.int32),
        coverage_weights=weights["coverage.weight"],
        hidden_weights=weights["hidden.weight"],
        hidden_bias=weights["hidden.bias"],
        output_weights=weights["output.weight"],
        output_bias=weights["output.bias"],
        unknown_margins=np.array(UNKNOWN_MARGINS, dtype=np.float32),
    )
