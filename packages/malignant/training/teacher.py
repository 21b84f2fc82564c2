"""The weights of aeacus 0.6.0 (BSD-3-Clause), which the default model is distilled from."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from oncoverse.core.genes import GeneIndex

_BRANCHES = ("experts.0", "experts.1", "gate")
_ARRAY_TYPES = [
    np.ndarray,
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    np.empty(0).__reduce__()[0],
]


class Teacher:
    """aeacus, split after its first layer: `log_odds((x - mean) @ projection)` for x in log1p CPM."""

    def __init__(self) -> None:
        folder = Path(str(distribution("aeacus").locate_file("aeacus/model")))
        with torch.serialization.safe_globals(_ARRAY_TYPES):
            saved = torch.load(folder / "moe.pt", map_location="cpu", weights_only=True)
        self._state, self._temperature = saved["model_state_dict"], saved["temperature"]
        names = (folder / "geneorder.tsv").read_text().split()
        self.genes = [symbol for symbol in GeneIndex(pd.DataFrame(index=names)).symbols() if symbol]
        if len(self.genes) != len(names):
            raise ValueError(
                "The gene tables no longer resolve each of aeacus's genes to a symbol of its own."
            )
        self.mean = np.load(folder / "train_mean.npy")
        # Layer normalisation ignores what a branch's units have in common, so that part is dropped.
        first = [self._state[f"{branch}.0.weight"] for branch in _BRANCHES]
        self.standardised = torch.cat([weights - weights.mean(0) for weights in first]).T
        self.projection = self.standardised / torch.tensor(np.load(folder / "train_std.npy"))[:, None]

    def log_odds(self, projected: torch.Tensor) -> torch.Tensor:
        outputs = []
        for branch, units in zip(_BRANCHES, projected.chunk(len(_BRANCHES), dim=1), strict=True):
            part = {key.removeprefix(f"{branch}."): value for key, value in self._state.items()}
            normed = functional.layer_norm(
                units + part["0.bias"], units.shape[1:], part["1.weight"], part["1.bias"]
            )
            outputs.append(functional.linear(functional.gelu(normed), part["4.weight"], part["4.bias"]))
        return (torch.hstack(outputs[:2]) * outputs[2].softmax(1)).sum(1) / self._temperature
